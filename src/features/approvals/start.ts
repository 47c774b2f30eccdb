import type { Settings } from "../../config/settings.js";
import type { Extension } from "../../host/extension.js";
import type { Host } from "../../host/host.js";
import { standardError } from "../../log/standard-error.js";
import type { News } from "../../owner/events.js";
import type { Verdict } from "../../owner/status-format.js";
import { quote, SetupError } from "../../protocol/errors.js";
import { approvalActions, fieldsOf } from "./actions.js";
import { Approvals, rowOf } from "./approvals.js";
import { describeRequest, fragmentOf } from "./describe.js";
import type { ApprovalRow } from "./format.js";
import { ApprovalGuard } from "./guard.js";
import { APPROVALS } from "./records.js";
import { Requests } from "./requests.js";
import { asks } from "./settings.js";

const BELL = "\x07";
/** A part could mislead, so longer arguments are left out whole. */
const SHOWN_CHARACTERS = 2000;
/** A terminal that nobody reads must not fill the memory. */
const MAX_UNREAD_BYTES = 1024 * 1024;

/** Wires approvals to the terminal, the log and the owner's phone. Only the terminal gets the arguments. */
export function start(host: Host): Extension {
  const { log, events, ledger, grants, settings } = host;
  const approvals = new Approvals(host);
  const requests = new Requests(approvals);
  const guard = new ApprovalGuard(requests, host);
  requests.on("opened", (request, first) => {
    const row = rowOf(request);
    if (first) events.emit("news", newsOf(row));
    if (host.onTerminal) void announce(approvals, row);
    else log.warn(fieldsOf(row), "a call waits for approval. Run: gatehouse approvals");
  });
  let due = false;
  const catchUp = (): void => {
    due = false;
    guard.wakeDecided();
    approvals.held.keepOnly((request) => requests.isUndecided(request));
  };
  // One write may end thousands of grants.
  const changed = (): void => {
    if (!due) queueMicrotask(catchUp);
    due = true;
  };
  ledger.watch(APPROVALS, changed);
  grants.onEnded(changed);
  const help = "Calls that wait for the owner's decision.";
  return {
    guard,
    actions: approvalActions(approvals, host),
    concerns: [() => remarkOn(approvals.open.length)],
    readings: [{ name: "approvals_waiting", help, type: "gauge", read: () => guard.waiting }],
    listening: async () => requireOwner(host, settings()),
    reconfigure: (next) => requireOwner(host, next),
  };
}

function newsOf({ id, subject, client, name, server }: ApprovalRow): News {
  const text = `${quote(subject)}${client ? `, in ${quote(client)},` : ""} asks to call ${quote(name)} on ${quote(server)}.`;
  return { kind: "approval", title: "A call waits for your approval", text, fragment: fragmentOf(id) };
}

function remarkOn(open: number): Verdict | false {
  return open > 0 && { level: "ok", text: `${open === 1 ? "1 call waits" : `${open} calls wait`} for your approval` };
}

/** This is no log line, so it shows at any log level. */
async function announce(approvals: Approvals, row: ApprovalRow): Promise<void> {
  const given = await approvals.argumentsOf(row.id).catch(() => undefined);
  if (given === undefined || standardError().writableLength > MAX_UNREAD_BYTES) return;
  const shown = given.length > SHOWN_CHARACTERS ? "They are long. Read them first, with: gatehouse approvals" : given;
  standardError().write(`${BELL}\n${describeRequest(row, shown).join("\n")}\n`);
}

function requireOwner({ control, ledger, collect }: Host, settings: Settings): void {
  const reachable = control.problem === undefined || settings.adminPort !== undefined || ledger.shared;
  if (!asks(settings) || reachable || collect("pageUrl")[0]?.()) return;
  throw new SetupError(
    `nobody could approve a call, because there is no control socket: ${control.problem}. Use a writable GATEHOUSE_HOME, or --admin-port.`,
  );
}
