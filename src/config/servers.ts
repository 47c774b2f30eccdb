import { existsSync } from "node:fs";
import { quote } from "../protocol/errors.js";
import { sameIssuer } from "./addresses.js";
import { refuseBuriedGuards } from "./clients/foreign-keys.js";
import type { Entry } from "./clients/translate.js";
import { Diagnostics } from "./diagnostics.js";
import type { EntryReading, Reading } from "./feature-settings.js";
import { type Fields, readFields } from "./fields.js";
import { type Layers, type Sources, valuesOf } from "./layers.js";
import { absolutePath, Located } from "./located.js";
import type { Schema } from "./schema.js";
import { isCallerFile } from "./secret-values.js";
import { type EnvEntry, readEnv, readEnvFile } from "./server-env.js";
import { type serverDefaults, serverKeys } from "./server-schema.js";
import type { ServerSecret, ServerSettings, Settings } from "./settings.js";
import type { Shape } from "./values.js";

/** The name of the server that a command after `--` starts. */
export const LONE_SERVER = "default";

type Values = Fields<typeof serverKeys & typeof serverDefaults>;

/** What every server is read with. */
interface Shared {
  readonly schema: Schema;
  readonly settings: Settings;
  /** The top-level values that hold for each server that does not say otherwise. */
  readonly defaults: Values;
  readonly env: readonly EnvEntry[];
  readonly secrets: readonly ServerSecret[];
}

/** A relative path starts from the file's folder. Where nothing is there, it starts from the project, as in an editor. */
export function entryPath(path: string, given: Located, project: string | undefined, diagnostics: Diagnostics): string {
  const { folder } = given.origin;
  const [beside, inProject] = [absolutePath(folder, path), absolutePath(project ?? folder, path)];
  // Codex, Zed and opencode have no other reading.
  if (!existsSync(beside) || !["mcpServers", "servers"].includes(String(given.path[0]))) return inProject;
  if (beside !== inProject && !/^\.\.([\\/]|$)/.test(path) && existsSync(inProject))
    diagnostics.notice(
      given,
      `This is taken to be ${beside}. The editor takes ${inProject}; for that, start it with ../`,
    );
  return beside;
}

/** The only issuer whose callers a server takes, if there is one. `perCaller` says that it gets callers' own credentials. */
export function issuerFor(
  { issuer, name }: ServerSettings,
  perCaller: boolean,
  { issuers }: Settings,
  { entry, diagnostics }: EntryReading,
): string | undefined {
  if (issuer !== undefined && !issuers.some(({ url }) => sameIssuer(url, issuer)))
    diagnostics.error(
      entry.at("issuer"),
      'The gateway does not trust this issuer. Name it at the top level too, as "issuer".',
    );
  else if (issuer === undefined && issuers.length > 1 && perCaller)
    diagnostics.error(
      entry,
      `The server ${quote(name)} takes each caller's own credentials, and two issuers may use the same subject. Give the server an "issuer".`,
    );
  return issuer ?? (perCaller ? issuers[0]?.url : undefined);
}

function checkWorkers(workers: number | undefined, { limits }: Settings, { given, diagnostics }: Reading): void {
  if (workers === undefined || !(workers > limits.workersPerServer)) return;
  diagnostics.error(
    given.get("workers"),
    `${workers} workers are more than limits.workersPerServer allows (${limits.workersPerServer}). Use fewer, or raise that limit.`,
  );
}

/** The keys that every kind of server has. A value with an error is missing, and the settings are then never returned. */
function readCommon(name: string, { schema, settings, defaults }: Shared, reading: EntryReading): ServerSettings {
  const { given, diagnostics, entry } = reading;
  const apart = ["command", "args", "cwd", "env", "envFile", "disabled", ...(given.has("url") ? ["type"] : [])];
  apart.push(...schema.features.flatMap(({ rawServerKeys = {} }) => Object.keys(rawServerKeys)));
  const shape: Shape = Object.fromEntries(Object.entries(schema.server).filter(([key]) => !apart.includes(key)));
  const own: Values = readFields(shape, given, reading);
  checkWorkers(own.workers, settings, reading);
  if (own.includeTools?.length === 0) diagnostics.notice(entry, "The file allows none of this server's tools.");
  const inherited = Object.entries(defaults).filter(
    ([key]) => own[key as keyof Values] === undefined && !(key === "isolation" && given.has(key)),
  );
  const { type, timeout, idle, audience = [], ...rest }: Values = { ...own, ...Object.fromEntries(inherited) };
  const unstarted = { command: "", args: [], explicitCwd: false, env: {}, unsetEnv: [], secrets: [] };
  return {
    ...rest,
    ...unstarted,
    name,
    timeoutMs: timeout,
    idleMs: idle,
    audiences: audience,
  } as unknown as ServerSettings;
}

function readProcess(
  server: ServerSettings,
  project: string | undefined,
  shared: Shared,
  reading: EntryReading,
): Partial<ServerSettings> {
  const { given, entry, diagnostics, substitution } = reading;
  const { command, args, cwd, envFile } = serverKeys;
  const own = readFields({ command, cwd, envFile }, given, reading);
  const pathAt = (key: "cwd" | "envFile"): string | undefined =>
    own[key] ? entryPath(own[key], entry.at(key), project, diagnostics) : undefined;
  const file = pathAt("envFile");
  const all = [
    ...shared.env,
    ...(file ? readEnvFile(file, entry.at("envFile"), reading) : []),
    ...readEnv(given.get("env"), reading),
  ];
  const variables = [...new Map(all.map((each) => [each.name, each])).values()];
  const env = variables.flatMap(({ name, parts }) => (parts ? [[name, parts] as const] : []));
  // mcp-remote's usual entry names a variable of its own in an argument, which keeps the token out of `ps`.
  const words =
    substitution.sparing(
      env.map(([name]) => name),
      () => readFields({ args }, given, reading).args,
    ) ?? [];

  if (!given.has("command")) diagnostics.error(entry, 'This server has no "command". Name the program to start.');
  if (entry.origin.kind === "file" && words.length === 0 && /^[^\s/\\]+ /.test(own.command ?? ""))
    diagnostics.notice(
      given.get("command"),
      'All of this is taken as the program\'s name. Put its arguments in "args".',
    );
  for (const { parts, given: where } of server.isolation && server.isolation !== "principal" ? variables : []) {
    if (parts?.some((part) => typeof part !== "string"))
      diagnostics.error(
        where,
        `\${caller.…} needs a process for each caller. Set isolation to "principal" for the server ${quote(server.name)}.`,
      );
  }
  const readsCallersFile = env.some(([, parts]) => parts.some(isCallerFile));
  return {
    command: own.command && /^~[\\/]/.test(own.command) ? absolutePath("", own.command) : own.command,
    args: words,
    cwd: pathAt("cwd") ?? project,
    explicitCwd: Boolean(own.cwd),
    env: Object.fromEntries(env),
    unsetEnv: variables.filter(({ parts }) => !parts).map(({ name }) => name),
    secrets: shared.secrets,
    issuer: issuerFor(server, readsCallersFile, shared.settings, reading),
  };
}

/** Gives undefined for an entry that is not served. */
function readEntry(entry: Entry, shared: Shared, reading: EntryReading): ServerSettings | undefined {
  const { name, written, leftOut, isRemote } = entry;
  const { diagnostics, substitution } = reading;
  const remote = isRemote ? shared.schema.remote : undefined;
  const { disabled } = readFields({ disabled: serverKeys.disabled }, entry.members, reading);
  const why = disabled ? undefined : (leftOut?.why ?? remote?.whySkipped(shared.settings, reading));
  if (why) diagnostics.notice(leftOut?.where ?? written, `Skipped, so ${quote(name)} is not served: ${why}`);
  if (disabled || why) return void refuseBuriedGuards(written, diagnostics);
  diagnostics.addAll(entry.diagnostics);
  if (!/^[^\p{Cc}\p{Cs}]+$/u.test(name) || /^\.\.?$/.test(name))
    diagnostics.error(written, "This name cannot stand in a URL. Give the server another.");
  const common = readCommon(name, shared, reading);
  const own = remote
    ? remote.read(common, shared.settings, reading)
    : readProcess(common, entry.project, shared, reading);
  if (substitution.lacks.length > 0) return common;
  return { ...common, ...own, secrets: [...substitution.secrets, ...(own.secrets ?? [])] };
}

/** A server that lacks a value keeps its name and its place in the lists, but nothing to start. */
function withLacks(server: ServerSettings, { substitution: { lacks }, diagnostics }: EntryReading): ServerSettings {
  for (const { where, message } of lacks)
    diagnostics.notice(where, `The server ${quote(server.name)} cannot start. ${message}`);
  return lacks.length === 0
    ? server
    : { ...server, command: "", lacks: [...new Set(lacks.map(({ message }) => message))].join(" ") };
}

function loneEntry([command = "", ...args]: readonly string[]): Entry {
  const origin = { kind: "flag", folder: process.cwd(), describe: () => 'The command after "--"' } as const;
  const members = new Located({ command, args }, origin).members();
  return {
    name: LONE_SERVER,
    written: new Located({}, origin),
    members,
    isRemote: false,
    project: undefined,
    leftOut: undefined,
    diagnostics: new Diagnostics(),
  };
}

function checkNames(entries: readonly Entry[], servers: readonly ServerSettings[], diagnostics: Diagnostics): void {
  for (const entry of entries) {
    const first = entries.find(({ name }) => name === entry.name) ?? entry;
    if (first !== entry)
      diagnostics.error(entry.written, `${first.written.place} has the same name. Rename or remove one.`);
    const prefix = servers.find(({ name }) => name === entry.name)?.prefix;
    const rival =
      prefix && servers.find((other) => other.name !== entry.name && (other.prefix ?? other.name) === prefix);
    if (rival)
      diagnostics.error(
        entry.written.at("prefix"),
        `The server ${quote(rival.name)} has this prefix too. Choose another.`,
      );
  }
}

/** Reads the servers with the settings that are in force. */
export function readServers(
  sources: Sources,
  { layers, entries = [], file }: Layers,
  settings: Settings,
  top: Reading,
): ServerSettings[] {
  const { schema, command = [], serversOptional } = sources;
  const { diagnostics } = top;
  if (command.length > 0 && entries[0])
    diagnostics.error(
      entries[0].written,
      'There are servers here and a command after "--" too. Add the command to these servers, or leave them out.',
    );
  if (command.length === 0 && !settings.mergesServers && !serversOptional)
    diagnostics.error(
      undefined,
      'There is no server to serve. Run "gatehouse import" or "gatehouse add", put a command after "--", or pass --config with a file that has "mcpServers".',
    );

  const { env: _readApart, ...defaultKeys } = schema.serverDefaults;
  const defaults: Values = readFields(defaultKeys, top.given, top);
  checkWorkers(defaults.workers, settings, top);
  const forAll = { ...top, substitution: serversOptional ? top.substitution.forServer() : top.substitution };
  const earlier = forAll.substitution.secrets.length;
  const env = valuesOf(layers, "env")
    .reverse()
    .flatMap((given) => readEnv(given, forAll));
  const shared = { schema, settings, defaults, env, secrets: forAll.substitution.secrets.slice(earlier) };

  const isLone = command.length > 0 && entries.length === 0;
  const read = (isLone ? [loneEntry(command)] : entries).flatMap((entry) => {
    // A shell has already expanded a command's words.
    const context = { ...top, substitution: top.substitution.forServer(), alwaysFill: !isLone };
    const reading = { ...context, given: entry.members, entry: entry.written, file };
    const server = readEntry(entry, shared, reading);
    return server ? [{ server, reading }] : [];
  });
  if (read.length === 0 && settings.mergesServers)
    diagnostics.notice(file, "No server is enabled, so there is nothing to serve yet.");

  const whole = { ...settings, secretFiles: [...top.substitution.files] };
  const servers = read.map(({ server, reading }) => {
    for (const feature of schema.features) Object.assign(server, feature.deriveServer?.(server, whole, reading));
    return withLacks(server, reading);
  });
  checkNames(entries, servers, diagnostics);
  return servers;
}
