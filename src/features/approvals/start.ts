import { standardError } from "../../log/standard-error.js";
import type { Log } from "../../protocol/log.js";
import type { AuditLog } from "../audit/audit-log.js";
import { type ApprovalParts, type ApprovalRow, Approvals } from "./approvals.js";
import { describeRequest } from "./describe.js";
import { ApprovalGate } from "./guard.js";

const BELL = "\x07";
/** A part could mislead, so longer arguments are left out whole. */
const SHOWN_CHARACTERS = 2000;
/** A terminal that nobody reads must not fill the memory. */
const MAX_UNREAD_BYTES = 1024 * 1024;

interface Wiring extends ApprovalParts {
  readonly audit: AuditLog;
  readonly log: Log;
  readonly onTerminal: boolean;
}

/** Wires approvals to the terminal and the logs. Only the terminal gets the arguments. */
export function openApprovals({ audit, log, onTerminal, ...parts }: Wiring): ApprovalGate {
  const approvals = new Approvals(parts);
  approvals.on("opened", (row) => {
    if (onTerminal) void announce(approvals, row);
    else log.warn(fieldsOf(row), "a call waits for approval. Run: gatehouse approvals");
  });
  approvals.on("decided", ({ outcome, standing, ...row }, decider) => {
    const fields = { ...fieldsOf(row), outcome, until: standing ? row.expires : undefined, ...decider };
    audit.record("approval", fields);
    log.info(fields, "the owner has decided on a call");
  });
  return new ApprovalGate(approvals, parts.secrets);
}

function fieldsOf({ id, issuer, subject, server, name }: ApprovalRow): object {
  return { approvalId: id, issuer, subject, server, name };
}

/** This is no log line, so it shows at any log level. */
async function announce(approvals: Approvals, row: ApprovalRow): Promise<void> {
  const given = await approvals.argumentsOf(row.id).catch(() => undefined);
  if (given === undefined || standardError().writableLength > MAX_UNREAD_BYTES) return;
  const shown = given.length > SHOWN_CHARACTERS ? "They are long. Read them first, with: gatehouse approvals" : given;
  standardError().write(`${BELL}\n${describeRequest({ ...row, arguments: shown }).join("\n")}\n`);
}
