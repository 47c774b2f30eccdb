// An entry with a URL: whether it is served, how other clients write it, and what it is sent.

import { HEADER_VALUE, remoteKeys } from "../features/remote/settings.js";
import { quote } from "../protocol/errors.js";
import { HEADER_TOKEN } from "../protocol/mirrored-params.js";
import { isLoopback, sameIssuer } from "./addresses.js";
import { check, type ReadContext, readFields } from "./fields.js";
import { type Diagnostics, isRecord, type Located } from "./located.js";
import type { EnvPart, IssuerSettings, RemoteSettings, ServerSettings } from "./settings.js";

const URL_KEYS = ["url", "serverUrl", "httpUrl", "tcp"];
const REMOTE_TYPE = /^(https?|sse|ws|websocket|remote|streamable[-_]?http)$/i;
/** How Gemini CLI refers to a variable. */
const BARE_VARIABLE = /(^| )\$[A-Z_][A-Z\d_]*$/;
/** These describe the message or the connection, so the gateway writes them itself. */
const OWN_HEADER =
  /^(mcp-(protocol-version|session-id|method|name|param-.*)|last-event-id|accept(-encoding)?|content-.*|connection|keep-alive|transfer-encoding|upgrade|expect|te|proxy-authorization)$/;

export function isRemote(entry: Record<string, unknown>): boolean {
  if (typeof entry.type === "string" && REMOTE_TYPE.test(entry.type)) return true;
  return entry.command === undefined && URL_KEYS.some((key) => key in entry);
}

export function whyRemoteIsSkipped(entry: Record<string, unknown>, served: boolean): string | undefined {
  const types = [entry.type, entry.transport, entry.transportType].map((type) => String(type).toLowerCase());
  if (types.includes("sse") && entry.httpUrl === undefined)
    return 'this remote server speaks HTTP+SSE, which is deprecated. If it has a Streamable HTTP endpoint too, write that with "type": "http".';
  if (types.includes("ws") || types.includes("websocket") || "tcp" in entry || /^wss?:/i.test(String(entry.url)))
    return "this remote server speaks WebSocket, which is no transport of MCP's.";
  return served
    ? undefined
    : "this is a remote server, which clients can reach directly. To serve it to every caller, add --remote-servers.";
}

/** The entry with other clients' keys put in our words. */
export function translateRemote(given: Located, isSet: (variable: string) => boolean): Located {
  const { httpUrl, serverUrl, url, transport, transportType, ...entry } = given.value as Record<string, unknown>;
  // Continue's, and then Codex's.
  const { requestOptions, http_headers, env_http_headers, bearer_token_env_var, bearer_token, ...rest } = entry;
  const bearer = bearer_token_env_var === undefined ? bearer_token : `\${env:${bearer_token_env_var}}`;
  const fromVariables = Object.entries(Object(env_http_headers)).filter(([, variable]) => isSet(String(variable)));
  const others = {
    ...Object(Object(requestOptions).headers),
    ...Object(http_headers),
    ...Object.fromEntries(fromVariables.map(([name, variable]) => [name, `\${env:${variable}}`])),
    ...(bearer !== undefined && { Authorization: `Bearer ${bearer}` }),
  };
  const own = rest.headers ?? {};
  return given.with({
    ...rest,
    env: given.at("env").members().size > 0 ? rest.env : undefined,
    url: httpUrl ?? serverUrl ?? url,
    headers: isRecord(own) ? { ...others, ...own } : own,
  });
}

/** A value with an error is missing here, and then the settings are never returned. */
export function readRemote(
  entry: Located,
  members: ReadonlyMap<string, Located>,
  context: ReadContext,
): RemoteSettings {
  const { diagnostics } = context;
  const { headers: _readApart, ...scalars } = remoteKeys;
  const { url, allowHttp, tokenExchange } = readFields(scalars, members, context);
  const headers = readHeaders(members.get("headers"), context);
  if (!members.has("url")) diagnostics.error(entry, 'This server has no "url". Name its endpoint.');
  if (url?.startsWith("http:") && !allowHttp && !isLoopback(new URL(url).hostname))
    diagnostics.error(
      members.get("url"),
      'Plain HTTP shows credentials and calls to the network. Write an https:// URL, or add "allowHttp": true.',
    );
  if (tokenExchange && Object.hasOwn(headers, "authorization"))
    diagnostics.error(
      members.get("tokenExchange"),
      "The exchanged token goes in the Authorization header. Remove that from the headers.",
    );
  return { url: url as string, headers, tokenExchange };
}

function readHeaders(
  given: Located | undefined,
  { diagnostics, substitution }: ReadContext,
): RemoteSettings["headers"] {
  if (!given || !check(remoteKeys.headers, given, diagnostics)) return {};
  const headers = new Map<string, readonly EnvPart[]>();
  for (const [written, value] of given.members()) {
    const name = written.toLowerCase();
    if (OWN_HEADER.test(name)) {
      diagnostics.notice(value, "Skipped: the gateway writes this header itself.");
      continue;
    }
    if (BARE_VARIABLE.test(String(value.value)))
      diagnostics.notice(value, `This is sent as it stands. To read a variable, write \${NAME}.`);
    const parts = substitution.parts(value);
    if (!HEADER_TOKEN.test(name))
      diagnostics.error(given, "A header's name holds a space, a colon or the like. Correct it.");
    else if (headers.has(name)) diagnostics.error(value, "This header is given twice. Remove one.");
    else if (parts?.some((part) => typeof part === "string" && !HEADER_VALUE.test(part)))
      diagnostics.error(value, "A header's value must be one line of ASCII. Check the variable or file that fills it.");
    else if (parts) headers.set(name, parts);
  }
  return Object.fromEntries(headers);
}

/** Whether a server is given something that is one caller's alone. */
function takesOwnCredentials({ remote, env }: ServerSettings): boolean {
  const parts = Object.values(remote?.headers ?? env).flat();
  return (
    remote?.tokenExchange !== undefined || parts.some((part) => typeof part === "object" && (remote || "file" in part))
  );
}

/** The only issuer whose callers a server takes, if it is limited to one. */
export function issuerFor(
  server: ServerSettings,
  issuers: readonly IssuerSettings[],
  entry: Located | undefined,
  diagnostics: Diagnostics,
): string | undefined {
  const { issuer, name, remote } = server;
  if (remote?.tokenExchange && issuers.length === 0)
    diagnostics.error(
      entry?.at("tokenExchange"),
      "Only an issuer's tokens can be exchanged, and never the gateway's own. Add --issuer, or give the server headers.",
    );
  else if (issuer !== undefined && !issuers.some(({ url }) => sameIssuer(url, issuer)))
    diagnostics.error(
      entry?.at("issuer"),
      'The gateway does not trust this issuer. Name it at the top level too, as "issuer".',
    );
  else if (issuer === undefined && issuers.length > 1 && takesOwnCredentials(server))
    diagnostics.error(
      entry,
      `The server ${quote(name)} takes each caller's own credentials, and two issuers may use the same subject. Give the server an "issuer".`,
    );
  return issuer ?? (takesOwnCredentials(server) ? issuers[0]?.url : undefined);
}
