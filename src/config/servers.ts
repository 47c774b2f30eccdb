import { readSandbox, type SandboxRequest } from "../features/sandbox/read-settings.js";
import { quote } from "../protocol/errors.js";
import {
  clientServers,
  entriesOf,
  entryPath,
  noticeProjectServers,
  projectOf,
  translateEntry,
} from "./client-files.js";
import { Restrictions } from "./client-restrictions.js";
import { type Fields, type ReadContext, readFields } from "./fields.js";
import { ownMembers, refuseBuriedGuards } from "./foreign-keys.js";
import { type Layer, valuesOf } from "./layers.js";
import { type Diagnostics, isRecord, type Located } from "./located.js";
import { isRemote, issuerFor, readRemote, translateRemote, whyRemoteIsSkipped } from "./remote-entries.js";
import { type EnvEntry, readEnv, readEnvFile } from "./server-env.js";
import { serverDefaults, serverSchema } from "./server-schema.js";
import type { IssuerSettings, ServerSettings } from "./settings.js";

/** The name of the server that a command after `--` starts. */
const LONE_SERVER = "default";

/** Programs that count `timeout` in seconds allow up to an hour. */
const MOST_SECONDS = 3600;

const { env: _readApart, ...SCALARS } = serverSchema.shape;
type Entry = Fields<typeof SCALARS>;

/** A server's settings but for its sandbox, which depends on the gateway's. */
export interface ServerEntry {
  readonly server: ServerSettings;
  readonly sandbox: SandboxRequest | undefined;
}

export interface ServerSources {
  readonly layers: readonly Layer[];
  readonly command: readonly string[];
  /** The top-level settings, which hold for each server that does not say otherwise. */
  readonly defaults: Omit<Entry, "issuer"> & { readonly sandbox?: "off" | "minimal" | undefined };
  readonly file: Located | undefined;
  readonly workersPerServer: number | undefined;
  readonly optional: boolean;
  readonly remoteServers: boolean;
  readonly issuers: readonly IssuerSettings[];
}

export interface Servers {
  readonly palette: boolean;
  readonly entries: ServerEntry[];
  /** With those that are disabled or skipped. */
  readonly names: string[];
}

function toSettings(
  name: string,
  own: Entry,
  env: readonly EnvEntry[],
  { defaults }: ServerSources,
  diagnostics: Diagnostics,
): ServerSettings {
  const inherited = Object.keys(serverDefaults).map((key) => [
    key,
    own[key as keyof Entry] ?? defaults[key as keyof typeof defaults],
  ]);
  const { args, cwd, envFile, type, disabled, timeout, idle, audience, sandbox, sandboxEnabled, ...rest }: Entry = {
    ...own,
    ...Object.fromEntries(inherited),
  };
  const { isolation } = rest;
  const variables = [...new Map(env.map((entry) => [entry.name, entry])).values()];
  for (const { parts, given } of variables) {
    if (!isolation || isolation === "principal" || parts.every((part) => typeof part === "string")) continue;
    diagnostics.error(
      given,
      `\${caller.…} needs a process for each caller. Set isolation to "principal" for the server ${quote(name)}.`,
    );
  }
  // A value with an error is missing here, and then the settings are never returned.
  return {
    ...rest,
    name,
    args: args ?? [],
    cwd: cwd || undefined,
    env: Object.fromEntries(variables.map((entry) => [entry.name, entry.parts])),
    timeoutMs: timeout,
    idleMs: idle,
    audiences: audience ?? [],
  } as ServerSettings;
}

/** Other programs write `timeout` with no unit, and disagree on it. In doubt the longer reading cuts no call short. */
function addTimeoutUnit(members: Map<string, Located>, diagnostics: Diagnostics): void {
  const given = members.get("timeout");
  if (typeof given?.value !== "number") return;
  if (given.value === 0) {
    members.delete("timeout");
    diagnostics.notice(given, 'Skipped: a call always has a timeout. For a long one, write "24h".');
    return;
  }
  const [unit, word] = given.value <= MOST_SECONDS ? ["s", "seconds"] : ["ms", "milliseconds"];
  members.set("timeout", given.with(`${given.value}${unit}`));
  diagnostics.notice(
    given,
    `This has no unit, and is read as ${given.value} ${word}. Write "${given.value}${unit}" to be sure.`,
  );
}

export function checkWorkers(
  workers: number | undefined,
  most: number | undefined,
  given: Located | undefined,
  diagnostics: Diagnostics,
): void {
  if (workers === undefined || most === undefined || workers <= most) return;
  diagnostics.error(
    given,
    `${workers} workers are more than limits.workersPerServer allows (${most}). Use fewer, or raise that limit.`,
  );
}

/** Why an entry that is switched on is not one to start here. */
function whySkipped(entry: Located, remoteServers: boolean): string | undefined {
  if (isRemote(Object(entry.value))) return whyRemoteIsSkipped(Object(entry.value), remoteServers);
  if (entry.at("command").value !== undefined) return undefined;
  if (entry.path[0] === "context_servers")
    return 'a Zed extension starts this server. To serve it, give it a "command".';
  return entry.members().size === 0 && entry.path[0] === "mcp" ? "another file defines this server." : undefined;
}

function toolsOf(own: Entry, restrictions: Restrictions, given: Located, diagnostics: Diagnostics): Entry {
  restrictions.limitTo(own.includeTools ?? undefined);
  const excluded = [...restrictions.exclude, ...(own.excludeTools ?? [])];
  if (restrictions.include?.length === 0) diagnostics.notice(given, "The file allows none of this server's tools.");
  return { includeTools: restrictions.include, excludeTools: excluded.length > 0 ? excluded : undefined };
}

function readRemoteEntry(
  name: string,
  written: Located,
  restrictions: Restrictions,
  sources: ServerSources,
  context: ReadContext,
): ServerEntry {
  const { diagnostics, substitution } = context;
  const given = translateRemote(written, (variable) => substitution.has(variable));
  const members = ownMembers(given, "remote", diagnostics);
  addTimeoutUnit(members, diagnostics);
  const { type, ...common } = SCALARS;
  const own = readFields(common, members, context);
  const tools = toolsOf(own, restrictions, given, diagnostics);
  const server = toSettings(name, { ...own, ...tools, command: "" }, [], sources, diagnostics);
  return { server: { ...server, remote: readRemote(given, members, context) }, sandbox: "off" };
}

function withIssuer(
  { server, sandbox }: ServerEntry,
  entry: Located | undefined,
  sources: ServerSources,
  diagnostics: Diagnostics,
): ServerEntry {
  return { server: { ...server, issuer: issuerFor(server, sources.issuers, entry, diagnostics) }, sandbox };
}

function readEntry(
  name: string,
  written: Located,
  sharedEnv: readonly EnvEntry[],
  sources: ServerSources,
  context: ReadContext,
): ServerEntry[] {
  const { diagnostics, substitution } = context;
  if (!isRecord(written.value)) {
    diagnostics.error(written, 'Write a server as an object, such as { "command": "npx", "args": ["some-server"] }.');
    return [];
  }
  const restrictions = new Restrictions(name, diagnostics);
  if (sources.file && written.origin.kind === "file") restrictions.readFile(sources.file, written);
  const given = restrictions.readEntry(translateEntry(written, (variable) => substitution.has(variable)));
  const all = given.members();
  const off = restrictions.off || readFields({ disabled: SCALARS.disabled }, all, context).disabled;
  const skipped = off ? undefined : whySkipped(given, sources.remoteServers);
  if (off || skipped) {
    if (skipped) diagnostics.notice(given, `Skipped: ${skipped}`);
    refuseBuriedGuards(written, diagnostics);
    return [];
  }
  if (!/^[^\p{Cc}\p{Cs}]+$/u.test(name) || /^\.\.?$/.test(name))
    diagnostics.error(given, "This name cannot stand in a URL. Give the server another.");
  if (isRemote(Object(given.value))) return [readRemoteEntry(name, given, restrictions, sources, context)];
  if (!all.has("command")) diagnostics.error(given, 'This server has no "command". Name the program to start.');

  const members = ownMembers(given, "server", diagnostics);
  addTimeoutUnit(members, diagnostics);
  const pathAt = (key: string, path: string | null | undefined): string | undefined =>
    path ? entryPath(path, given.at(key), diagnostics) : undefined;
  const envFile = pathAt("envFile", readFields({ envFile: SCALARS.envFile }, members, context).envFile);
  const fromFile = envFile ? readEnvFile(envFile, given.at("envFile"), context) : [];
  const env = [...sharedEnv, ...fromFile, ...readEnv(members.get("env"), context)];
  const { args, ...others } = SCALARS;
  // mcp-remote's usual entry names a variable of its own in an argument, which keeps the token out of `ps`.
  const variables = env.map((entry) => entry.name);
  const own: Entry = {
    ...readFields(others, members, context),
    ...substitution.sparing(variables, () => readFields({ args }, members, context)),
  };
  checkWorkers(own.workers, sources.workersPerServer, members.get("workers"), diagnostics);
  if (own.command && !own.args?.length && /^[^\s/\\]+ /.test(own.command)) {
    diagnostics.notice(
      members.get("command"),
      'All of this is taken as the program\'s name. Put its arguments in "args".',
    );
  }
  const cwd = pathAt("cwd", own.cwd);
  const project = projectOf(given.origin.folder);
  if (!cwd && project && project !== process.cwd())
    diagnostics.notice(
      undefined,
      `A server with no "cwd" starts in ${process.cwd()}, and in the editor in ${project}. If it needs the project, start the gateway there or give it a "cwd".`,
    );
  const tools = toolsOf(own, restrictions, given, diagnostics);
  // With an isolation that could not be read, there is no telling whether the variables may name the caller.
  const usable = members.has("isolation") && !own.isolation ? [] : env;
  const server = toSettings(name, { ...own, ...tools, cwd }, usable, sources, diagnostics);
  const sandbox = readSandbox(own, server, given, sources.file, context) ?? sources.defaults.sandbox;
  return [{ server, sandbox }];
}

function namedEntries(lists: readonly Located[], diagnostics: Diagnostics): Map<string, Located> {
  const entries = new Map<string, Located>();
  for (const list of lists) {
    if (!isRecord(list.value) && !(Array.isArray(list.value) && list.value.every(isRecord)))
      diagnostics.error(list, 'Write an object with a key for each server: { "name": { "command": … } }.');
    for (const [name, entry] of entriesOf(list)) {
      const earlier = entries.get(name);
      if (earlier) diagnostics.error(entry, `${earlier.place} has the same name. Rename or remove one.`);
      else entries.set(name, entry);
    }
  }
  return entries;
}

export function readServers(sources: ServerSources, context: ReadContext): Servers {
  const { diagnostics } = context;
  const lists = [...valuesOf(sources.layers, "mcpServers"), ...valuesOf(sources.layers, "servers")];
  const { file } = sources;
  const foreign = file && sources.command.length === 0 && clientServers(file);
  if (foreign) lists.push(foreign);
  if (file) noticeProjectServers(file, lists, diagnostics);
  const entries = namedEntries(lists, diagnostics);
  const sharedEnv = valuesOf(sources.layers, "env")
    .reverse()
    .flatMap((env) => readEnv(env, context));
  const [command, ...args] = sources.command;

  if (command === undefined && lists.length === 0) {
    const elsewhere = file?.at("projects").members().size
      ? " Claude Code's servers for one project are read when the gateway starts in that project's folder."
      : "";
    if (!sources.optional)
      diagnostics.error(
        undefined,
        `There is no server to serve: put its command after "--", or pass --config with a file that has "mcpServers".${elsewhere}`,
      );
    return { palette: false, entries: [], names: [LONE_SERVER] };
  }
  if (command !== undefined && entries.size === 0) {
    if (!command) diagnostics.error(undefined, 'The command after "--" is empty. Name the program to start.');
    const own = { ...readFields(SCALARS, new Map(), context), command, args };
    const lone = {
      server: toSettings(LONE_SERVER, own, sharedEnv, sources, diagnostics),
      sandbox: sources.defaults.sandbox,
    };
    return { palette: false, entries: [withIssuer(lone, undefined, sources, diagnostics)], names: [LONE_SERVER] };
  }
  if (command !== undefined)
    diagnostics.error(
      lists[0],
      'There are servers here and a command after "--" too. Add the command to these servers, or leave them out.',
    );

  const servers = [...entries].flatMap(([name, entry]) =>
    readEntry(name, entry, sharedEnv, sources, { ...context, alwaysFill: true }).map((read) =>
      withIssuer(read, entry, sources, diagnostics),
    ),
  );
  if (servers.length === 0)
    diagnostics.notice(lists[0], "No local server is enabled, so there is nothing to serve yet.");
  for (const { server } of servers) {
    const rival = servers.find(
      ({ server: other }) => other !== server && (other.prefix ?? other.name) === server.prefix,
    );
    if (!rival) continue;
    const problem = `The server ${quote(rival.server.name)} has this prefix too. Choose another.`;
    diagnostics.error(entries.get(server.name)?.at("prefix"), problem);
  }
  return { palette: true, entries: servers, names: [...entries.keys()] };
}
