import type { Command } from "commander";
import type { Entry } from "../../config/clients/translate.js";
import { editJson } from "../../config/json-edit.js";
import type { Cli } from "../../host/host.js";
import { ConfigEditor, type Edited } from "../../owner/config-editor.js";
import { printLines } from "../../owner/terminal.js";
import { SetupError } from "../../protocol/errors.js";

// What the commands that edit the file's servers share.

/** A server's entry, as it is saved. */
export type Fields = Record<string, unknown>;

export interface EditFlags {
  readonly config?: string;
}

export function withConfigFlag(command: Command): Command {
  return command.option("--config <file>", "edit this file, and not config.json in the gateway's home");
}

export function editorFor({ schema }: Cli, { config }: EditFlags): ConfigEditor {
  return new ConfigEditor({ schema, flags: config === undefined ? {} : { config }, env: process.env });
}

/** An accent can be typed in two ways that look the same. */
export function entryNamed(entries: readonly Entry[], name: string): Entry | undefined {
  return (
    entries.find((each) => each.name === name) ?? entries.find((each) => each.name.normalize() === name.normalize())
  );
}

export function pathOf({ written }: Entry): (string | number)[] {
  return written.path as (string | number)[];
}

/** The path of the list to which a server is added: the one that the file already has. */
export function listPath({ file }: ConfigEditor, entries: readonly Entry[]): (string | number)[] {
  const paths = entries.map(pathOf);
  if (paths.some((path) => typeof path.at(-1) === "number"))
    throw new SetupError(`${file} lists its servers in another program's form. Add this one there by hand.`);
  return paths.find((path) => path.length === 1 || path[0] === "servers")?.slice(0, -1) ?? ["mcpServers"];
}

/** The text with more items at the end of one of an entry's lists. */
export function withListed(text: string, entry: Entry, key: string, items: readonly string[]): string {
  const [{ value }, path] = [entry.written.at(key), [...pathOf(entry), key]];
  if (Array.isArray(value))
    return items.reduce((each, item, at) => editJson(each, [...path, value.length + at], item), text);
  return items.length > 0 ? editJson(text, path, [value ?? [], items].flat()) : text;
}

/** Says what was done, and whether a gateway has it yet. */
export function report(done: string, { gateways, warnings }: Edited): void {
  printLines(gateways > 0 ? `${done} The running gateway has the change.` : done, ...warnings);
}
