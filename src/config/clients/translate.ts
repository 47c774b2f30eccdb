import { basename } from "node:path";
import { isRecord } from "../../json/parse-object.js";
import { quote } from "../../protocol/errors.js";
import { Diagnostics } from "../diagnostics.js";
import { check } from "../fields.js";
import type { Located, Path } from "../located.js";
import type { Schema } from "../schema.js";
import { coreKeys } from "../top-level-schema.js";
import {
  isRemote,
  translateEntry,
  translateRemote,
  whyUnusable,
  withBareVariables,
  withFolders,
  withTimeoutUnit,
} from "./entries.js";
import { ownMembers, ownSettings } from "./foreign-keys.js";
import { isGeminis, projectOf } from "./places.js";
import { Restrictions } from "./restrictions.js";

// Puts the file of any client in our words. Nothing here opens a file or fills in a variable: the schema reads the
// result in the same way whoever wrote the file, and each value keeps its place for the messages.

type Members = ReadonlyMap<string, Located>;

export interface Translation {
  readonly schema: Schema;
  readonly diagnostics: Diagnostics;
  readonly env: NodeJS.ProcessEnv;
  /** Which project's servers to take from Claude Code's file, which holds those of all. */
  readonly project: string;
}

/** One server of a file. */
export interface Entry {
  readonly name: string;
  readonly written: Located;
  /** Only keys of ours. What the file forbids is in `disabled`, `includeTools` and `excludeTools`. */
  readonly members: Members;
  readonly isRemote: boolean;
  /** The project that it belongs to, and starts in. */
  readonly project: string | undefined;
  /** Why it must not or cannot be served. */
  readonly leftOut: { readonly where: Located; readonly why: string } | undefined;
  /** What its translation has found. That counts only if it is served, since any program's keys may stand in it. */
  readonly diagnostics: Diagnostics;
}

const OWN_LISTS: readonly unknown[] = ["mcpServers", "servers"];

/** Lists that only a client's own settings have. */
const CLIENT_LISTS: readonly Path[] = [
  ["context_servers"], // Zed
  ["mcp_servers"], // Codex
  ["mcp", "servers"], // VS Code's settings
  ["mcp.servers"],
  ["customizations", "vscode", "mcp", "servers"], // A dev container
  ["amp.mcpServers"],
  ["experimental", "modelContextProtocolServers"], // Continue
];

/** Files that hold a client's many settings, whichever list of servers they have. */
const SETTINGS_FILE = /^(\.claude|settings(\.local)?|plugin|gemini-extension|opencode)\.jsonc?$/;

const isEntry = (value: unknown): boolean =>
  isRecord(value) && ["command", "cmd", "url", "serverUrl", "httpUrl", "type"].some((key) => key in value);
const holdsEntry = ({ value }: Located): boolean => Object.values(Object(value)).some(isEntry);

/** The lists of servers in a file. A plugin's `.mcp.json` is nothing but one. */
function listsOf(file: Located, project: string): Located[] {
  const named = [["mcpServers"], ["servers"], ...CLIENT_LISTS, ["projects", project, "mcpServers"]];
  // opencode's and Goose's have names that other clients use for other things.
  const shared = [file.at("mcp"), file.at("extensions")].filter(holdsEntry);
  const lists = [...named.map((path) => file.at(...path)).filter(({ value }) => value !== undefined), ...shared];
  return lists.length === 0 && bareEntries(file).length > 0 ? [file] : lists;
}

/** The servers of a plugin's file. Its manifest may give it any name, and it must then hold nothing else. */
function bareEntries(file: Located): [string, Located][] {
  const members = [...file.members()];
  // Our `issuer` has a `url` too.
  const entries = members.filter(([key, { value }]) => isEntry(value) && key !== "issuer");
  const { file: path } = file.origin;
  return path && (path.endsWith("mcp.json") || entries.length === members.length) ? entries : [];
}

/** The entries of a list, by name. Continue writes an array, in which a name is optional. */
function entriesOf(list: Located, diagnostics: Diagnostics): [string, Located][] {
  if (list.path.length === 0) return bareEntries(list);
  if (isRecord(list.value) || list.value === null) return [...list.members()];
  if (!Array.isArray(list.value) || !list.value.every(isRecord)) {
    diagnostics.error(list, 'Write an object with a key for each server: { "name": { "command": … } }.');
    return [];
  }
  return list.value.map(({ name, ...rest }, index) => [
    String(name ?? `server${index + 1}`),
    list.at(index).with(rest),
  ]);
}

function translateServer(name: string, written: Located, forbidding: readonly Located[], context: Translation): Entry {
  const { schema } = context;
  const diagnostics = new Diagnostics();
  const restrictions = new Restrictions(name, diagnostics);
  for (const file of forbidding) restrictions.readFile(file, written);
  const restricted = restrictions.applyTo(written.with(translateEntry(written, context.env)));
  let entry: Record<string, unknown> = Object(restricted.value);
  const remote = isRemote(entry);
  const why = whyUnusable(written, entry) ?? whyUnsupported(entry, schema);
  const leftOut = restrictions.leftOut ?? (why === undefined ? undefined : { where: written, why });
  if (remote) entry = translateRemote(entry, context.env);
  const project = written.path[0] === "projects" ? context.project : projectOf(written.origin);
  if (typeof entry.timeout === "number") {
    const { timeout, notice } = withTimeoutUnit(entry.timeout);
    diagnostics.notice(written.at("timeout"), notice);
    entry = { ...entry, timeout };
  }
  const members = ownMembers(written.with(entry).members(), remote ? "remote" : "server", schema, diagnostics);
  return { name, written, members, isRemote: remote, project, leftOut, diagnostics };
}

/** An entry that needs a feature which this build does not have. */
function whyUnsupported(entry: Record<string, unknown>, schema: Schema): string | undefined {
  if (isRemote(entry)) return schema.remote ? undefined : "this build serves no remote servers.";
  const isConfined = entry.sandboxEnabled || (entry.sandbox && entry.sandbox !== "off");
  return isConfined && !schema.server.sandbox ? "this build has no sandbox." : undefined;
}

/** Gives undefined if the file has no list of servers. `companions` are the client's other files that forbid things. */
export function translateServers(
  file: Located,
  companions: readonly Located[],
  context: Translation,
): Entry[] | undefined {
  const { diagnostics, env } = context;
  const lists = listsOf(file, context.project);
  const own = isGeminis(file.origin) ? file.with(withBareVariables(file.value, (name) => env[name])) : file;
  const forbidding = [own, file.at("projects", context.project), ...companions];
  const entries = new Map<string, Located>();
  for (const [name, entry] of lists.flatMap((list) => entriesOf(list, diagnostics))) {
    const earlier = entries.get(name);
    if (!isRecord(entry.value))
      diagnostics.error(entry, 'Write a server as an object, such as { "command": "npx", "args": ["some-server"] }.');
    // In Claude Code, a project's server takes the place of the user's.
    else if (!earlier || entry.path[0] === "projects") entries.set(name, entry);
    else if (OWN_LISTS.includes(entry.path[0]))
      diagnostics.error(entry, `${earlier.place} has the same name. Rename or remove one.`);
    // A file that several clients read names each server once for each of them.
    else diagnostics.notice(entry, `Skipped: ${earlier.place} has the same name.`);
  }
  return lists.length > 0
    ? [...entries].map(([name, entry]) => translateServer(name, entry, forbidding, context))
    : undefined;
}

/** `members` are the file's top-level keys, once migrated. Throws for a file of a later format. */
export function translateFile(
  file: Located,
  members: Members,
  companions: readonly Located[],
  context: Translation,
): { settings: Members; entries: Entry[] | undefined } {
  const { schema, diagnostics } = context;
  const lists = listsOf(file, context.project);
  const isOurList = ({ path, value }: Located): boolean => OWN_LISTS.includes(path[0]) && !Array.isArray(value);
  const isClients = SETTINGS_FILE.test(basename(file.origin.file ?? "")) || !lists.every(isOurList);
  const version = isClients ? undefined : members.get("version");
  if (version && check(coreKeys.version, version, diagnostics) === undefined) throw diagnostics.toError();

  const entries = translateServers(file, companions, context);
  const listed = new Set([...lists, ...(entries ?? []).map(({ written }) => written)].map(({ path }) => path[0]));
  const rest = new Map(
    [...members]
      .filter(([key]) => !listed.has(key))
      .map(([key, each]) => [key, each.with(withFolders(each.value, each.origin))]),
  );
  for (const [project, { value }] of file.at("projects").members()) {
    const names = Object.keys(Object(Object(value).mcpServers)).map(quote);
    if (names.length === 0 || project === context.project) continue;
    diagnostics.notice(
      file.at("projects", project),
      `Skipped: ${names.join(", ")}, which Claude Code has for that project alone. Start the gateway in that project's folder, or use "gatehouse import".`,
    );
  }
  const settings = isClients
    ? ownSettings(file, rest, schema, diagnostics)
    : ownMembers(rest, "top", schema, diagnostics);
  return { settings, entries };
}
