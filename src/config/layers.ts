import { existsSync } from "node:fs";
import { companionsOf } from "./clients/places.js";
import { type Entry, translateFile, translateServers } from "./clients/translate.js";
import { parseConfigFile, readIfPresent, readOrReport } from "./config-file.js";
import type { Diagnostics } from "./diagnostics.js";
import { check, type ReadContext, strictMembers } from "./fields.js";
import { absolutePath, formatPath, homeConfigFile, homeOf, Located, type Path } from "./located.js";
import { migrate, migrateEntry } from "./migrate.js";
import { flagOf, splitPair, VARIABLE_PREFIX, variableOf } from "./names.js";
import type { Schema } from "./schema.js";
import { nearest } from "./spelling.js";
import { config } from "./top-level-schema.js";

export interface Sources {
  readonly schema: Schema;
  /** By file key, and only those that the user gave: text from the command line, or typed values from a program. */
  readonly flags: Record<string, unknown>;
  /** What follows `--`. */
  readonly command?: readonly string[] | undefined;
  readonly env: NodeJS.ProcessEnv;
  /** For commands that start no server: none is needed, nor are the variables that they are to be given. */
  readonly serversOptional?: boolean | undefined;
  /** For commands that only try the servers, which need not be fit for replicas yet. */
  readonly servesNobody?: boolean | undefined;
  /** Takes the place of the file's content, so that an edit can be tried before it is saved. */
  readonly configText?: string | undefined;
}

/** What one source says, by key. */
export type Layer = ReadonlyMap<string, Located>;

export interface Layers {
  /** The flags, the variables and the file, strongest first. */
  readonly layers: readonly Layer[];
  /** The servers' entries. Undefined if no source has a list of them. */
  readonly entries: readonly Entry[] | undefined;
  /** The whole file, as it was written. */
  readonly file?: Located;
  readonly companionFiles: readonly string[];
}

function describeFlag(path: Path, { flags }: Schema): string {
  const [key, inner] = path;
  if (!flags.some((flag) => flag.key === key)) return `option ${formatPath(path)}`;
  return typeof inner === "string" ? `${flagOf(String(key))} ${formatPath([inner])}` : flagOf(String(key));
}

function fromVariable(name: string, value: unknown): Located {
  return new Located(value, { kind: "variable", folder: process.cwd(), describe: () => name });
}

/** A list in a variable is separated by commas, or is JSON where an item has a comma of its own. */
function readList(name: string, text: string, diagnostics: Diagnostics): string[] {
  if (!/^\[\s*["{\]]/.test(text))
    return text
      .split(",")
      .map((item) => item.trim())
      .filter(Boolean);
  try {
    return JSON.parse(text);
  } catch {
    diagnostics.error(name, 'This is not valid JSON. Write a list as a,b or as ["a", "b"].');
    return [];
  }
}

function refuseMisspeltVariables({ env, schema }: Sources, diagnostics: Diagnostics): void {
  const variables = [
    ...schema.flags.map(({ key }) => variableOf(key)),
    ...Object.keys(schema.limits).map((name) => variableOf("limits", name)),
    ...Object.keys(schema.variables),
  ];
  const tail = (name: string): string => name.slice(VARIABLE_PREFIX.length);
  for (const name of Object.keys(env)) {
    if (!name.startsWith(VARIABLE_PREFIX) || !env[name] || variables.includes(name)) continue;
    const meant =
      nearest(tail(name), variables.map(tail)) ?? variables.map(tail).find((known) => known === `LIMIT_${tail(name)}`);
    const fileKey = Object.keys(schema.options).find((key) => variableOf(key) === name);
    if (meant) diagnostics.error(name, `Gatehouse has no such variable. Did you mean ${VARIABLE_PREFIX}${meant}?`);
    else if (fileKey && fileKey !== "version")
      diagnostics.error(name, `Gatehouse has no such variable. Write "${fileKey}" in the file that --config names.`);
  }
}

function variableLayers(sources: Sources, diagnostics: Diagnostics): Layer[] {
  const { env, schema } = sources;
  refuseMisspeltVariables(sources, diagnostics);
  const layer = new Map<string, Located>();
  for (const { key, repeatable } of schema.flags) {
    const name = variableOf(key);
    // Compose and systemd pass a variable that nobody set as an empty one.
    const text = env[name]?.trim();
    if (!text) continue;
    const items = repeatable && readList(name, text, diagnostics);
    const value = items && key === "limits" ? limitsFrom(items) : items || text;
    layer.set(key, fromVariable(name, value));
  }
  const singleLimits = Object.keys(schema.limits).flatMap((limit) => {
    const name = variableOf("limits", limit);
    return env[name]?.trim() ? [new Map([["limits", fromVariable(name, { [limit]: env[name] })]])] : [];
  });
  return [...singleLimits, layer];
}

/** The `limits` object that a list of `name=value` stands for. */
export function limitsFrom(pairs: readonly string[]): Record<string, string> {
  return Object.fromEntries(pairs.map((pair) => splitPair(String(pair))).map(([name, value = ""]) => [name, value]));
}

/** The file that the flag or the variable names, or else the home's. */
export function configFileOf({ flags, env }: Sources): string {
  return absolutePath(
    process.cwd(),
    String(flags.config ?? (env.GATEHOUSE_CONFIG?.trim() || homeConfigFile(homeOf(env)))),
  );
}

/** Throws if the file cannot be read, since all that follows would only mislead. */
export function readLayers(sources: Sources, context: ReadContext): Layers {
  const { schema, env, command = [], configText } = sources;
  const { diagnostics } = context;
  const describe = (path: Path): string => describeFlag(path, schema);
  const { servers, ...flags } = sources.flags;
  const options = new Located(sources.flags, { kind: "flag", folder: process.cwd(), describe });
  const own = strictMembers(schema.options, migrate(options.with(flags).members(), context), diagnostics);
  const layers = [own, ...variableLayers(sources, diagnostics).map((layer) => migrate(layer, context))];
  const client = { schema, env, diagnostics, project: process.cwd() };
  const passed = translateServers(options, [], client)?.map(migrateEntry);

  const [named] = valuesOf(layers, "config");
  if (named && check(config, named, diagnostics) === undefined) throw diagnostics.toError();
  const path = configFileOf(sources);
  if (!named && (command.length > 0 || passed || !existsSync(path)))
    return { layers, entries: passed, companionFiles: [] };
  const text = configText ?? readOrReport(path, named, diagnostics);
  const file = text === undefined ? undefined : parseConfigFile(path, text, diagnostics);
  if (!file) throw diagnostics.toError();

  const companionFiles = companionsOf(file, client);
  const companions = companionFiles.flatMap((each) => readIfPresent(each, diagnostics) ?? []);
  const translated = translateFile(file, migrate(file.members(), context), companions, client);
  const entries = [...(passed ?? []), ...(translated.entries ?? []).map(migrateEntry)];
  return { layers: [...layers, translated.settings], entries, file, companionFiles };
}

/** What each layer says of a key, strongest first. */
export function valuesOf(layers: readonly Layer[], key: string): Located[] {
  return layers.flatMap((layer) => layer.get(key) ?? []);
}

/** The strongest value of each key. */
export function mergeLayers(layers: readonly Layer[], diagnostics: Diagnostics): Layer {
  const merged = new Map<string, Located>();
  for (const layer of layers.toReversed()) {
    // A switch and its opposite override each other.
    if (layer.has("compress") && layer.has("noCompress"))
      diagnostics.error(layer.get("compress"), '"noCompress" sets the same thing. Keep one of the two.');
    if (layer.has("noCompress")) merged.delete("compress");
    for (const [key, given] of layer) merged.set(key, given);
  }
  return merged;
}
