import type { Command } from "commander";
import type { Reloader } from "../app/reloader.js";
import type { StatusActions } from "../owner/status-actions.js";
import type { ServerRecord } from "../owner/status-format.js";
import { columns, type OwnerFlags, ownerCommand, printJson, printLines, runningGateway } from "../owner/terminal.js";
import { SetupError } from "../protocol/errors.js";

type CoreActions = StatusActions & Reloader["actions"];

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

function detailOf({ state, failure, workers, calls }: ServerRecord): string {
  return state === "failing" ? `it ${failure}` : `workers: ${workers.length}, calls: ${calls}`;
}
