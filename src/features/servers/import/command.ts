import { existsSync } from "node:fs";
import { Command } from "commander";
import { SettingsError } from "../../../config/diagnostics.js";
import { addMembers, editJson } from "../../../config/json-edit.js";
import { absolutePath, mapText } from "../../../config/located.js";
import { asWritten } from "../../../config/substitution.js";
import type { Cli } from "../../../host/host.js";
import type { ConfigEditor } from "../../../owner/config-editor.js";
import { printLines } from "../../../owner/terminal.js";
import { sameFile } from "../../../platform/paths.js";
import { quote, SetupError } from "../../../protocol/errors.js";
import {
  type EditFlags,
  editorFor,
  type Fields,
  listPath,
  pathOf,
  report,
  withConfigFlag,
  withListed,
} from "../entries.js";
import { ask, interruptibly, onTerminal } from "../prompt.js";
import { SecretFiles } from "../secret-files.js";
import { clientFiles } from "./client-files.js";
import { type Found, findServers, INPUT } from "./found.js";
import { mergeCopies, tightening } from "./merge.js";
import { type Offer, type Saved, savedIn, showOffers, twinOf } from "./offers.js";

interface ImportFlags extends EditFlags {
  readonly yes?: true;
  readonly remoteServers?: true;
}

/** What the owner has typed for a server's inputs, by placeholder. */
type Answers = ReadonlyMap<string, string>;

export function importCommand(cli: Cli): Command {
  const command = new Command("import")
    .description("find the servers in your clients' files, and save those that you pick")
    .argument("[files...]", "read these files, and not the clients' usual ones")
    .option("-y, --yes", "take all that can be taken, without asking")
    .option("--remote-servers", "take remote servers too, whose callers then use your credentials");
  return withConfigFlag(command).action(async (paths: string[], flags: ImportFlags) => {
    const editor = editorFor(cli, flags);
    const offered = await showOffers(mergeCopies(readFiles(cli, editor, paths)), editor, flags.remoteServers === true);
    if (offered.length === 0) return printLines("There is nothing to import.");
    if (!flags.yes && !onTerminal()) return printLines("Nothing was saved. To take them, add --yes.");
    await editor.gateways();
    const usual = offered.filter(({ isUsual }) => isUsual);
    const picked = new Map<Offer, Answers>();
    for (const found of flags.yes ? usual : await pick(offered, usual)) {
      const answers = await askInputs(found);
      if (answers) picked.set(found, answers);
    }
    if (picked.size === 0) return printLines("Nothing was imported.");
    await interruptibly(() => save(picked, editor));
  });
}

/** A file that was named must be readable. One of the usual ones that is not costs only its own servers. */
function readFiles({ schema }: Cli, editor: ConfigEditor, paths: readonly string[]): Found[] {
  const usual = clientFiles(process.env).filter(({ path }) => existsSync(path));
  const files = paths.length > 0 ? paths.map((path) => ({ client: path, path: absolutePath("", path) })) : usual;
  if (files.some(({ path }) => sameFile(path, editor.file)))
    throw new SetupError(
      `${editor.file} is one of the files to import from, which are never changed. Save to another.`,
    );
  return files.flatMap((file) => {
    try {
      return findServers(file, schema);
    } catch (error) {
      if (paths.length > 0 || !(error instanceof SettingsError)) throw error;
      printLines(
        `The file of ${file.client} was passed over:`,
        ...error.message.split("\n").map((line) => `  ${line}`),
      );
      return [];
    }
  });
}

async function pick(offered: readonly Offer[], usual: readonly Offer[]): Promise<readonly Offer[]> {
  const byDefault = usual.length === offered.length ? "all" : "all but the remote ones";
  for (;;) {
    const answer = (await ask(`Take which? Give numbers or names, "all" or "none" [${byDefault}]: `)).trim();
    if (/^(y|yes|)$/i.test(answer)) return usual;
    if (/^(n|no|none)$/i.test(answer)) return [];
    if (/^all$/i.test(answer)) return offered;
    const picked = answer
      .split(/[\s,]+/)
      .map((word) => offered.filter(({ name }, at) => name === word || `${at + 1}` === word));
    if (picked.every((matches) => matches.length > 0)) return [...new Set(picked.flat())];
    printLines("One of those is not in the list.");
  }
}

/** Gives undefined if the server has to be left out. */
async function askInputs({ name, inputs }: Found): Promise<Answers | undefined> {
  const answers = new Map<string, string>();
  for (const { placeholder, description, secret } of inputs) {
    if (answers.has(placeholder)) continue;
    const answer = onTerminal() ? await ask(`${name} needs "${description}": `, { hidden: secret }) : "";
    if (answer.trim() === "") {
      printLines(`Left out: ${name}: it needs a value for ${placeholder}. Import it on a terminal, and type that in.`);
      return undefined;
    }
    answers.set(placeholder, answer.trim());
  }
  return answers;
}

async function save(picked: ReadonlyMap<Offer, Answers>, editor: ConfigEditor): Promise<void> {
  const files = new SecretFiles(editor);
  const added = new Map<string, Fields>();
  const tightened: string[] = [];
  const edit = (text: string): string => {
    // Another edit may have come between.
    const saved = savedIn(editor, text);
    const taken = new Set(saved.map(({ name }) => name.normalize()));
    const list = listPath(
      editor,
      saved.map(({ entry }) => entry),
    );
    for (const [offer, answers] of picked) {
      const twin = twinOf(offer, saved);
      if (twin) {
        const before = text;
        text = withRestrictions(editor, text, offer);
        if (text !== before) tightened.push(twin.name);
      } else if (offer.tightens === undefined) {
        const name = freeName(offer.name, taken);
        taken.add(name.normalize());
        added.set(name, entryFor(offer, answers, name, files));
      }
    }
    return addMembers(text, list, added);
  };
  try {
    const edited = await editor.save(edit);
    printLines(...tightened.map((name) => `${quote(name)} now hides the tools that its clients forbid.`));
    report(`Imported ${[...added.keys()].map(quote).join(", ") || "no new server"} into ${editor.file}.`, edited);
    if (edited.gateways === 0) printLines(...edited.notices.map((notice) => `Warning: ${notice}`));
  } finally {
    files.deleteUnused();
  }
}

/** The text in which the saved twin of `copy` forbids all that the copy does. */
function withRestrictions(editor: ConfigEditor, text: string, copy: Found): string {
  const twin = twinOf(copy, savedIn(editor, text)) as Saved;
  const { includeTools, excludeTools = [] } = tightening(twin, copy) ?? {};
  const limited = includeTools ? editJson(text, [...pathOf(twin.entry), "includeTools"], includeTools) : text;
  return withListed(limited, twin.entry, "excludeTools", excludeTools);
}

/** The entry to save, with the owner's answers in it and its secrets in files. */
function entryFor({ fields, inputs, isRemote }: Found, answers: Answers, name: string, files: SecretFiles): Fields {
  const values = new Map(
    [...answers].map(([placeholder, answer]) => {
      const input = inputs.find((each) => each.placeholder === placeholder);
      return [placeholder, input?.secret ? files.keep(name, input.id, answer) : asWritten(answer)];
    }),
  );
  const filled = mapText(fields, (each) => each.replace(INPUT, (whole) => values.get(whole) ?? whole));
  return files.extractFrom(name, isRemote ? { ...filled, served: true } : filled);
}

function freeName(wanted: string, taken: ReadonlySet<string>): string {
  let name = wanted;
  for (let copy = 2; taken.has(name.normalize()); copy++) name = `${wanted}-${copy}`;
  return name;
}
