import type { Command } from "commander";
import type { Entry } from "../../config/clients/translate.js";
import { editJson } from "../../config/json-edit.js";
import type { Cli } from "../../host/host.js";
import { ConfigEditor, type Edited } from "../../owner/config-editor.js";
import { printLines } from "../../owner/terminal.js";
import { quote, SetupError } from "../../protocol/errors.js";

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

/** The text with one more server, in the list that the file already has. */
export function withEntry(editor: ConfigEditor, text: string, name: string, fields: Fields): string {
  const entries = editor.entries(text);
  if (entryNamed(entries, name))
    throw new SetupError(
      `${editor.file} already has a server named ${quote(name)}. Choose another name, or remove that one first.`,
    );
  const list = entries
    .map(pathOf)
    .find((path) => path.length === 1 || path[0] === "servers")
    ?.slice(0, -1);
  if (entries.some((entry) => typeof pathOf(entry).at(-1) === "number"))
    throw new SetupError(`${editor.file} lists its servers in another program's form. Add this one there by hand.`);
  return editJson(text, [...(list ?? ["mcpServers"]), name], fields);
}

/** Says what was done, and whether a gateway has it yet. */
export function report(done: string, { gateways, warnings }: Edited): void {
  printLines(gateways > 0 ? `${done} The running gateway has the change.` : done, ...warnings);
}
