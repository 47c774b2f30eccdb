import { Command } from "commander";
import type { Entry } from "../../config/clients/translate.js";
import { editJson } from "../../config/json-edit.js";
import { suggest } from "../../config/spelling.js";
import type { Cli } from "../../host/host.js";
import type { ConfigEditor, Edited } from "../../owner/config-editor.js";
import { printLines } from "../../owner/terminal.js";
import { quote, SetupError } from "../../protocol/errors.js";
import { type EditFlags, editorFor, entryNamed, pathOf, report, withConfigFlag } from "./entries.js";
import { SecretFiles } from "./secret-files.js";

export function removeCommand(cli: Cli): Command {
  const command = new Command("remove")
    .description("take a server out of the file, and delete the secret files that were made for it")
    .argument("<name>", "the server's name");
  return withConfigFlag(command).action(async (name: string, flags: EditFlags) => {
    const editor = editorFor(cli, flags);
    const entry = requireEntry(editor, editor.read(), name);
    if (entry.isRemote) await signOut(cli, editor, entry, flags);
    report(`Removed ${quote(name)} from ${editor.file}.`, await removeServer(editor, name));
  });
}

export async function removeServer(editor: ConfigEditor, name: string): Promise<Edited> {
  const files = new SecretFiles(editor);
  let named: string[] = [];
  const edited = await editor.save((text) => {
    const entry = requireEntry(editor, text, name);
    named = files.madeFor(entry);
    return editJson(text, pathOf(entry), undefined);
  });
  files.delete(named);
  return edited;
}

function requireEntry(editor: ConfigEditor, text: string, name: string): Entry {
  const entries = editor.entries(text);
  const entry = entryNamed(entries, name);
  if (entry) return entry;
  const remedy =
    entries.length > 0
      ? ` ${suggest(
          name,
          entries.map((each) => each.name),
        )}`
      : "";
  throw new SetupError(`${editor.file} has no server named ${quote(name)}.${remedy}`);
}

/** A sign-out needs the entry, so it comes first, once it is plain that the removal will not be refused. */
async function signOut(cli: Cli, editor: ConfigEditor, entry: Entry, { config }: EditFlags): Promise<void> {
  await editor.gateways();
  editor.load(editJson(editor.read(), pathOf(entry), undefined));
  await cli.run(["logout", ...(config ? ["--config", editor.file] : []), "--", entry.name]).catch((error: unknown) => {
    if (!(error instanceof SetupError)) throw error;
    printLines(`No sign-in was ended: ${error.message}`);
  });
}
