import type { CallRecord, Problem, Status } from "../../../owner/status-format.js";
import { type Child, html, keyed, set, table } from "./dom.js";
import { ago, badge, clock, figure, listed, prose, type Tone, target, timeSpan } from "./words.js";

const COLUMNS = ["Time", "Outcome", "Call", "Server", "Caller", "Took", "Request id"];
const TONES: Readonly<Record<string, Tone>> = { ok: "good", failed: "bad", input_required: "idle", cancelled: "idle" };

/** Faults of a server or of the gateway come before callers' mistakes. */
export function problemsView({ problems, time, windowMs }: Status): Child {
  if (problems.length === 0) return html("p.empty", "Nothing has failed or been refused since the start.");
  const urgent = ({ serious, latest }: Problem): number => Number(serious && (latest[0]?.time ?? 0) > time - windowMs);
  return problems.toSorted((a, b) => urgent(b) - urgent(a)).map((problem) => problemView(problem, time));
}

function problemView({ count, serious, latest }: Problem, now: number): Child {
  const [last] = latest;
  if (!last) return undefined;
  const kind = last.outcome.endsWith("_error") ? last.outcome : (last.reason ?? last.outcome);
  const when = count > 1 ? `${figure(count)} times · ${ago(last.time, now)}` : ago(last.time, now);
  const requests = latest.map((call) =>
    html("li", html("code", call.requestId), " ", listed(clock(call.time), call.subject ?? call.address, target(call))),
  );
  const parts = [
    html(
      "div.line",
      badge(serious ? "bad" : "warn", kind),
      last.server && html("h3", last.server),
      html("span.muted.end", when),
    ),
    html("p", last.cause),
    html("p.remedy", prose(last.remedy ?? "")),
    html("details", html("summary", count > 1 ? "Latest requests" : "The request"), html("ul.requests", requests)),
  ];
  return keyed(`${kind} ${last.server}`, html("article", parts));
}

export function callsView(calls: readonly CallRecord[], filtered: boolean): Child {
  if (calls.length > 0) return table("calls", COLUMNS, calls.map(callView));
  return html(
    "p.empty",
    filtered ? "No recent call or failure matches. The log has them all." : "No call has come yet.",
  );
}

function callView(call: CallRecord): Child {
  const { time, outcome, server, subject, address, durationMs, requestId, cause, remedy } = call;
  const cells = html(
    "tr",
    html("td.muted", clock(time)),
    html("td", badge(TONES[outcome] ?? "warn", outcome.replace("_", " "))),
    html("td.text", target(call) ? html("code", target(call)) : html("code.muted", call.reason)),
    html("td.text", server),
    html("td.text", subject ?? html("span.muted", address)),
    html("td", timeSpan(durationMs)),
    html("td.muted", html("code", requestId)),
  );
  const why =
    cause && set({ colspan: COLUMNS.length - 2 }, html("td.text", cause, " ", html("span.muted", prose(remedy ?? ""))));
  return keyed(requestId, html("tbody", cells, why && html("tr.why", set({ colspan: 2 }, html("td")), why)));
}
