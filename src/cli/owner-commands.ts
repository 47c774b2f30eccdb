import type { Command } from "commander";
import type { Reloader } from "../app/reloader.js";
import type { AccessActions } from "../owner/access-actions.js";
import type { StatusActions } from "../owner/status-actions.js";
import type { ServerRecord } from "../owner/status-format.js";
import { columns, type OwnerFlags, ownerCommand, printJson, printLines, runningGateway } from "../owner/terminal.js";
import { SetupError } from "../protocol/errors.js";

type CoreActions = StatusActions & AccessActions & Reloader["actions"];

const HEADINGS = ["ID", "SUBJECT", "CLIENT", "SCOPES", "LAST SEEN", "EXPIRES"];

export function statusCommand(): Command {
  return ownerCommand("status")
    .description("show the running gateway's URL, its servers, and whether all is well")
    .option("--json", "print it as JSON")
    .action(async (flags: OwnerFlags) => {
      const { summaries, ...status } = await (await runningGateway<CoreActions>(flags)).ask("status");
      if (flags.json) return printJson(status);
      const { verdict, concerns, version, url, servers } = status;
      printLines(
        `${verdict.level}: ${verdict.text}`,
        ...concerns.flatMap(({ detail }) => detail?.split("\n").map((line) => `  ${line}`) ?? []),
        `Gatehouse ${version} is serving ${url}`,
        ...summaries.map((line) => `  ${line}`),
        ...columns(servers.map((server) => ["", server.name, server.state, detailOf(server)])),
        ...servers.flatMap(({ name, remedy }) => (remedy ? `${name}: ${remedy}` : [])),
      );
    });
}

export function reloadCommand(): Command {
  return ownerCommand("reload")
    .description("make the running gateway read its configuration file again")
    .action(async (flags: OwnerFlags) => {
      const { applied, lines } = await (await runningGateway<CoreActions>(flags)).ask("reload");
      if (!applied) throw new SetupError(lines.join("\n"));
      printLines(...lines);
    });
}

export function accessCommand(): Command {
  return ownerCommand("access")
    .description("list the sign-ins and tokens that are still good, and who has called lately")
    .option("--json", "print them as JSON")
    .action(async (flags: OwnerFlags) => {
      const rows = await (await runningGateway<CoreActions>(flags)).ask("access");
      if (flags.json) return printJson(rows);
      if (rows.length === 0) return printLines("No sign-in or token is recorded, and nobody has called lately.");
      const cells = rows.map(({ id, subject, client, scopes, created, lastSeen, expires, kind }) => [
        id,
        subject,
        kind === "owner" ? `${client} (owner's token)` : (client ?? "-"),
        scopes.join(" ") || "-",
        (kind === "token" || kind === "owner") && lastSeen === created ? "-" : minuteOf(lastSeen),
        minuteOf(expires),
      ]);
      printLines(...columns([HEADINGS, ...cells]));
    });
}

function minuteOf(time: string): string {
  return `${time.slice(0, 16)}Z`;
}

function detailOf({ state, failure, workers, calls }: ServerRecord): string {
  return state === "failing" ? `it ${failure}` : `workers: ${workers.length}, calls: ${calls}`;
}
