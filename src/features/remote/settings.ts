import * as z from "zod";
import { trustedUrl } from "../../config/access-schema.js";
import { readWebUrl } from "../../config/addresses.js";
import { serverSchema } from "../../config/server-schema.js";
import { type Checked, group, setting, text, textAs, toggle, word } from "../../config/values.js";

export const HEADER_VALUE = /^[\t\x20-\x7e]*$/;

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
export const remoteKeys = {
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

/** A server's keys that are about its process. */
export const PROCESS_KEYS = {
  command: true,
  args: true,
  cwd: true,
  env: true,
  envFile: true,
  workers: true,
  sandbox: true,
  sandboxEnabled: true,
} as const;

export const remoteSchema = group({ ...serverSchema.omit(PROCESS_KEYS).shape, ...remoteKeys });
