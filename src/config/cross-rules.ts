import { shellCommand } from "../platform/shell.js";
import { quote } from "../protocol/errors.js";
import { isLoopback, sameIssuer } from "./addresses.js";
import type { Diagnostics } from "./diagnostics.js";
import type { Layer } from "./layers.js";
import type { Settings } from "./settings.js";

const SECRET_BYTES = 32;

/**
 * Rules that span several settings. They ask `given` whether a setting is there, so that one with an error of its own
 * is not reported as missing too.
 */
export function checkCrossRules(settings: Settings, given: Layer, diagnostics: Diagnostics): void {
  const exposed = !isLoopback(settings.host);
  if (exposed && settings.auth && !given.has("publicUrl") && !settings.tunnelled) {
    diagnostics.error(
      given.get("host"),
      "Beyond loopback the gateway must know the URL that clients use. Add --public-url, such as https://gw.example.com.",
    );
  }
  if (settings.publicUrl?.endsWith("/mcp")) {
    diagnostics.notice(
      given.get("publicUrl"),
      `The endpoint will be ${settings.publicUrl}/mcp. If that is one /mcp too many, give the base URL alone.`,
    );
  }

  if (!settings.auth) {
    const refuse = (message: string): void => diagnostics.error(given.get("noAuth"), message);
    if (exposed) refuse("Tokens can be turned off on loopback only. Remove --no-auth, or listen on 127.0.0.1.");
    if (given.has("publicUrl")) refuse("A gateway with a public URL needs tokens. Remove --no-auth or --public-url.");
    if (settings.tunnelled) refuse("A tunnel opens the gateway to everybody, so it needs tokens. Remove --no-auth.");
    if (settings.issuers.length > 0)
      refuse("With no tokens there is no use for an issuer. Remove --no-auth or --issuer.");
  }
  for (const [index, { url }] of settings.issuers.entries()) {
    if (settings.issuers.findIndex((other) => sameIssuer(other.url, url)) === index) continue;
    diagnostics.error(given.get("issuer"), `${url} is listed twice. Remove one.`);
  }

  for (const [name, secret] of Object.entries({
    GATEHOUSE_SECRET: settings.secret,
    GATEHOUSE_PREVIOUS_SECRET: settings.previousSecret,
  })) {
    if (secret === undefined || Buffer.byteLength(secret) >= SECRET_BYTES) continue;
    diagnostics.error(
      name,
      `A secret needs ${SECRET_BYTES} bytes or more. Make one with: node -p "require('crypto').randomBytes(32).toString('base64')"`,
    );
  }
  if (given.has("advertiseUrl") && settings.secret === undefined) {
    diagnostics.error(
      given.get("advertiseUrl"),
      "Replicas must share a secret. Set GATEHOUSE_SECRET to the same value on each.",
    );
  }

  if (given.has("tlsCert") !== given.has("tlsKey")) {
    diagnostics.error(
      given.get("tlsCert") ?? given.get("tlsKey"),
      "TLS needs a certificate and its key. Give both --tls-cert and --tls-key.",
    );
  }
  if (settings.port && settings.adminPort === settings.port && settings.adminHost === settings.host) {
    diagnostics.error(given.get("adminPort"), "The gateway itself listens on this port. Choose another.");
  }
}

/** Replicas never route by caller, so each has its own copy of a server, and the operator must say that this is right. */
export function checkReplicas(
  { advertiseUrl, redisUrl, configFile, mergesServers, servers }: Settings,
  diagnostics: Diagnostics,
): void {
  if (advertiseUrl === undefined && redisUrl === undefined) return;
  // A server at a URL has no command, and all replicas reach the same one.
  const unnamed = servers.filter(({ isolation, command, lacks }) => isolation === undefined && (command || lacks));
  const [first] = unnamed;
  if (!first) return;
  const which = mergesServers
    ? `no isolation is named for ${unnamed.map(({ name }) => quote(name)).join(", ")}`
    : "no isolation is named";
  // A file's arguments may hold secrets that were filled in.
  const target =
    mergesServers && configFile ? ["--config", configFile] : mergesServers ? [] : ["--", first.command, ...first.args];
  diagnostics.error(
    undefined,
    `Each replica runs its own copy of a server, and any copy may get any call, but ${which}. If the server keeps no state, add --isolation shared. If it does, run it on one gateway. To find out: ${shellCommand(["gatehouse", "check", "--call", "TOOL", ...target])}`,
  );
}
