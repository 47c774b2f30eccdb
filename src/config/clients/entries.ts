import { basename } from "node:path";
import { isRecord } from "../../json/parse-object.js";
import { type Located, mapText, type Origin } from "../located.js";
import { asWritten } from "../substitution.js";
import { isGeminis, pluginOf, workspaceOf } from "./places.js";

// How each client writes a server's entry. Keys that need no translation stay as they are.

type Fields = Record<string, unknown>;

const URL_KEYS = ["url", "serverUrl", "httpUrl", "tcp"];
const REMOTE_TYPE = /^(https?|sse|ws|websocket|remote|streamable[-_]?http)$/i;
/** Our names for the members of `oauth`, by those of Cursor, Codex and opencode. */
const OAUTH_KEYS = new Map([
  ["CLIENT_ID", "clientId"],
  ["CLIENT_SECRET", "clientSecret"],
  ["client_id", "clientId"],
  ["callback_port", "callbackPort"],
  ["scope", "scopes"],
]);
/** Programs that count `timeout` in seconds allow up to an hour. */
const MOST_SECONDS = 3600;

const variable = (name: unknown): string => `\${env:${name}}`;

/** Puts in the folders that a client knows from where its file lies. */
export function withFolders<Value>(value: Value, origin: Origin): Value {
  const workspace = workspaceOf(origin);
  const folders = new Map([
    ["workspaceFolder", workspace],
    ["workspaceFolderBasename", workspace && basename(workspace)],
    ["CLAUDE_PLUGIN_ROOT", pluginOf(origin)],
    ["extensionPath", pluginOf(origin)],
  ]);
  return mapText(value, (text) =>
    text.replace(/(?<!\$)\$\{(\w+)(?::-[^{}]*)?\}/g, (whole, name) =>
      folders.get(name) ? asWritten(folders.get(name) ?? "") : whole,
    ),
  );
}

/** Gemini CLI fills in `$NAME` everywhere, and leaves it as written if the variable is not set. */
export function withBareVariables<Value>(value: Value, fill: (name: string) => string | undefined): Value {
  return mapText(value, (text) =>
    text.replace(/\$\{[^{}]*\}|(?<!\$)\$([A-Za-z_]\w*)/g, (whole, name) => (name && fill(name)) ?? whole),
  );
}

function fromGemini(entry: Fields, env: NodeJS.ProcessEnv): Fields {
  const ifSet = (name: string): string | undefined => (env[name] === undefined ? undefined : variable(name));
  // A key that is not set must stop the server, and not reach it as the text "$API_KEY".
  const inValues = (name: string): string | undefined => (name === name.toUpperCase() ? variable(name) : ifSet(name));
  const { env: variables, headers } = withBareVariables(entry, inValues);
  return { ...withBareVariables(entry, ifSet), env: variables, headers };
}

function fromOpencode(given: Fields): Fields {
  // Its timeout is for listing the tools, and would cut calls short. Its `{env:NAME}` is empty when unset.
  const { command, environment, timeout, args, ...rest } = mapText(given, (text) =>
    asWritten(text)
      .replace(/(?<!\$)\{env:([^{}]+)\}/g, (_, name) => `\${env:${name}:-}`)
      .replace(/(?<!\$)\{file:([^{}]+)\}/g, (_, path) => `\${file:${path}}`),
  );
  const [program, ...words] = [command ?? [], args ?? []].flat();
  // These cannot be empty, so an unset variable in them stops the server.
  const needed = mapText({ command: program, url: rest.url, oauth: rest.oauth }, (text) =>
    text.replace(/^(\$\{env:\w+):-\}/, "$1}"),
  );
  return { ...(program !== undefined && { args: words, env: environment }), ...rest, ...needed };
}

/** Codex leaves out a value whose variable is not set. Each pair is a key and its variable. */
function fromSetVariables(pairs: readonly (readonly [string, unknown])[], env: NodeJS.ProcessEnv): Fields {
  const set = pairs.filter(([, name]) => env[String(name)] !== undefined);
  return Object.fromEntries(set.map(([key, name]) => [key, variable(name)]));
}

function fromCodex(given: Fields, gateways: NodeJS.ProcessEnv): Fields {
  const { env, env_vars, tool_timeout_sec, ...rest } = mapText(given, asWritten);
  const names = [env_vars ?? []].flat().map((item) => String(isRecord(item) ? item.name : item));
  const copied = fromSetVariables(
    names.map((name) => [name, name]),
    gateways,
  );
  const timeout = tool_timeout_sec === undefined ? undefined : `${tool_timeout_sec}s`;
  return { timeout, ...rest, env: env === undefined || isRecord(env) ? { ...copied, ...env } : env };
}

function fromGoose(given: Fields): Fields {
  const { cmd, args, envs, env_keys, uri, headers, timeout, available_tools, ...entry } = given;
  const { name, display_name, description, bundled, ...rest } = entry;
  // Goose keeps the values of `env_keys` in the system's keyring, but a variable of that name wins.
  const keys = [env_keys ?? []].flat().map((key) => [key, variable(key)]);
  const env: Fields = { ...Object.fromEntries(keys), ...mapText(Object(envs), asWritten) };
  const inHeader = (text: string): string =>
    text.replace(/\$\{(\w+)\}|\$(\w+)/g, (whole, braced, bare) => String(env[braced ?? bare] ?? asWritten(whole)));
  const reach = uri
    ? { url: uri, headers: mapText(headers, inHeader) }
    : { ...mapText({ command: cmd, args }, asWritten), env };
  // An empty list stands for all tools.
  const tools = Array.isArray(available_tools) && available_tools.length === 0 ? {} : { available_tools };
  return { ...reach, timeout: timeout ? `${timeout}s` : undefined, ...tools, ...rest };
}

/** By the top-level key of the entry's list. */
function inOurWords({ path: [list], origin }: Located, entry: Fields, env: NodeJS.ProcessEnv): Fields {
  if (list === "mcp_servers") return fromCodex(entry, env);
  if (list === "extensions") return fromGoose(entry);
  // Other programs have a list of that name, with entries like ours.
  if (list === "mcp" && (Array.isArray(entry.command) || entry.type === "remote")) return fromOpencode(entry);
  // Zed fills nothing in, so a shell among the arguments gets `${…}` as written.
  if (list === "context_servers") return mapText(entry, asWritten);
  return withFolders(isGeminis(origin) ? fromGemini(entry, env) : entry, origin);
}

export function translateEntry(written: Located, env: NodeJS.ProcessEnv): Fields {
  let entry = inOurWords(written, Object(written.value), env);
  if (isRecord(entry.command) && "path" in entry.command) {
    const { path, ...launch } = entry.command;
    entry = { ...entry, ...launch, command: path };
  } else if (isRecord(entry.transport) && entry.command === undefined) {
    entry = { ...entry, ...entry.transport, transport: undefined };
  }
  return entry;
}

export function isRemote(entry: Fields): boolean {
  if (typeof entry.type === "string" && REMOTE_TYPE.test(entry.type)) return true;
  return entry.command === undefined && URL_KEYS.some((key) => entry[key] !== undefined);
}

/** Cursor writes `auth` for `oauth`, Codex has `scopes` beside it, and opencode may write `false`. */
function translateOauth({ auth, scopes, ...entry }: Fields): Fields {
  const cursors = isRecord(auth) && ("CLIENT_ID" in auth || "scopes" in auth) ? auth : undefined;
  const members = Object.entries({ scopes, ...cursors, ...(isRecord(entry.oauth) && entry.oauth) })
    .filter(([, value]) => (value ?? "") !== "")
    .map(([key, value]) => [OAUTH_KEYS.get(key) ?? key, value]);
  const oauth = members.length > 0 ? Object.fromEntries(members) : undefined;
  return { ...entry, auth: cursors ? undefined : auth, oauth };
}

export function translateRemote(given: Fields, gateways: NodeJS.ProcessEnv): Fields {
  const { httpUrl, serverUrl, url, transport, transportType, env, ...entry } = translateOauth(given);
  // Two of Continue's, and four that Codex has in its own file and in a plugin's.
  const { requestOptions, apiKey, http_headers, env_http_headers, bearer_token, bearer_token_env_var, ...rest } = entry;
  const bearer = bearer_token_env_var === undefined ? (bearer_token ?? apiKey) : variable(bearer_token_env_var);
  const others = {
    ...Object(Object(requestOptions).headers),
    ...Object(http_headers),
    ...fromSetVariables(Object.entries(Object(env_http_headers)), gateways),
    ...(bearer ? { Authorization: `Bearer ${bearer}` } : {}),
  };
  const own = rest.headers ?? {};
  return {
    url: httpUrl ?? serverUrl ?? url,
    ...rest,
    env: Object.keys(Object(env)).length > 0 ? env : undefined,
    headers: isRecord(own) ? { ...others, ...own } : own,
  };
}

function whyUnreachable({ type, transport, transportType, url, httpUrl, tcp }: Fields): string | undefined {
  const types = [type, transport, transportType].map((each) => String(each).toLowerCase());
  if (types.includes("sse") && httpUrl === undefined)
    return 'this remote server speaks HTTP+SSE, which is deprecated. If it has a Streamable HTTP endpoint too, write that with "type": "http".';
  if (types.includes("ws") || types.includes("websocket") || tcp !== undefined || /^wss?:/i.test(String(url)))
    return "this remote server speaks WebSocket, which is no transport of MCP's.";
  return undefined;
}

/** Why an entry is not one that a gateway can start or reach. */
export function whyUnusable({ path: [list] }: Located, entry: Fields): string | undefined {
  if (isRemote(entry)) return whyUnreachable(entry);
  if (entry.command !== undefined) return undefined;
  if (list === "context_servers") return 'a Zed extension starts this server. To serve it, give it a "command".';
  if (list === "extensions") return "this extension is a part of Goose, and no program of its own.";
  if ("uses" in entry) return "Continue fetches this entry from its hub. To serve it, write its command here.";
  return list === "mcp" && Object.values(entry).every((value) => value === undefined)
    ? "another file defines this server."
    : undefined;
}

/** Other programs write `timeout` with no unit, and disagree on it. In doubt the longer reading cuts no call short. */
export function withTimeoutUnit(timeout: number): { timeout: string | undefined; notice: string } {
  if (timeout === 0)
    return { timeout: undefined, notice: 'Skipped: a call always has a timeout. For a long one, write "24h".' };
  const [unit, word] = timeout <= MOST_SECONDS ? ["s", "seconds"] : ["ms", "milliseconds"];
  const notice = `This has no unit, and is read as ${timeout} ${word}. Write "${timeout}${unit}" to be sure.`;
  return { timeout: `${timeout}${unit}`, notice };
}
