import { withoutSecrets } from "../protocol/errors.js";
import type { Log } from "../protocol/log.js";
import type { RequestRecord } from "../protocol/request-record.js";
import type { RefusalSummary, RefusalWriter } from "./refusal-floods.js";

const NAME_CHARACTERS = 500;

export function loggedName({ name }: Pick<RequestRecord, "name">): string | undefined {
  if (name === undefined) return undefined;
  const safe = withoutSecrets(name);
  // A slice would keep the whole of a huge name in memory for as long as somebody remembers the request.
  return name.length > NAME_CHARACTERS ? structuredClone(safe.slice(0, NAME_CHARACTERS)) : safe;
}

export function roundedDuration({ durationMs }: RequestRecord): number {
  return rounded(durationMs);
}

/** Where a call's time went. `queueMs` is all other waiting before a worker took it, as for room or a tool's definition. */
export interface Phases {
  readonly approvalMs: number | undefined;
  readonly queueMs: number;
  readonly startMs: number;
  readonly toolMs: number;
}

/** Only a call of one tool, prompt or resource has phases. */
export function phasesOf(record: RequestRecord): Phases | undefined {
  const { routedAt, sentAt, approvalMs, reason } = record;
  if (routedAt === undefined) return undefined;
  const endedAt = record.startedAt + record.durationMs;
  const waitedMs = Math.max(0, (sentAt ?? endedAt) - routedAt - (approvalMs ?? 0));
  const neverStarted = sentAt === undefined && reason === "server_unavailable";
  // A worker may have started while the call waited for the owner, which cost it nothing.
  const startMs = neverStarted ? waitedMs : Math.min(record.startMs, waitedMs);
  return {
    approvalMs: approvalMs && rounded(approvalMs),
    queueMs: rounded(waitedMs - startMs),
    startMs: rounded(startMs),
    toolMs: rounded(endedAt - (sentAt ?? endedAt)),
  };
}

function rounded(ms: number): number {
  return Math.round(ms * 10) / 10;
}

/** One line for each request. */
export class RequestLog implements RefusalWriter {
  constructor(readonly log: Log) {}

  summarized({ reason, subject, address, count }: RefusalSummary): void {
    this.log.warn({ reason, subject, address, count }, "more requests were refused for the same reason");
  }

  finished(record: RequestRecord): void {
    const { requestId, caller, method, server, worker, status, outcome, reason, error } = record;
    const phases = phasesOf(record);
    const fields = {
      requestId,
      subject: caller?.subject ?? error?.details.subject,
      method,
      server,
      name: loggedName(record),
      worker,
      status,
      outcome,
      reason,
      approvalId: record.approvalId,
      ms: roundedDuration(record),
      approvalMs: phases?.approvalMs,
      queueMs: phases?.queueMs,
      startMs: phases?.startMs,
      toolMs: phases?.toolMs,
    };
    if (error && outcome !== "cancelled") this.log.warn({ ...fields, address: record.address }, error.message);
    else if (status === 202 || method === undefined) this.log.debug(fields, "request");
    else this.log.info(fields, "request");
  }
}
