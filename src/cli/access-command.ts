import type { Command } from "commander";
import type { AccessActions } from "../owner/access-actions.js";
import type { AccessRow } from "../owner/status-format.js";
import { columns, type OwnerFlags, ownerCommand, printJson, printLines, runningGateway } from "../owner/terminal.js";

const HEADINGS = ["ID", "SUBJECT", "CLIENT", "MAY USE", "SINCE", "LAST SEEN", "EXPIRES", ""];
const UNBOUND = "unbound";

export function accessCommand(): Command {
  return ownerCommand("access")
    .description("list the sign-ins and tokens that are still good, and who has called lately")
    .option("--json", "print them as JSON")
    .action(async (flags: OwnerFlags) => {
      const rows = await (await runningGateway<AccessActions>(flags)).ask("access");
      if (flags.json) return printJson(rows);
      if (rows.length === 0) return printLines("No sign-in or token is recorded, and nobody has called lately.");
      printLines(...columns([HEADINGS, ...rows.map(cellsOf)]));
      if (!rows.some(({ unbound }) => unbound)) return;
      printLines(
        "",
        `${UNBOUND}: from release 0.2. A copy of the home could forge it until it is used, or for a sign-in, refreshed.`,
      );
    });
}

function cellsOf(row: AccessRow): string[] {
  const { id, kind, subject, client, host, created, lastSeen, expires, unbound } = row;
  const unused = kind !== "sign-in" && kind !== "subject" && lastSeen === created;
  return [
    id,
    subject,
    host ? `${client} at ${host}` : (client ?? "-"),
    reachOf(row),
    minuteOf(created),
    unused ? "-" : minuteOf(lastSeen),
    expires.startsWith("9999") ? "never" : minuteOf(expires),
    unbound ? UNBOUND : "",
  ];
}

function reachOf({ kind, only, readOnly, scopes }: AccessRow): string {
  const calls = ["sign-in", "token", "subject"].includes(kind);
  const what = calls ? (only?.join(", ") ?? "all servers") : `the owner's page (${kind === "owner" ? "token" : kind})`;
  return [what, readOnly && "read-only", scopes.length > 0 && `scopes: ${scopes.join(" ")}`].filter(Boolean).join("; ");
}

function minuteOf(time: string): string {
  return `${time.slice(0, 16)}Z`;
}
