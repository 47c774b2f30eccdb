import type { Command } from "commander";
import { nearest } from "../config/spelling.js";
import { findProgram } from "../platform/programs.js";
import { quote, SetupError } from "../protocol/errors.js";

const URL_START = /^https?:\/\//i;
/** Usual words for our subcommands that are programs too, and would do harm if they were started. */
const SYNONYMS = new Map([
  ["rm", "remove"],
  ["kill", "down"],
  ["halt", "down"],
  ["shutdown", "down"],
  ["reboot", "restart"],
]);

/**
 * Where the server's command begins among the words that follow `command`'s name, or their number if there is none.
 * PowerShell swallows `--`, so the first word that is no flag, no flag's value and none of `command`'s own arguments
 * begins it too.
 */
export function serverCommandAt(command: Command, words: readonly string[]): number {
  let ownArguments = command.registeredArguments.filter(({ required }) => required).length;
  for (let at = 0; at < words.length; at++) {
    const word = words[at] as string;
    if (word === "--") return at;
    if (word.startsWith("-")) {
      const option = command.options.find(({ long, short }) => [long, short].includes(word.split("=")[0]));
      // After a misspelt flag there is no telling a value from a program, and the parser will name the flag.
      if (!option) return words.includes("--") ? words.indexOf("--") : words.length;
      if (option.required && !word.includes("=")) at++;
    } else if (!URL_START.test(word) && ownArguments-- <= 0) return at;
  }
  return words.length;
}

/** With no `--` before it, a word must be a program, and not a slip for a subcommand. */
export function requireProgram([word = "", ...args]: readonly string[], subcommands: readonly string[]): void {
  // `uv run` and `deno run` are one letter from `up` and `deny`.
  const isSlip = nearest(word, subcommands, 1) !== undefined && args.every((arg) => arg.startsWith("-"));
  if (findProgram(word) !== undefined && !isSlip && !SYNONYMS.has(word)) return;
  const meant = SYNONYMS.get(word) ?? nearest(word, subcommands);
  const remedy = meant ? `Did you mean "${meant}"?` : "No program has that name either. For a file, use --config.";
  throw new SetupError(`${quote(word)} is not a subcommand. ${remedy}`);
}
