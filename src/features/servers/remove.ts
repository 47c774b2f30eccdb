import { Command } from "commander";
import type { Entry } from "../../config/clients/translate.js";
import { SettingsError } from "../../config/diagnostics.js";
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
    await editor.gateways();
    requireRemovable(editor, entry);
    // A sign-out needs the entry, so it comes first, once it is plain that the removal will not be refused.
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

/** A rule that names the server is not taken out with it, or else it would be missing when the server is added again. */
function requireRemovable(editor: ConfigEditor, entry: Entry): void {
  try {
    editor.load(editJson(editor.read(), pathOf(entry), undefined));
  } catch (error) {
    if (!(error instanceof SettingsError)) throw error;
    throw new SetupError(
      `${quote(entry.name)} was not removed, because without it the file would have a mistake. If a rule names it, take it out there first.\n${error.message}`,
    );
  }
}

async function signOut(cli: Cli, editor: ConfigEditor, entry: Entry, { config }: EditFlags): Promise<void> {
  await cli.run(["logout", ...(config ? ["--config", editor.file] : []), "--", entry.name]).catch((error: unknown) => {
    if (!(error instanceof SetupError)) throw error;
    printLines(`No sign-in was ended: ${error.message}`);
  });
}
