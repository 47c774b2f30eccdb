import * as z from "zod";
import { trustedUrl } from "../../config/access-schema.js";
import { isLoopback, readWebUrl } from "../../config/addresses.js";
import type { EntryReading, FeatureSettings } from "../../config/feature-settings.js";
import { check, readFields } from "../../config/fields.js";
import { issuerFor } from "../../config/servers.js";
import type { EnvPart, ServerSettings, Settings } from "../../config/settings.js";
import { type Checked, count, group, setting, text, textAs, toggle, word } from "../../config/values.js";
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
  audience: setting(text.optional(), "The server, as the issuer knows it."),
  scope: setting(text.optional(), "The scopes to ask for, with spaces between them."),
});

export type TokenExchangeSettings = Checked<typeof tokenExchangeSchema.shape>;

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
  limits: { sessionsPerServer: setting(count(1).prefault(1024), "Principals' sessions with one remote server.") },
};

export interface RemoteSettings {
  readonly url: string;
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, readonly EnvPart[]>>;
  readonly tokenExchange: TokenExchangeSettings | undefined;
}

declare module "../../config/settings.js" {
  interface Declared {
    remote: typeof declared & { remoteKeys: typeof remoteKeys };
  }
  interface ServerSettings {
    /** Present for a server at a URL, whose `command` is empty. */
    readonly remote?: RemoteSettings;
  }
}

export const settings: FeatureSettings = {
  ...declared,
  remote: {
    keys: remoteKeys,
    whySkipped: ({ remoteServers }) =>
      remoteServers
        ? undefined
        : "this is a remote server, which clients can reach directly. To serve it to every caller, add --remote-servers.",
    read: readRemote,
  },
};

/** A value with an error is missing here, and then the settings are never returned. */
function readRemote(server: ServerSettings, gateway: Settings, reading: EntryReading): Partial<ServerSettings> {
  const { given, entry, diagnostics } = reading;
  const { headers: _readApart, ...scalars } = remoteKeys;
  const { url, allowHttp, tokenExchange } = readFields(scalars, given, reading);
  const headers = readHeaders(reading);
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
  const perCaller =
    tokenExchange !== undefined ||
    Object.values(headers)
      .flat()
      .some((part) => typeof part !== "string");
  return {
    remote: { url: url as string, headers, tokenExchange },
    issuer: issuerFor(server, perCaller, gateway, reading),
  };
}

function readHeaders({ given, diagnostics, substitution }: EntryReading): RemoteSettings["headers"] {
  const all = given.get("headers");
  if (!all || !check(remoteKeys.headers, all, diagnostics)) return {};
  const headers = new Map<string, readonly EnvPart[]>();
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
    else if (parts?.some((part) => typeof part === "string" && !HEADER_VALUE.test(part)))
      diagnostics.error(value, "A header's value must be one line of ASCII. Check the variable or file that fills it.");
    else if (parts) headers.set(name, parts);
  }
  return Object.fromEntries(headers);
}
