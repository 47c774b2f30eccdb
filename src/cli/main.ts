#!/usr/bin/env node
import { closeSync } from "node:fs";
import { isatty } from "node:tty";
import { Command } from "commander";
import { FEATURES, SCHEMA } from "../app/features.js";
import { addSettingFlags, givenFlags } from "../config/flags.js";
import type { Feature } from "../host/feature.js";
import type { Cli } from "../host/host.js";
import { SetupError } from "../protocol/errors.js";
import { PRODUCT } from "../protocol/product.js";
import { useCompileCache } from "./compile-cache.js";
import { requireProgram, serverCommandAt } from "./server-command.js";

const USAGE_ERROR = 2;
/** These need to know every subcommand. The last is what the completion scripts call. */
const OVERVIEWS = ["help", "--help", "-h", "completion", "complete"];

/** The core's own subcommands, in the form of features. */
const CORE: readonly Feature[] = [
  {
    help: { topic: "Give access", about: "make a token, list who has access, or end it" },
    commands: {
      token: async (cli) => (await import("./token-command.js")).tokenCommand(cli),
      access: async () => (await import("./access-command.js")).accessCommand(),
      revoke: async (cli) => (await import("./revoke-command.js")).revokeCommand(cli),
    },
  },
  {
    help: { topic: "Look", about: "see whether all is well, or read the file again" },
    commands: {
      status: async () => (await import("./owner-commands.js")).statusCommand(),
      reload: async () => (await import("./owner-commands.js")).reloadCommand(),
    },
  },
];

const SUBCOMMANDS = new Map([...CORE, ...FEATURES].flatMap(({ commands = {} }) => Object.entries(commands)));

useCompileCache(process.env);
releaseLostTerminalAtExit();

const words = process.argv.slice(2);
const serverCommand: string[] = [];
const takesServerCommand = new Set<Command>();

const cli: Cli = {
  schema: SCHEMA,
  serverCommand,
  acceptServerCommand: (command) => void takesServerCommand.add(command),
  offline: async (settings, work) => (await import("../app/offline.js")).offline(settings, work),
  async run([name, ...rest]) {
    const command = await SUBCOMMANDS.get(name)?.(cli);
    if (!command) throw new SetupError(`this build has no command "${name}".`);
    await command.parseAsync(rest, { from: "user" });
  },
  launcher: async () => FEATURES.find(({ launcher }) => launcher)?.launcher?.(),
  serve: async (sources) => (await import("./serve.js")).serve(sources),
  diagnose: async (settings) => (await Promise.all(FEATURES.map(({ diagnose }) => diagnose?.(settings) ?? []))).flat(),
};

const program = new Command("gatehouse")
  .description("Puts stdio MCP servers on the network over Streamable HTTP, behind a login.")
  .version(PRODUCT.version)
  .enablePositionalOptions()
  .helpCommand(true)
  .hook("preSubcommand", () => void process.stdout.on("error", reportLostOutput));

try {
  // A subcommand that is named first is loaded alone, so that it starts quickly.
  const named = SUBCOMMANDS.get(words[0] ?? "");
  if (named) addSubcommand(await named(cli));
  else await addServing();
  speakAsGatehouse(program);
  await program.parseAsync(words, { from: "user" });
} catch (error) {
  if (!(error instanceof SetupError)) throw error;
  process.stderr.write(`gatehouse: ${error.message}\n`);
  process.exitCode = USAGE_ERROR;
}

function addSubcommand(command: Command): void {
  program.addCommand(command);
  if (takesServerCommand.has(command)) cutServerCommand(1 + serverCommandAt(command, words.slice(1)));
}

async function addServing(): Promise<void> {
  addSettingFlags(program, SCHEMA).action(async () => {
    await cli.serve({ schema: SCHEMA, flags: givenFlags(program, SCHEMA), command: serverCommand, env: process.env });
  });
  const at = serverCommandAt(program, words);
  const first = words[at] ?? "--";
  if (SUBCOMMANDS.has(first)) {
    // A subcommand does not see them, and would print a token for the wrong URL.
    throw new SetupError(`put ${words[0]?.split("=")[0]} after "${first}", not before it.`);
  }
  if (words.slice(0, at + 1).some((word) => OVERVIEWS.includes(word))) return addOverviews();
  if (first !== "--") requireProgram(words.slice(at), [...SUBCOMMANDS.keys(), ...OVERVIEWS]);
  cutServerCommand(at);
}

/** What belongs to the server is not ours to parse, even if it looks like one of our flags. */
function cutServerCommand(at: number): void {
  const cut = words.splice(at);
  serverCommand.push(...(cut[0] === "--" ? cut.slice(1) : cut));
}

async function addOverviews(): Promise<void> {
  const [{ overview, settingsHelp }, { default: addCompletion }, ...subcommands] = await Promise.all([
    import("./help.js"),
    import("@bomb.sh/tab/commander"),
    ...[...SUBCOMMANDS.values()].map((load) => load(cli)),
  ]);
  for (const subcommand of subcommands) program.addCommand(subcommand);
  program.addCommand(settingsHelp(program, SCHEMA), { hidden: true });
  addCompletion(program, { completionCommandName: "completion" });
  const completion = { names: ["completion"], topic: "Set up", about: "print a script for bash, zsh or fish" } as const;
  const lines = [...FEATURES, ...CORE].map(({ commands = {}, help }) => ({ names: Object.keys(commands), ...help }));
  program.configureHelp({ formatHelp: () => overview(program, [...lines, completion]) });
}

function speakAsGatehouse(command: Command): void {
  command.configureOutput({ outputError: (text, write) => write(text.replace(/^error:/, "gatehouse:")) });
  command.exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : USAGE_ERROR));
  noticeRepeatedFlags(command);
  command.commands.forEach(speakAsGatehouse);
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
}

/** A reader that has left, as `head` does, wants no more. A full disk has lost what was asked for. */
function reportLostOutput({ code, message }: NodeJS.ErrnoException): void {
  if (code === "EPIPE") return;
  process.stderr.write(`gatehouse: the output could not be written (${message}).\n`);
  process.exit(USAGE_ERROR);
}

/** Node 20 aborts when it cannot restore the modes of a terminal that has closed, and a core dump would hold secrets. */
function releaseLostTerminalAtExit(): void {
  const terminals = [0, 1, 2].filter((descriptor) => isatty(descriptor));
  process.on("exit", () => {
    for (const descriptor of terminals) if (!isatty(descriptor)) closeSync(descriptor);
  });
}
