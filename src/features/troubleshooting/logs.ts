import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Command, InvalidArgumentError } from "commander";
import { homeConfigFile, homeOf } from "../../config/located.js";
import { homeLogFile } from "../../log/home-logs.js";
import { LogReader } from "../../log/log-reader.js";
import { readableLine } from "../../log/readable.js";
import { withProgress } from "../../owner/progress.js";
import { printable } from "../../protocol/errors.js";

const FOLLOW_MS = 250;
const LINES_BEFORE_FOLLOWING = 100;
/** The last lines are looked for in an ever larger end of the log. */
const USUAL_LINE_BYTES = 400;
const WIDENING = 8;

interface LogsFlags {
  readonly follow?: true;
  readonly server?: string;
  readonly lines?: number;
}

export function logsCommand(): Command {
  return new Command("logs")
    .description("print the gateway's log, with what its servers wrote to stderr")
    .option("-f, --follow", "keep printing new lines")
    .option("--server <name>", "only the lines about this server")
    .option(
      "-n, --lines <count>",
      `only the last lines (default: all, or ${LINES_BEFORE_FOLLOWING} with -f)`,
      parseCount,
    )
    .action(printLog);
}

async function printLog({ follow, server, lines = follow && LINES_BEFORE_FOLLOWING }: LogsFlags): Promise<void> {
  const home = homeOf(process.env);
  const log = new LogReader(homeLogFile(home, "gatehouse"));
  if (!existsSync(log.path)) {
    const hint = `Only a gateway that serves ${homeConfigFile(home)} keeps one. Start it with: gatehouse up`;
    process.stderr.write(`${printable(`There is no log yet. ${hint}`)}\n`);
  }
  const newLines = async (): Promise<string[]> => {
    const found: string[] = [];
    for await (const entry of log.read())
      if ((server ?? entry.server) === entry.server) found.push(readableLine(entry, true));
    return found;
  };
  const lastLines = async (count: number): Promise<string[]> => {
    for (let bytes = count * USUAL_LINE_BYTES; ; bytes *= WIDENING) {
      const hasMore = log.seekFromEnd(bytes);
      const found = await newLines();
      if (found.length >= count || !hasMore) return found.slice(Math.max(0, found.length - count));
    }
  };
  process.stdout.write((await withProgress("Reading the log", lastLines(lines ?? Infinity))).join(""));
  // A reader such as `head` may leave.
  process.stdout.on("error", () => process.exit());
  while (follow) {
    await sleep(FOLLOW_MS);
    process.stdout.write((await newLines()).join(""));
  }
}

function parseCount(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number.");
}
