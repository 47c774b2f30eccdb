import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { text as readAll } from "node:stream/consumers";
import { Command } from "commander";
import { collect } from "../../config/flags.js";
import { editJson } from "../../config/json-edit.js";
import { absolutePath } from "../../config/located.js";
import { splitPair } from "../../config/names.js";
import type { ServerSettings, Settings } from "../../config/settings.js";
import { asWritten } from "../../config/substitution.js";
import type { Cli } from "../../host/host.js";
import type { Action } from "../../owner/actions.js";
import type { ConfigEditor } from "../../owner/config-editor.js";
import { columns, printLines } from "../../owner/terminal.js";
import { quote, SetupError } from "../../protocol/errors.js";
import type { OwnTool } from "./actions.js";
import { type EditFlags, editorFor, entryNamed, type Fields, listPath, report, withConfigFlag } from "./entries.js";
import { ask, interruptibly, onTerminal } from "./prompt.js";
import { removeServer } from "./remove.js";
import { SecretFiles } from "./secret-files.js";
import { TrialError, toolsOf, tryServer } from "./trial.js";

interface AddFlags extends EditFlags {
  readonly env?: string[];
  readonly secret?: string[];
  readonly header?: string[];
  readonly cwd?: string;
  readonly yes?: true;
}

const SUMMARY_CHARACTERS = 70;
const EXAMPLES = `
Examples:
  gatehouse add files -- npx -y @modelcontextprotocol/server-filesystem ~/shared
  gatehouse add search --secret BRAVE_API_KEY -- npx -y @brave/brave-search-mcp-server
  gatehouse add tracker https://mcp.example.com/mcp`;

export function addCommand(cli: Cli): Command {
  const command = new Command("add")
    .description("try a server, print its tools, and save it")
    .usage("NAME [options] (-- COMMAND [ARG]... | URL)")
    .argument("<name>", "what its tools' names start with")
    .argument("[url]", "the endpoint of a remote server")
    .option("--env <name[=value]>", "give it a variable; a name alone copies the gateway's value (repeatable)", collect)
    .option("--secret <name>", "ask for this variable or header, or read it from standard input (repeatable)", collect)
    .option("--header <name: value>", "send a remote server this header (repeatable)", collect)
    .option("--cwd <folder>", "the folder that it starts in")
    .option("-y, --yes", "do not ask before callers are given your account at a remote server")
    .addHelpText("after", EXAMPLES);
  cli.acceptServerCommand(withConfigFlag(command));
  return command.action(async (name: string, url: string | undefined, flags: AddFlags) => {
    const editor = editorFor(cli, flags);
    const typed = typedEntry(url, cli.serverCommand, flags);
    // These refusals come before a secret is asked for.
    withEntry(editor, editor.read(), name, {});
    await editor.gateways();
    const secrets = await readSecrets(flags.secret ?? []);
    const files = new SecretFiles(editor);
    await interruptibly(async (interrupted) => {
      try {
        const fields = files.extractFrom(name, typed);
        const place = url === undefined ? "env" : "headers";
        for (const [key, value] of secrets)
          fields[place] = { ...Object(fields[place]), [key]: files.keep(name, key, value) };
        await add({ cli, editor, name, fields, flags, interrupted });
      } finally {
        files.deleteUnused();
      }
    });
  });
}

function withEntry(editor: ConfigEditor, text: string, name: string, fields: Fields): string {
  const entries = editor.entries(text);
  if (entryNamed(entries, name))
    throw new SetupError(
      `${editor.file} already has a server named ${quote(name)}. Choose another name, or remove that one first.`,
    );
  return editJson(text, [...listPath(editor, entries), name], fields);
}

/** A value stays as it was typed, so only `${caller.…}` is filled in later, as in `--env`. */
function typedValue(value: string): string {
  return asWritten(value).replaceAll("$${caller.", () => "${caller.");
}

/** The gateway runs in another folder than this command. */
function withAbsolutePath(word: string): string {
  const [, flag = "", value = word] = /^(--?[\w-]+=)(.*)$/s.exec(word) ?? [];
  const path = absolutePath("", value);
  if (value === "" || value.startsWith("-") || isAbsolute(value) || !existsSync(path)) return word;
  // The `test` of NODE_ENV=test may be a folder's name by chance.
  if (/^[\w-]+$/.test(value))
    printLines(`${quote(value)} is taken to be ${path}. If it is only a word, add the server from another folder.`);
  return flag + path;
}

function typedEntry(url: string | undefined, [command, ...args]: readonly string[], flags: AddFlags): Fields {
  const { env, header, cwd } = flags;
  if ((url === undefined) === (command === undefined))
    throw new SetupError("give either a command after -- or a URL, as in: gatehouse add files -- npx some-server");
  if (command === undefined) {
    if (env || cwd) throw new SetupError("--env and --cwd are for a command. A remote server takes --header.");
    return {
      url: asWritten(url as string),
      headers: header && Object.fromEntries(header.map(typedHeader)),
      served: true,
    };
  }
  if (header) throw new SetupError("--header is for a URL. A command takes --env and --secret.");
  const variables = env
    ?.map(splitPair)
    .map(([name, value]) => [name, value === undefined ? `\${env:${name}}` : typedValue(withAbsolutePath(value))]);
  return {
    // A name with no folder in it is looked up on the PATH.
    command: asWritten(/[\\/]/.test(command) ? withAbsolutePath(command) : command),
    args: args.length > 0 ? args.map((word) => asWritten(withAbsolutePath(word))) : undefined,
    env: variables && Object.fromEntries(variables),
    cwd: cwd && asWritten(absolutePath("", cwd)),
  };
}

function typedHeader(header: string): [string, string] {
  const [, name, value = ""] = /^([^\s:=]+)\s*[:=]\s*(.*)$/s.exec(header.trim()) ?? [];
  if (name === undefined) throw new SetupError('write a header as --header "Name: value".');
  return [name, typedValue(value)];
}

/** With no terminal, one secret is all of standard input, and several take a line each. */
async function readSecrets(names: readonly string[]): Promise<Map<string, string>> {
  if (names.some((name) => !/^[\w.()-]+$/.test(name)))
    throw new SetupError(
      "--secret takes a name alone, since other users can read a command line. Its value is asked for.",
    );
  const piped = names.length === 0 || onTerminal() ? undefined : (await readAll(process.stdin)).replace(/\r?\n$/, "");
  const lines = names.length === 1 ? [piped] : piped?.split(/\r?\n/);
  if (piped && lines?.length !== names.length)
    throw new SetupError(`standard input must have a line for each of the ${names.length} secrets, in their order.`);
  const secrets = new Map<string, string>();
  for (const [index, name] of names.entries()) {
    const value = piped === undefined ? await ask(`${name}: `, { hidden: true }) : lines?.[index];
    if (!value?.trim()) throw new SetupError(`the secret ${name} is empty. Type it, or pipe it in.`);
    secrets.set(name, value);
  }
  return secrets;
}

interface Addition {
  readonly cli: Cli;
  readonly editor: ConfigEditor;
  readonly name: string;
  readonly fields: Fields;
  readonly flags: AddFlags;
  readonly interrupted: Promise<never>;
}

async function add(addition: Addition): Promise<void> {
  const { cli, editor, name, fields, interrupted } = addition;
  const edit = (text: string): string => withEntry(editor, text, name, fields);
  const { settings, notices } = editor.load(edit(editor.read()));
  const server = settings.servers.find((each) => each.name === name);
  if (!server) {
    const own = notices.filter((notice) => notice.includes(quote(name)));
    throw new SetupError([`${quote(name)} would not be served, so it was not saved.`, ...own].join("\n"));
  }
  const tried = await tryServer(cli, settings, server, interrupted).catch((error: unknown) => {
    if (!(error instanceof TrialError)) throw error;
    if (error.reason !== "remote_login_required") throw new SetupError(`${error.message}\nNothing was saved.`);
  });
  if (tried && "url" in fields) await nameCallers(addition, settings);
  const saved = await editor.save(edit);
  const tools = tried ?? (await signIn(addition, settings, server));
  printLines(...columns(tools.map(({ name: tool, description }) => ["", tool, summaryOf(description)])));
  const done = `Added ${quote(name)}, with ${tools.length} ${tools.length === 1 ? "tool" : "tools"}, to ${editor.file}.`;
  // What the gateway said before the sign-in no longer holds.
  report(done, tried ? saved : { ...saved, warnings: [] });
}

/** Whoever may use a remote server acts with the credentials in its entry. */
async function nameCallers({ cli, name, fields, flags }: Addition, settings: Settings): Promise<void> {
  type Known = { "remote-users": Action<{ name: string }, string[]> };
  const users = await cli.offline<Known, string[]>(settings, (owner) => owner.ask("remote-users", { name }));
  const hasCredentials = JSON.stringify(fields).includes("${file:");
  printLines(
    `These callers will use ${hasCredentials ? "your account at " : ""}${quote(name)}:`,
    ...users.map((each) => `  ${each}`),
  );
  if (hasCredentials && onTerminal() && !flags.yes && !/^y(es)?$/i.test((await ask("Add it? [y/N] ")).trim()))
    throw new SetupError("nothing was saved.");
}

/** A sign-in needs the saved entry, which is taken back if it fails. */
async function signIn(addition: Addition, settings: Settings, server: ServerSettings): Promise<OwnTool[]> {
  const { cli, editor, name, flags, interrupted } = addition;
  try {
    const options = [...(flags.yes ? ["--yes"] : []), ...(flags.config ? ["--config", editor.file] : [])];
    await Promise.race([cli.run(["login", ...options, "--", name]), interrupted]);
    return await toolsOf(cli, editor, settings, server);
  } catch (error) {
    await removeServer(editor, name);
    throw error;
  }
}

function summaryOf(description = ""): string {
  const [first = ""] = description.trim().split(/\n|(?<=\.) /);
  return first.length > SUMMARY_CHARACTERS ? `${first.slice(0, SUMMARY_CHARACTERS - 1)}…` : first;
}
