import { Code, type Reason } from "../protocol/error-catalogue.js";
import { excerpt, type GatewayError } from "../protocol/errors.js";
import { errorCode, hasResultType, INPUT_REQUIRED, isToolError, type Reply } from "../protocol/reply.js";
import type { RequestRecord } from "../protocol/request-record.js";
import type { Era } from "../protocol/versions.js";

const REASON_CHARACTERS = 64;
/** To a legacy client, 404 means a lost session and 400 a broken transport. */
const IN_BAND_FOR_LEGACY: ReadonlySet<Reason> = new Set([
  "method_unknown",
  "capability_missing",
  "params_invalid",
  "marker_refused",
]);

export function statusOfError(error: GatewayError, era: Era | undefined): number {
  return era === "legacy" && IN_BAND_FOR_LEGACY.has(error.reason) ? 200 : error.status;
}

export function statusOfReply(reply: Reply, era: Era | undefined): number {
  const code = era === "modern" ? errorCode(reply) : undefined;
  if (code === Code.MISSING_CAPABILITY) return 400;
  return code === Code.METHOD_NOT_FOUND ? 404 : 200;
}

export function noteReply(record: RequestRecord, reply: Reply): void {
  // A call that lacks the owner's approval gets a tool error, though no tool ran.
  if (record.outcome === "refused") return;
  if (reply.kind === "error") {
    record.outcome = "server_error";
    record.code = errorCode(reply);
  } else if (isToolError(reply)) {
    record.outcome = "tool_error";
    const reason = nexusDenial(reply);
    if (reason !== undefined) record.reason = excerpt(reason, REASON_CHARACTERS);
  } else if (hasResultType(reply, INPUT_REQUIRED)) {
    record.outcome = "input_required";
  }
}

/** The one thing that this folder knows of a particular server: NEXUS says in a tool's error why it denied the call. */
function nexusDenial({ body }: Reply): string | undefined {
  const verdict = body.object("structuredContent");
  return verdict?.get("allowed") === "false" ? verdict.string("reason") : undefined;
}

export function noteError(record: RequestRecord, error: GatewayError): void {
  const dispatched = record.worker !== undefined || record.status !== 0;
  const turnedAway = error.reason === "name_unknown" || (!dispatched && isRefusal(error));
  record.outcome = error.reason === "cancelled" ? "cancelled" : turnedAway ? "refused" : "failed";
  record.error = error;
  record.reason = error.reason;
  record.code = error.code;
}

function isRefusal({ status, reason }: GatewayError): boolean {
  return status === 200 ? reason === "task_lost" : status !== 500;
}
