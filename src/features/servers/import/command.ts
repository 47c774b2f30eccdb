import { existsSync, statSync } from "node:fs";
import { basename } from "node:path";
import { Command } from "commander";
import { isLoopback } from "../../../config/addresses.js";
import type { Entry } from "../../../config/clients/translate.js";
import { SettingsError } from "../../../config/diagnostics.js";
import { absolutePath, mapText } from "../../../config/located.js";
import { holdsSecret } from "../../../config/secret-values.js";
import { asWritten } from "../../../config/substitution.js";
import type { Cli } from "../../../host/host.js";
import type { ConfigEditor } from "../../../owner/config-editor.js";
import { ControlClient } from "../../../owner/control-client.js";
import type { StatusActions } from "../../../owner/status-actions.js";
import { columns, printLines } from "../../../owner/terminal.js";
import { tracePath } from "../../../platform/paths.js";
import { quote, SetupError } from "../../../protocol/errors.js";
import { type EditFlags, editorFor, entryNamed, type Fields, report, withConfigFlag, withEntry } from "../entries.js";
import { ask, interruptibly, onTerminal } from "../prompt.js";
import { SecretFiles } from "../secret-files.js";
import { clientFiles } from "./client-files.js";
import { type Found, findServers, INPUT, standalone } from "./found.js";
import { isSameServer, mergeCopies } from "./merge.js";

interface ImportFlags extends EditFlags {
  readonly yes?: true;
  readonly remoteServers?: true;
}

/** What the owner has typed for a server's inputs, by placeholder. */
type Answers = ReadonlyMap<string, string>;

/** Programs whose first argument is the server's package or script. */
const RUNNER = /^(npx|bunx|uvx|node|python3?)(\.\w+)?$/;

export function importCommand(cli: Cli): Command {
  const command = new Command("import")
    .description("find the servers in your clients' files, and save those that you pick")
    .argument("[files...]", "read these files, and not the clients' usual ones")
    .option("-y, --yes", "take all that can be taken, without asking")
    .option("--remote-servers", "take remote servers too, whose callers then use your credentials");
  return withConfigFlag(command).action(async (paths: string[], flags: ImportFlags) => {
    const editor = editorFor(cli, flags);
    const offered = await show(mergeCopies(readFiles(cli, editor, paths)), editor, flags);
    if (offered.length === 0) return printLines("There is nothing to import.");
    if (!flags.yes && !onTerminal()) return printLines("Nothing was saved. To take them, add --yes.");
    await editor.gateways();
    const usual = offered.filter(({ isRemote }) => !isRemote || flags.remoteServers);
    const picked = new Map<Found, Answers>();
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
  const usual = clientFiles(process.env).filter(({ path }) => existsSync(path) && statSync(path).size > 0);
  const files = paths.length > 0 ? paths.map((path) => ({ client: path, path: absolutePath("", path) })) : usual;
  if (files.some(({ path }) => tracePath(path).real === tracePath(editor.file).real))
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

/** Prints what was found, and gives those that can be taken, in the order of their numbers. */
async function show(all: readonly Found[], editor: ConfigEditor, flags: ImportFlags): Promise<Found[]> {
  const text = editor.read();
  const saved = editor.entries(text);
  const isOurs = await ownUrlTest(editor, text);
  const whyNot = (found: Found): string | undefined => {
    const twin = savedTwin(found, saved);
    if (twin !== undefined) return `it is there already, as ${quote(twin)}.`;
    if ([found.fields.url, found.fields.args].flat().some(isOurs)) return "it points at this gateway.";
    return found.leftOut ?? (found.disabled ? "it is switched off." : mistakeIn(found, editor));
  };
  const judged = all.map((found) => ({ found, why: whyNot(found) }));
  const offered = judged.filter(({ why }) => why === undefined).map(({ found }) => found);
  const noteOn = ({ isRemote, fields }: Found): string => {
    if (fields.disabled) return "switched off in one of them, and so here";
    if (isRemote && !flags.remoteServers) return "remote: only if picked, or with --remote-servers";
    return fields.includeTools || fields.excludeTools ? "without the tools that a client forbids or asks about" : "";
  };
  printLines(
    ...columns(
      offered.map((found, at) => [
        `${at + 1}.`,
        found.name,
        programOf(found.fields),
        found.clients.join(", "),
        noteOn(found),
      ]),
    ),
    ...judged.flatMap(({ found, why }) => (why ? `Left out: ${found.name} (${found.clients.join(", ")}): ${why}` : [])),
  );
  return offered;
}

function savedTwin(found: Found, saved: readonly Entry[]): string | undefined {
  return saved.find((entry) => isSameServer({ name: entry.name, fields: standalone(entry) }, found))?.name;
}

/** A bridge such as mcp-remote has the gateway's URL among its arguments. */
async function ownUrlTest(editor: ConfigEditor, text: string): Promise<(value: unknown) => boolean> {
  const { port, publicUrl } = editor.load(text).settings;
  const running = await ControlClient.all<StatusActions>(editor.home);
  const ports = [port, ...running.map(({ socket }) => socket.port)].map(String);
  const bases = [
    publicUrl ?? [],
    ...(await Promise.all(running.map(async (each) => (await each.ask("issuing")).publicUrl))),
  ].flat();
  return (value) => {
    if (typeof value !== "string" || !/^https?:/i.test(value) || !URL.canParse(value)) return false;
    const url = new URL(value);
    const isLocal = isLoopback(url.hostname) && ports.includes(url.port || (url.protocol === "http:" ? "80" : "443"));
    const isEndpoint = /\/(mcp|sse)\/?$/.test(url.pathname);
    return isEndpoint && (isLocal || bases.some((base) => url.href.startsWith(`${base}/`)));
  };
}

/** What the schema has against the entry by itself. */
function mistakeIn({ name, fields, isRemote }: Found, editor: ConfigEditor): string | undefined {
  try {
    editor.load(
      JSON.stringify({ remoteServers: isRemote || undefined, mcpServers: { [name]: { ...fields, disabled: false } } }),
    );
    return undefined;
  } catch (error) {
    if (!(error instanceof SettingsError)) throw error;
    return error.mistakes[0]?.message;
  }
}

/** Enough to know a server by. Its other arguments, and the rest of its URL, may hold a key. */
function programOf({ command, args, url }: Fields): string {
  if (typeof url === "string") return URL.canParse(url) ? new URL(url).host : "a URL";
  const program = basename(String(command).split(" -")[0] ?? "");
  const [first, second] = Array.isArray(args) ? args.map(String) : [];
  const target = first === "-y" || first === "--yes" ? second : first;
  return RUNNER.test(program) && target && /^[\w@./\\:~-]+$/.test(target) && !holdsSecret(target)
    ? `${program} ${target}`
    : program;
}

async function pick(offered: readonly Found[], usual: readonly Found[]): Promise<readonly Found[]> {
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

async function save(picked: ReadonlyMap<Found, Answers>, editor: ConfigEditor): Promise<void> {
  const files = new SecretFiles(editor);
  const names: string[] = [];
  const withServer = (text: string, [found, answers]: [Found, Answers]): string => {
    const saved = editor.entries(text);
    // Another import may have been quicker.
    if (savedTwin(found, saved) !== undefined) return text;
    const name = freeName(found.name, saved);
    const values = new Map(
      [...answers].map(([placeholder, answer]) => {
        const input = found.inputs.find((each) => each.placeholder === placeholder);
        return [placeholder, input?.secret ? files.keep(name, input.id, answer) : asWritten(answer)];
      }),
    );
    const fields = mapText(found.fields, (each) => each.replace(INPUT, (whole) => values.get(whole) ?? whole));
    names.push(name);
    return withEntry(
      editor,
      text,
      name,
      files.extractFrom(name, found.isRemote ? { ...fields, served: true } : fields),
    );
  };
  try {
    const edited = await editor.save((text) => [...picked].reduce(withServer, text));
    report(`Imported ${names.map(quote).join(", ") || "nothing new"} into ${editor.file}.`, edited);
    if (edited.gateways === 0) printLines(...edited.notices.map((notice) => `Warning: ${notice}`));
  } finally {
    files.deleteUnused();
  }
}

function freeName(wanted: string, entries: readonly Entry[]): string {
  let name = wanted;
  for (let copy = 2; entryNamed(entries, name); copy++) name = `${wanted}-${copy}`;
  return name;
}
