import type { Extension } from "../../host/feature.js";
import type { Host } from "../../host/host.js";
import { standardError } from "../../log/standard-error.js";
import { messageOf } from "../../protocol/errors.js";
import { approvalActions, fieldsOf } from "./actions.js";
import { type ApprovalRow, Approvals } from "./approvals.js";
import { describeRequest } from "./describe.js";
import { ApprovalGate } from "./guard.js";

const BELL = "\x07";
/** A part could mislead, so longer arguments are left out whole. */
const SHOWN_CHARACTERS = 2000;
/** A terminal that nobody reads must not fill the memory. */
const MAX_UNREAD_BYTES = 1024 * 1024;

/** Wires approvals to the terminal and the logs. Only the terminal gets the arguments. */
export function start(host: Host): Extension {
  const { log, events, gateway } = host;
  const approvals = new Approvals(host);
  const guard = new ApprovalGate(approvals, host.secrets);
  approvals.on("opened", (row) => {
    if (host.onTerminal) void announce(approvals, row);
    else log.warn(fieldsOf(row), "a call waits for approval. Run: gatehouse approvals");
  });
  events.on("revoked", (isHolder) => {
    if (!gateway.routes.policy.asks) return;
    approvals.withdraw(isHolder).catch((error: unknown) => {
      log.error({ cause: messageOf(error) }, "a revoked caller's approvals still stand. See: gatehouse approvals");
    });
  });
  const help = "Calls that wait for the owner's decision.";
  return {
    guard,
    actions: approvalActions(approvals, log),
    readings: [{ name: "approvals_waiting", help, type: "gauge", read: () => guard.waiting }],
  };
}

/** This is no log line, so it shows at any log level. */
async function announce(approvals: Approvals, row: ApprovalRow): Promise<void> {
  const given = await approvals.argumentsOf(row.id).catch(() => undefined);
  if (given === undefined || standardError().writableLength > MAX_UNREAD_BYTES) return;
  const shown = given.length > SHOWN_CHARACTERS ? "They are long. Read them first, with: gatehouse approvals" : given;
  standardError().write(`${BELL}\n${describeRequest({ ...row, arguments: shown }).join("\n")}\n`);
}
