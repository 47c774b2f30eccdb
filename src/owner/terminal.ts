import { Command, InvalidArgumentError } from "commander";
import { homeOf } from "../config/located.js";
import { parseDuration } from "../config/units.js";
import { shellWord } from "../platform/shell.js";
import { printable, printableJson, quote, SetupError } from "../protocol/errors.js";
import type { Actions } from "./actions.js";
import { ControlClient } from "./control-client.js";

// What the subcommands share.

export interface OwnerFlags {
  readonly port?: number;
  readonly json?: true;
}

export function ownerCommand(name: string): Command {
  return new Command(name).option("--port <number>", "the gateway's port, where several are running", parsePort);
}

export function runningGateway<Known extends Actions>({ port }: OwnerFlags): Promise<ControlClient<Known>> {
  const variable = process.env.GATEHOUSE_PORT ?? "";
  return ControlClient.one(homeOf(process.env), port ?? (/^[1-9]\d*$/.test(variable) ? Number(variable) : undefined));
}

/** Reads the values of `--scope`. */
export function scopesOf(given: readonly string[] = []): string[] {
  return given.flatMap((list) => list.split(/\s+/)).filter(Boolean);
}

/** Reads the value of a flag such as `--ttl`, as milliseconds. */
export function durationOf(flag: string, given: string): number {
  const ms = parseDuration(given);
  if (ms && ms >= 1000) return ms;
  throw new SetupError(`${flag} ${quote(given)} is not a duration of a second or more, such as 30m, 12h or 7d.`);
}

/** Callers and servers choose some of this text, so none of it may steer the terminal. */
export function printLines(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(""));
}

export function printJson(value: unknown): void {
  process.stdout.write(printableJson(value));
}

/** Lines whose columns line up. */
export function columns(rows: readonly (readonly string[])[]): string[] {
  const widths = rows[0]?.map((_cell, at) => rows.reduce((most, row) => Math.max(most, row[at]?.length ?? 0), 0));
  return rows.map((row) =>
    row
      .map((cell, at) => cell.padEnd(widths?.[at] ?? 0))
      .join("  ")
      .trimEnd(),
  );
}

function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("Give a number from 1 to 65535.");
}

/** How to run this program in another terminal. What npm or npx has started is not on the PATH there. */
export function ownCommand(): string {
  return process.env.npm_command ? `node ${shellWord(process.argv[1] ?? "")}` : "gatehouse";
}
