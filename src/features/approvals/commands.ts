import type { Command } from "commander";
import { legibleJson } from "../../json/legible.js";
import { durationOf, type OwnerFlags, ownerCommand, printLines, runningGateway } from "../../owner/terminal.js";
import type { ApprovalActions } from "./actions.js";
import type { OpenRow } from "./approvals.js";
import { describeRequest, what, who } from "./describe.js";

const ID = "the request's id, as gatehouse approvals shows it";

export function approvalsCommand(): Command {
  return ownerCommand("approvals")
    .description("list the calls that wait for your approval")
    .option("--json", "print them as JSON")
    .action(async (flags: OwnerFlags) => {
      const { open, standing } = await (await runningGateway<ApprovalActions>(flags)).ask("approvals");
      if (flags.json) return printLines("[", ...open.map((row, at) => jsonOf(row, at === open.length - 1)), "]");
      const port = flags.port === undefined ? "" : ` --port ${flags.port}`;
      printLines(
        ...(open.length === 0 ? ["No call waits for approval."] : open.flatMap((row) => describeRequest(row, port))),
        ...standing.map(
          (row) =>
            `${who(row)} may call ${what(row)} until ${row.expires}. To end that: gatehouse deny ${row.id}${port}`,
        ),
      );
    });
}

export function approveCommand(): Command {
  return ownerCommand("approve")
    .description("let a waiting call run, once")
    .argument("<id>", ID)
    .option("--for <duration>", "let that caller use that tool with any arguments for a time, such as 1h")
    .action(async (id: string, flags: OwnerFlags & { for?: string }) => {
      const forMs = flags.for === undefined ? undefined : durationOf("--for", flags.for);
      const row = await (await runningGateway<ApprovalActions>(flags)).ask("decide", { id, approve: true, forMs });
      const extent = forMs === undefined ? "once, with those arguments," : "with any arguments";
      printLines(`Approved: ${who(row)} may call ${what(row)} ${extent} until ${row.expires}.`);
    });
}

export function denyCommand(): Command {
  return ownerCommand("deny")
    .description("refuse a waiting call, or end an approval that was given for a time")
    .argument("<id>", ID)
    .action(async (id: string, flags: OwnerFlags) => {
      const row = await (await runningGateway<ApprovalActions>(flags)).ask("decide", { id, approve: false });
      printLines(
        row.outcome === "ended"
          ? `Ended: ${who(row)} needs approval for ${what(row)} again.`
          : `Denied: the call of ${what(row)} by ${who(row)}.`,
      );
    });
}

/** The arguments go in as text, since parsing would round large numbers and drop a repeated key. */
function jsonOf({ arguments: given, ...row }: OpenRow, last: boolean): string {
  return `  ${legibleJson(JSON.stringify(row)).slice(0, -1)},"arguments":${given}}${last ? "" : ","}`;
}
