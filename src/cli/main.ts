#!/usr/bin/env node
import { Command } from "commander";
import { FEATURES } from "../app/features.js";
import type { Feature } from "../host/feature.js";
import type { Cli } from "../host/host.js";
import { quote, SetupError } from "../protocol/errors.js";
import { PRODUCT } from "../protocol/product.js";
import { useCompileCache } from "./compile-cache.js";

useCompileCache(process.env);

// What follows "--" belongs to the server, even if it looks like one of our subcommands.
const all = process.argv.slice(2);
const cut = all.includes("--") ? all.indexOf("--") : all.length;
const words = all.slice(0, cut);
const server = all.slice(cut + 1);

const cli: Cli = {
  serverCommand: server,
  offline: async (settings, work) => (await import("../app/offline.js")).offline(settings, work),
  diagnose: async (settings) => (await Promise.all(FEATURES.map(({ diagnose }) => diagnose?.(settings) ?? []))).flat(),
};

const CORE_COMMANDS: Feature["commands"] = {
  token: async () => (await import("./token-command.js")).tokenCommand(cli),
  status: async () => (await import("./owner-commands.js")).statusCommand(),
  reload: async () => (await import("./owner-commands.js")).reloadCommand(),
  access: async () => (await import("./owner-commands.js")).accessCommand(),
  revoke: async () => (await import("./revoke-command.js")).revokeCommand(cli),
};

/** A subcommand that is named first is loaded alone, so that it starts quickly. */
const SUBCOMMANDS = new Map(
  [CORE_COMMANDS, ...FEATURES.map(({ commands }) => commands)].flatMap((commands = {}) => Object.entries(commands)),
);

const USAGE_ERROR = 2;

const program = new Command("gatehouse")
  .description("Puts stdio MCP servers on the network over Streamable HTTP, behind a token.")
  .usage("[options] (-- COMMAND [ARG]... | --config FILE)")
  .version(PRODUCT.version)
  .enablePositionalOptions()
  // So that a server's own flags, given without "--", are not taken for mistakes in ours.
  .passThroughOptions()
  .allowExcessArguments()
  .helpCommand(true)
  .hook("preSubcommand", () => void process.stdout.on("error", reportLostOutput));

const named = SUBCOMMANDS.get(words[0] ?? "");
if (named) program.addCommand(await named(cli));
else await addServing();
for (const each of [program, ...program.commands]) {
  each.configureOutput({ outputError: (text, write) => write(text.replace(/^error:/, "gatehouse:")) });
  each.exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : USAGE_ERROR));
}

noticeRepeatedFlags(program);
try {
  await program.parseAsync(words, { from: "user" });
} catch (error) {
  if (!(error instanceof SetupError)) throw error;
  process.stderr.write(`gatehouse: ${error.message}\n`);
  process.exitCode = USAGE_ERROR;
}

async function addServing(): Promise<void> {
  // A gateway's start does not pay for the subcommands. Help lists them, and one may stand after a misplaced flag.
  const mentioned = words.some((word) => SUBCOMMANDS.has(word) || ["help", "--help", "-h"].includes(word));
  const [{ addSettingFlags, givenFlags }, { flagOf }, { nearest }, ...subcommands] = await Promise.all([
    import("../config/flags.js"),
    import("../config/names.js"),
    import("../config/spelling.js"),
    ...[...(mentioned ? SUBCOMMANDS.values() : [])].map((load) => load(cli)),
  ]);
  for (const subcommand of subcommands) program.addCommand(subcommand);
  if (mentioned) program.configureHelp({ formatHelp: (await import("./help.js")).formatHelp });
  program.hook("preSubcommand", (_program, subcommand) => {
    // A subcommand does not see them, and would print a token for the wrong URL.
    const [key] = Object.keys(givenFlags(program));
    if (key !== undefined) throw new SetupError(`put ${flagOf(key)} after "${subcommand.name()}", not before it.`);
  });
  addSettingFlags(program).action(async () => {
    const [stray] = program.args;
    if (stray !== undefined) throw notASubcommand(stray, nearest(stray, [...SUBCOMMANDS.keys()], 1));
    const { serve } = await import("./serve.js");
    await serve({ flags: givenFlags(program), command: server, env: process.env });
  });
}

/** Says so when a flag that takes one value is given again, for the last one wins. */
function noticeRepeatedFlags(command: Command): void {
  for (const option of command.options) {
    if (option.isBoolean() || option.negate) continue;
    let times = 0;
    command.on(`option:${option.name()}`, () => {
      if (++times === 2 && !Array.isArray(command.getOptionValue(option.attributeName())))
        process.stderr.write(`gatehouse: ${option.long} is given more than once. The last value counts.\n`);
    });
  }
  command.commands.forEach(noticeRepeatedFlags);
}

/** A reader that has left, as `head` does, wants no more. A full disk has lost what was asked for. */
function reportLostOutput({ code, message }: NodeJS.ErrnoException): void {
  if (code === "EPIPE") return;
  process.stderr.write(`gatehouse: the output could not be written (${message}).\n`);
  process.exit(USAGE_ERROR);
}

function notASubcommand(word: string, meant: string | undefined): SetupError {
  const remedy = meant ? `Did you mean "${meant}"?` : "To serve it, put -- before it. For a file, use --config.";
  return new SetupError(`${quote(word)} is not a subcommand. ${remedy}`);
}
