import type { VNode } from "preact";
import { Badge, Panel, Prose, Rows, type Tone } from "../../../owner/page/parts.js";
import { figure, listed, plural } from "../../../owner/page/words.js";
import type { ServerRecord, WorkerRecord } from "../../../owner/status-format.js";
import type { Overview } from "../format.js";

const TONES: Readonly<Record<string, Tone>> = { ready: "good", degraded: "warn", failing: "bad" };
const URGENCY: Readonly<Record<string, number>> = { failing: 2, degraded: 1 };

export function Servers({ status: { servers } }: { status: Overview }): VNode {
  const sorted = servers.toSorted((a, b) => (URGENCY[b.state] ?? 0) - (URGENCY[a.state] ?? 0));
  return (
    <Panel id="servers" title="Servers">
      <Rows rows={sorted.map(serverView)} first={12} empty="The configuration names no server." />
    </Panel>
  );
}

function serverView(server: ServerRecord): VNode {
  const { name, state, product, dialect, version, isolation, queued, parked, restarts, faults, stderr } = server;
  const facts = listed(
    product,
    dialect && `${dialect} dialect, ${version}`,
    isolation === "principal" && "a process for each caller",
    state === "dormant" && "starts when it is needed",
    queued > 0 && `${figure(queued)} queued`,
    parked > 0 && `${plural(parked, "question")} open`,
  );
  return (
    <article key={name}>
      <div class="line">
        <h3>{name}</h3>
        <Badge tone={TONES[state] ?? "idle"}>{state}</Badge>
        {restarts > 0 && <Badge tone="warn">{restarts === 1 ? "1 crash" : `${figure(restarts)} crashes`}</Badge>}
      </div>
      <p class="muted">{facts}</p>
      {faults.map(({ problem, cause }) => (
        <p class={TONES[state]}>
          The server {problem}. {cause}
        </p>
      ))}
      <p class="muted remedy">
        <Prose text={server.remedy} />
      </p>
      {server.workers.map(workerView)}
      {stderr.length > 0 && (
        <details open>
          <summary>Stderr of the worker that failed</summary>
          {stderrView(stderr)}
        </details>
      )}
    </article>
  );
}

function workerView({ id, pid, state, calls, subject, stderr }: WorkerRecord): VNode {
  const load = state === "ready" ? (calls === 0 ? "idle" : plural(calls, "call")) : state;
  return (
    <details key={id}>
      <summary>
        <span>
          Worker <code>{id}</code>{" "}
          <span class="muted">{listed(pid !== undefined && `pid ${pid}`, subject && `for ${subject}`, load)}</span>
        </span>
      </summary>
      {stderr.length > 0 ? stderrView(stderr) : <p class="muted">There is no stderr to show.</p>}
    </details>
  );
}

function stderrView(lines: readonly string[]): VNode {
  return (
    <pre class="stderr">
      <span>{lines.join("\n")}</span>
    </pre>
  );
}
