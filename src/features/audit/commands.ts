import { existsSync } from "node:fs";
import { Command } from "commander";
import { homeConfigFile, homeOf } from "../../config/located.js";
import { homeLogFile } from "../../log/home-logs.js";
import { type Entry, LogReader } from "../../log/log-reader.js";
import { localTime } from "../../log/readable.js";
import { withProgress } from "../../owner/progress.js";
import { columns, durationOf, printJson, printLines } from "../../owner/terminal.js";
import { quote, SetupError } from "../../protocol/errors.js";

interface HistoryFlags {
  readonly subject?: string;
  readonly server?: string;
  readonly since?: string;
  readonly auditFile?: string;
  readonly json?: true;
}

interface Row {
  readonly time: string;
  readonly subject: string | null;
  readonly server: string | null;
  readonly name: string | null;
  readonly outcome: string;
}

/** By the audit log's outcome. `deny` is also how an approval is ended. */
const DECISIONS = new Map<unknown, string>([
  ["approved", "approved"],
  ["denied", "denied"],
  ["ended", "denied"],
]);

export function historyCommand(): Command {
  return new Command("history")
    .description("list tool calls and your decisions on them, oldest first; no gateway needs to run")
    .option("--subject <name>", "only this caller's")
    .option("--server <name>", "only this server's")
    .option("--since <duration>", "only those of the last 30m, 12h or 7d, for example")
    .option("--audit-file <file>", "read this audit log, in place of the home's")
    .option("--json", "print rows of time, subject, server, name and outcome")
    .action(async (flags: HistoryFlags) => {
      const rows = await withProgress("Reading the audit log", readHistory(flags));
      if (flags.json) return printJson(rows);
      if (rows.length === 0) {
        const kept = `Only a gateway that serves ${homeConfigFile(homeOf(process.env))} keeps a history there.`;
        return printLines(existsSync(fileOf(flags)) ? "No call matches." : `There is no history yet. ${kept}`);
      }
      const cells = rows.map(({ time, subject, server, name, outcome }) =>
        [localTime(time), subject, server, outcome, name].map((cell) => cell ?? "-"),
      );
      // There may be too many to pass as arguments.
      for (const line of columns([["TIME", "SUBJECT", "SERVER", "OUTCOME", "TOOL"], ...cells])) printLines(line);
    });
}

function fileOf({ auditFile }: HistoryFlags): string {
  if (auditFile === undefined) return homeLogFile(homeOf(process.env), "audit");
  if (existsSync(auditFile)) return auditFile;
  throw new SetupError(`--audit-file ${quote(auditFile)} does not exist.`);
}

async function readHistory(flags: HistoryFlags): Promise<Row[]> {
  const { subject, server, since } = flags;
  const earliest = since === undefined ? 0 : Date.now() - durationOf("--since", since);
  const rows: Row[] = [];
  const log = new LogReader(fileOf(flags));
  log.skipFilesBefore(earliest);
  for await (const entry of log.read()) {
    const row = rowOf(entry);
    if (!row || Date.parse(row.time) < earliest) continue;
    if ((subject ?? row.subject) === row.subject && (server ?? row.server) === row.server) rows.push(row);
  }
  return rows;
}

function rowOf({ event, method, time, subject, server, name, outcome }: Entry): Row | undefined {
  const decided = event === "approval" ? DECISIONS.get(outcome) : undefined;
  if (!decided && !(event === "request" && method === "tools/call")) return undefined;
  const text = (value: unknown): string | null => (typeof value === "string" ? value : null);
  return {
    time: String(time),
    subject: text(subject),
    server: text(server),
    name: text(name),
    outcome: decided ?? String(outcome),
  };
}
