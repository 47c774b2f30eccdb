import type { ServerRecord, Status, WorkerRecord } from "../../../owner/status-format.js";
import { type Child, html, keyed, set } from "./dom.js";
import { badge, figure, listed, plural, prose, type Tone } from "./words.js";

const TONES: Readonly<Record<ServerRecord["state"], Tone>> = {
  ready: "good",
  starting: "idle",
  dormant: "idle",
  failing: "bad",
};
// biome-ignore lint/suspicious/noControlCharactersInRegex: many servers colour their stderr.
const COLOUR_CODE = /\u001b\[[\d;]*m/g;

export function serversView({ servers }: Status): Child {
  if (servers.length === 0) return html("p.empty", "The configuration names no server.");
  return servers.toSorted((a, b) => Number(b.state === "failing") - Number(a.state === "failing")).map(serverView);
}

function serverView(server: ServerRecord): Child {
  const { name, state, product, dialect, version, isolation, queued, parked, restarts, failure, stderr } = server;
  const facts = listed(
    product,
    dialect && `${dialect} dialect, ${version}`,
    isolation === "principal" && "workers for each caller",
    state === "dormant" && "starts when it is needed",
    queued > 0 && `${figure(queued)} queued`,
    parked > 0 && `${plural(parked, "question")} open`,
  );
  const crashes = restarts > 0 && badge("warn", `${figure(restarts)} ${restarts === 1 ? "crash" : "crashes"}`);
  const lastWords = html("details", html("summary", "Stderr of the last worker that failed"), stderrView(stderr));
  const parts = [
    html("div.line", html("h3", name), badge(TONES[state], state), crashes),
    facts && html("p.muted", facts),
    failure && html("p.bad", `The server ${failure}.`),
    server.remedy && html("p.remedy", prose(server.remedy)),
    server.workers.map(workerView),
    stderr.length > 0 && keyed("last words", set({ open: "" }, lastWords)),
  ];
  return keyed(name, html("article", parts));
}

function workerView({ id, pid, state, calls, subject, stderr }: WorkerRecord): Child {
  const load = state === "ready" ? (calls === 0 ? "idle" : plural(calls, "call")) : state;
  const facts = listed(pid !== undefined && `pid ${pid}`, subject && `for ${subject}`, load);
  const summary = html("summary", "Worker ", html("code", id), " ", html("span.muted", facts));
  const lastLine = stderr.at(-1)?.replace(COLOUR_CODE, "");
  return keyed(
    id,
    html("div.worker", html("details", summary, stderrView(stderr)), lastLine && html("code.last", lastLine)),
  );
}

function stderrView(lines: readonly string[]): Child {
  if (lines.length === 0) return html("p.muted", "It has written nothing to stderr.");
  return html("pre.stderr", html("span", lines.join("\n").replace(COLOUR_CODE, "")));
}
