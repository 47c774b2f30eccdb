import type { Command } from "commander";
import { legibleJson } from "../../json/legible.js";
import type { ControlClient } from "../../owner/control-client.js";
import { durationOf, type OwnerFlags, ownerCommand, printLines, runningGateway } from "../../owner/terminal.js";
import { SetupError } from "../../protocol/errors.js";
import type { ApprovalActions } from "./actions.js";
import { describeApproval, describeRequest, what, who } from "./describe.js";
import type { ApprovalRow, Ruling } from "./format.js";

const ID = "the request's id, as gatehouse approvals shows it";
const NOTHING = { open: [], unspent: [], standing: [] };

type Gateway = ControlClient<ApprovalActions>;

export function approvalsCommand(): Command {
  return ownerCommand("approvals")
    .description("list the calls that wait for your approval, and the approvals that can still be used")
    .option("--json", "print the waiting calls as JSON")
    .action(async (flags: OwnerFlags) => {
      const gateway = await runningGateway<ApprovalActions>(flags);
      const { open, unspent, standing } = (await gateway.has("approvals")) ? await gateway.ask("approvals") : NOTHING;
      const requests = await withArguments(gateway, open);
      if (flags.json)
        return printLines("[", ...requests.map((each, at) => jsonOf(...each, at === requests.length - 1)), "]");
      const port = flags.port === undefined ? "" : ` --port ${flags.port}`;
      printLines(
        ...(requests.length === 0
          ? ["No call waits for approval."]
          : requests.flatMap((each) => describeRequest(...each, port))),
        ...[...unspent, ...standing].map(
          (row) => `${describeApproval(row)} To end that: gatehouse deny ${row.id}${port}`,
        ),
      );
    });
}

export function approveCommand(): Command {
  return ownerCommand("approve")
    .description("let a waiting call run, once")
    .argument("<id>", ID)
    .option("--for <duration>", "let that caller use that tool with any arguments for a time, such as 1h")
    .option("--server", "with --for: let that caller use every tool of that server")
    .action(async (id: string, flags: OwnerFlags & { for?: string; server?: true }) => {
      const forMs = flags.for === undefined ? undefined : durationOf("--for", flags.for);
      if (flags.server && forMs === undefined)
        throw new SetupError("--server needs a time. Add one, such as --for 1h.");
      printLines(
        `Approved: ${describeApproval(await decide(flags, { id, approve: true, forMs, server: flags.server }))}`,
      );
    });
}

export function denyCommand(): Command {
  return ownerCommand("deny")
    .description("refuse a waiting call, or take back an approval")
    .argument("<id>", ID)
    .action(async (id: string, flags: OwnerFlags) => {
      const row = await decide(flags, { id, approve: false });
      printLines(
        row.outcome === "ended"
          ? `Ended: ${who(row)} needs approval for ${what(row)} again.`
          : `Denied: the call of ${what(row)} by ${who(row)}.`,
        ...(row.unsaved
          ? [`So far this holds only in the running gateway, which stores it as soon as it can. ${row.unsaved}`]
          : []),
      );
    });
}

async function decide(
  flags: OwnerFlags,
  ruling: Ruling,
): Promise<Awaited<ReturnType<ApprovalActions["decide"]["run"]>>> {
  const gateway = await runningGateway<ApprovalActions>(flags);
  if (await gateway.has("decide")) return gateway.ask("decide", ruling);
  throw new SetupError("no request is open, since the running gateway has no --ask and no ask rule.");
}

async function withArguments(gateway: Gateway, rows: readonly ApprovalRow[]): Promise<[ApprovalRow, string][]> {
  const requests: [ApprovalRow, string][] = [];
  for (const row of rows) {
    try {
      requests.push([row, (await gateway.ask("approvalArguments", { id: row.id })).arguments]);
    } catch (error) {
      // It may have been decided since the list was made.
      if ((await gateway.ask("approvals")).open.some(({ id }) => id === row.id)) throw error;
    }
  }
  return requests;
}

/** The arguments go in as text, since parsing would round large numbers and drop a repeated key. */
function jsonOf(row: ApprovalRow, given: string, last: boolean): string {
  return `  ${legibleJson(JSON.stringify(row)).slice(0, -1)},"arguments":${given}}${last ? "" : ","}`;
}
