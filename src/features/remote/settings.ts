import * as z from "zod";
import { trustedUrl } from "../../config/access-schema.js";
import { isLoopback, readIssuerUrl, readWebUrl } from "../../config/addresses.js";
import type { EntryReading, FeatureSettings } from "../../config/feature-settings.js";
import { check, readFields } from "../../config/fields.js";
import { issuerFor } from "../../config/servers.js";
import type { EnvPart, ServerSettings, Settings } from "../../config/settings.js";
import {
  type Checked,
  choice,
  count,
  group,
  matching,
  oneOrMore,
  setting,
  text,
  textAs,
  toggle,
  word,
} from "../../config/values.js";
import { HEADER_TOKEN } from "../../protocol/mirrored-params.js";

export const HEADER_VALUE = /^[\t\x20-\x7e]*$/;
/** How a shell refers to a variable. */
const BARE_VARIABLE = /(^| )\$[A-Z_][A-Z\d_]*$/;
/** These describe the message or the connection, so the gateway writes them itself. */
const OWN_HEADER =
  /^(mcp-(protocol-version|session-id|method|name|param-.*)|last-event-id|accept(-encoding)?|content-.*|connection|keep-alive|transfer-encoding|upgrade|expect|te|proxy-authorization)$/;

const tokenExchangeSchema = group({
  endpoint: setting(
    trustedUrl,
    "The token endpoint of the callers' issuer. Their tokens are sent there and nowhere else.",
  ),
  clientId: setting(text, "The gateway's client id at the issuer."),
  clientSecret: setting(text, "Its secret. Take it from a variable or a file."),
  grant: setting(
    choice("token-exchange", "on-behalf-of").prefault("token-exchange"),
    "token-exchange (RFC 8693), or on-behalf-of for Microsoft Entra.",
  ),
  audience: setting(text.optional(), "The server, as the issuer knows it."),
  resource: setting(text.optional(), "The server's URI, for an issuer that wants that (RFC 8707)."),
  scope: setting(text.optional(), "The scopes to ask for, with spaces between them."),
});

export type TokenExchangeSettings = Checked<typeof tokenExchangeSchema.shape>;

const SCOPES_ERROR = 'Write a list of scopes, such as ["read", "write"].';

const oauthSchema = group({
  clientId: setting(text.optional(), "A client that you registered at the issuer, or its metadata document's URL.", {
    otherwise: "the gateway registers one",
  }),
  clientSecret: setting(text.optional(), "Its secret. Take it from a variable or a file."),
  scopes: setting(
    oneOrMore(matching(/^[ !#-[\]-~]*$/, SCOPES_ERROR))
      .transform((lists) => lists.flatMap((list) => list.split(" ")).filter(Boolean))
      .optional(),
    "The scopes to ask for.",
    { otherwise: "those that the server names" },
  ),
  callbackPort: setting(count(1, 65_535).optional(), "The port of the redirect URI, http://localhost:PORT/callback.", {
    otherwise: "one that follows from the home",
  }),
  issuer: setting(
    textAs(readIssuerUrl, "Write the issuer's https:// URL.").optional(),
    "The only issuer to sign in at. It may be at a private address.",
    { otherwise: "the first that the server names" },
  ),
});

/** The keys that only a remote server has. */
const remoteKeys = {
  url: setting(
    textAs(readWebUrl, "Write an https:// URL with no user, password or fragment. Credentials go in headers."),
    "Its Streamable HTTP endpoint. serverUrl and httpUrl mean the same.",
  ),
  type: setting(text.optional(), "Accepted because other programs write it. sse and ws are skipped.", {
    otherwise: "http",
  }),
  headers: setting(
    z.record(z.string(), word, { error: 'Write an object such as { "Authorization": "Bearer …" }.' }).nullish(),
    "What it is sent with each request. No header of the caller's is.",
  ),
  allowHttp: setting(toggle.prefault(false), "Allow plain HTTP beyond loopback."),
  served: setting(
    toggle.prefault(false),
    "Serve it without remoteServers, unless the gateway has an issuer. gatehouse add writes this.",
  ),
  oauth: setting(oauthSchema.optional(), "How gatehouse login signs in to it."),
  tokenExchange: setting(tokenExchangeSchema.optional(), "Exchange each caller's token for one that is meant for it."),
};

const declared = {
  keys: {
    remoteServers: setting(
      toggle.prefault(false),
      "Serve the file's entries that have a URL too, with the credentials that they hold.",
      { flag: true },
    ),
  },
};

export interface RemoteSettings {
  readonly url: string;
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, readonly EnvPart[]>>;
  readonly tokenExchange: TokenExchangeSettings | undefined;
  readonly oauth: Checked<typeof oauthSchema.shape> | undefined;
}

/** The entry's headers, unless they take something from each caller. */
export function fixedHeaders({ headers }: Pick<RemoteSettings, "headers">): Record<string, string> | undefined {
  const all = Object.entries(headers);
  const fixed = all.every(([, parts]) => parts.every((part) => typeof part === "string"));
  return fixed ? Object.fromEntries(all.map(([name, parts]) => [name, parts.join("")])) : undefined;
}

/** Whether the server is sent the owner's token once the owner has signed in. */
export function signsIn(remote: RemoteSettings): boolean {
  return !remote.tokenExchange && !Object.hasOwn(remote.headers, "authorization") && fixedHeaders(remote) !== undefined;
}

declare module "../../config/settings.js" {
  interface Declared {
    remote: typeof declared & { remoteKeys: typeof remoteKeys };
  }
  interface ServerSettings {
    /** All that decides how a server at a URL is reached. */
    readonly remote?: RemoteSettings;
  }
}

export const settings: FeatureSettings = {
  ...declared,
  remote: {
    keys: remoteKeys,
    whySkipped,
    read: readRemote,
  },
};

function whySkipped({ remoteServers, issuers }: Settings, reading: EntryReading): string | undefined {
  if (remoteServers) return undefined;
  if (!readFields({ served: remoteKeys.served }, reading.given, reading).served)
    return "this is a remote server, which clients can reach directly. To serve it to every caller, add --remote-servers.";
  return issuers.length > 0
    ? "the issuer's users would all get its credentials. To serve it to them, add --remote-servers."
    : undefined;
}

/** A value with an error is missing here, and then the settings are never returned. */
function readRemote(server: ServerSettings, gateway: Settings, reading: EntryReading): Partial<ServerSettings> {
  const { given, entry, diagnostics } = reading;
  const { headers: _headers, oauth: _oauth, ...scalars } = remoteKeys;
  const { url, allowHttp, tokenExchange } = readFields(scalars, given, reading);
  const written = readHeaders(reading);
  const headers = Object.fromEntries(Object.entries(written).map(([name, parts]) => [name.toLowerCase(), parts]));
  if (!given.has("url")) diagnostics.error(entry, 'This server has no "url". Name its endpoint.');
  if (url?.startsWith("http:") && !allowHttp && !isLoopback(new URL(url).hostname))
    diagnostics.error(
      given.get("url"),
      'Plain HTTP shows credentials and calls to the network. Write an https:// URL, or add "allowHttp": true.',
    );
  if (tokenExchange && Object.hasOwn(headers, "authorization"))
    diagnostics.error(
      given.get("tokenExchange"),
      "The exchanged token goes in the Authorization header. Remove that from the headers.",
    );
  if (tokenExchange && gateway.issuers.length === 0)
    diagnostics.error(
      given.get("tokenExchange"),
      "Only an issuer's tokens can be exchanged, and never the gateway's own. Add --issuer, or give the server headers.",
    );
  const perCaller = tokenExchange !== undefined || !fixedHeaders({ headers });
  return {
    url,
    headers: written,
    remote: { url: url as string, headers, tokenExchange, oauth: readOauth(reading) },
    issuer: issuerFor(server, perCaller, gateway, reading),
  };
}

/** Clients write this too, with members of their own. */
function readOauth(reading: EntryReading): RemoteSettings["oauth"] {
  const given = reading.given.get("oauth");
  if (!given) return undefined;
  for (const [key, member] of given.members())
    if (!Object.hasOwn(oauthSchema.shape, key))
      reading.diagnostics.notice(
        member,
        `Skipped: of oauth, Gatehouse reads ${Object.keys(oauthSchema.shape).join(", ")}.`,
      );
  const oauth = readFields(oauthSchema.shape, given.members(), reading);
  if (oauth.clientSecret !== undefined && !given.members().has("clientId"))
    reading.diagnostics.error(given, 'A clientSecret needs its "clientId".');
  return oauth;
}

/** By name, as the entry spells it. */
function readHeaders({ given, diagnostics, substitution }: EntryReading): Record<string, readonly EnvPart[]> {
  const all = given.get("headers");
  if (!all || !check(remoteKeys.headers, all, diagnostics)) return {};
  const headers = new Map<string, [written: string, parts: readonly EnvPart[]]>();
  for (const [written, value] of all.members()) {
    const name = written.toLowerCase();
    if (OWN_HEADER.test(name)) {
      diagnostics.notice(value, "Skipped: the gateway writes this header itself.");
      continue;
    }
    if (BARE_VARIABLE.test(String(value.value)))
      diagnostics.notice(value, `This is sent as it stands. To read a variable, write \${NAME}.`);
    const parts = substitution.parts(value);
    if (!HEADER_TOKEN.test(name))
      diagnostics.error(all, "A header's name holds a space, a colon or the like. Correct it.");
    else if (headers.has(name)) diagnostics.error(value, "This header is given twice. Remove one.");
    else if (parts?.some((part) => typeof part === "string" && !HEADER_VALUE.test(part))) {
      const problem = `The header ${written} must be one line of ASCII.`;
      if (!String(value.value).includes("${")) diagnostics.error(value, problem);
      else substitution.lack(value, `${problem} Check the variable or file that fills it.`);
    } else if (parts) headers.set(name, [written, parts]);
  }
  return Object.fromEntries(headers.values());
}
