import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { useLoaded } from "../../../owner/page/api.js";
import { Badge, Panel, Prose, Rows, Search, type Tone } from "../../../owner/page/parts.js";
import { ago, clock, figure, listed, timeSpan } from "../../../owner/page/words.js";
import type { CallRecord, Overview, Problem } from "../format.js";

const TONES: Readonly<Record<string, Tone>> = { ok: "good", failed: "bad", input_required: "idle", cancelled: "idle" };

/** Faults of a server or of the gateway come before callers' mistakes. */
export function Problems({ status: { problems, time, windowMs } }: { status: Overview }): VNode {
  const urgent = ({ serious, latest }: Problem): number => Number(serious && (latest[0]?.time ?? 0) > time - windowMs);
  const rows = problems.toSorted((a, b) => urgent(b) - urgent(a)).map((problem) => problemView(problem, time));
  return (
    <Panel id="problems" title="Failures and refusals">
      <Rows rows={rows} first={4} empty="Nothing has failed or been refused since the start." />
    </Panel>
  );
}

function problemView({ count, serious, latest }: Problem, now: number): VNode {
  const last = latest[0] as CallRecord;
  const kind = last.outcome.endsWith("_error") ? last.outcome : (last.reason ?? last.outcome);
  return (
    <article key={`${kind} ${last.server}`}>
      <div class="line">
        <Badge tone={serious ? "bad" : "warn"}>{kind}</Badge>
        {last.server && <h3>{last.server}</h3>}
        <span class="muted end">{listed(count > 1 && `${figure(count)} times`, ago(last.time, now))}</span>
      </div>
      <p>{last.cause}</p>
      <p class="muted remedy">
        <Prose text={last.remedy} />
      </p>
      <details>
        <summary>{count > 1 ? "Latest requests" : "The request"}</summary>
        {latest.map((call) => (
          <p class="muted">
            <code>{call.requestId}</code> {listed(clock(call.time), call.subject ?? call.address, targetOf(call))}
          </p>
        ))}
      </details>
    </article>
  );
}

export function Calls({ status: { calls } }: { status: Overview }): VNode {
  const [filter, setFilter] = useState("");
  // The gateway does the filtering, since it keeps far more failures than the page is sent.
  const found = useLoaded<CallRecord[]>(filter && `api/calls?${new URLSearchParams({ filter })}`, { everyMs: 2000 });
  const empty = filter ? "No recent call or failure matches. The log has them all." : "No call has come yet.";
  return (
    <Panel id="calls" title="Recent calls" wide minor>
      <Search label="Filter calls by id, caller or tool" onText={setFilter} />
      <Rows rows={(found.data ?? calls).map(callView)} first={8} empty={empty} />
    </Panel>
  );
}

function callView(call: CallRecord): VNode {
  const { time, outcome, server, subject, address, durationMs, requestId, cause, remedy } = call;
  return (
    <article key={requestId} class="call">
      <span class="muted">{clock(time)}</span>
      <span>
        <Badge tone={TONES[outcome] ?? "warn"}>{outcome.replace("_", " ")}</Badge>
      </span>
      <code>{targetOf(call) || call.reason}</code>
      <span>{listed(subject ?? address, server)}</span>
      <span>{timeSpan(durationMs)}</span>
      <code class="muted">{requestId}</code>
      {cause && (
        <p class="muted">
          {cause} <Prose text={remedy} />
        </p>
      )}
    </article>
  );
}

function targetOf({ method, name: own, calledAs }: CallRecord): string {
  const name = calledAs ?? own;
  return method === "tools/call" && name ? name : [method, name].filter(Boolean).join(" ");
}
