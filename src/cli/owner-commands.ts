import { stripVTControlCharacters } from "node:util";
import type { Command } from "commander";
import type { Reloader } from "../app/reloader.js";
import type { StatusActions } from "../owner/status-actions.js";
import type { ServerRecord } from "../owner/status-format.js";
import { columns, type OwnerFlags, ownerCommand, printJson, printLines, runningGateway } from "../owner/terminal.js";
import { SetupError } from "../protocol/errors.js";

type CoreActions = StatusActions & Reloader["actions"];

/** The last line alone is often the end of a stack trace. */
const STDERR_LINES = 8;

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
        ...servers.flatMap(troubleOf),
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

function detailOf({ faults: [fault], workers, calls }: ServerRecord): string {
  return fault ? `it ${fault.problem}` : `workers: ${workers.length}, calls: ${calls}`;
}

/** What more is known of a server's faults than its line of the table says. */
function troubleOf({ name, faults, stderr, remedy }: ServerRecord): string[] {
  const lastWords = stderr
    .map(stripVTControlCharacters)
    .filter((line) => line.trim() !== "")
    .slice(-STDERR_LINES);
  const lines = [
    ...faults.flatMap(({ problem, cause }, at) => [at > 0 && `It ${problem}.`, cause]),
    lastWords.length > 0 && "Its stderr ends with:",
    ...lastWords.map((line) => `  ${line}`),
    remedy,
  ].filter(Boolean);
  return lines.length === 0 ? [] : [`${name}:`, ...lines.map((line) => `  ${line}`)];
}
