import { usesEmbeddedIssuer } from "../auth/issuers/token-verifier.js";
import { type IssuedToken, keyIdsOf } from "../auth/tokens/access-records.js";
import { PublicAddress } from "../config/public-address.js";
import type { Settings } from "../config/settings.js";
import { endpointPath } from "../http/endpoints.js";
import { messageOf, quote, SetupError } from "../protocol/errors.js";
import type { Log } from "../protocol/log.js";
import { loadSecrets, type Secrets } from "../secrets/secret.js";
import type { ActionContext, ActionTable } from "./actions.js";
import { mintOwnerToken } from "./admin-token.js";

export const TOKEN_HOURS = 12;
export const TOKEN_MS = TOKEN_HOURS * 3_600_000;

type Giver = ActionContext & { readonly actions: ActionTable; readonly log: Log };

export interface TokenRequest {
  /** Who the token is for. Policy, quotas and the audit log go by it. */
  readonly subject: string;
  readonly scopes?: readonly string[] | undefined;
  /** Limits it to the tools that declare `readOnlyHint`. */
  readonly readOnly?: boolean | undefined;
  /** Twelve hours by default. */
  readonly ttlMs?: number | undefined;
  /** Makes it for this server's own route, and not for `/mcp`. */
  readonly server?: string | undefined;
}

/** The person at the terminal. `os.userInfo()` would throw in a container whose user has no name. */
export function localUser(): string {
  const { USER, LOGNAME, USERNAME } = process.env;
  return USER || LOGNAME || USERNAME || "operator";
}

/** An endpoint's URL, which is also the audience of its tokens. */
export function endpointUrl(settings: Settings, server: string | undefined): string {
  if (settings.port === 0 && !settings.publicUrl)
    throw new SetupError("port 0 says nothing of the audience. Give --port or --public-url.");
  if (server === "") throw new SetupError("the server's name is empty. Name one, or leave it out for /mcp.");
  const names = settings.servers.map(({ name }) => name);
  if (server !== undefined && settings.mergesServers && !names.includes(server)) {
    throw new SetupError(
      `the configuration has no server ${quote(server)}. It has ${names.map(quote).join(", ") || "none"}.`,
    );
  }
  return new PublicAddress(settings).url + endpointPath(server);
}

/** Makes a token of the embedded issuer. `port` and `publicUrl` must be those of the running gateway. */
export async function issueToken(settings: Settings, request: TokenRequest): Promise<string> {
  const { subject, scopes = [], ttlMs = TOKEN_MS, server, readOnly } = request;
  if (!usesEmbeddedIssuer(settings))
    throw new SetupError("with an issuer set, the gateway takes no embedded token. Get one from that issuer.");
  requireSubject(subject);
  if (!Array.isArray(scopes) || !scopes.every((scope) => typeof scope === "string" && /^\S+$/.test(scope)))
    throw new SetupError('scopes must be a list of words, such as ["read", "write"].');
  if (!Number.isFinite(ttlMs) || ttlMs < 1000) throw new SetupError("a token must last a second or more.");
  const audience = endpointUrl(settings, server);
  const { mintToken } = await import("../auth/issuers/embedded-issuer.js");
  return mintToken(loadSecrets(settings), { subject, scopes, ttlMs, audience, readOnly });
}

/** What the ledger keeps of a token that `issueToken` has just made. */
export function describeToken(token: string, client: string, secrets: Secrets): IssuedToken {
  const { jti, sub, aud, scope, iat_ms, exp } = JSON.parse(
    Buffer.from(token.split(".")[1] ?? "", "base64url").toString(),
  );
  const scopes = scope?.split(" ") ?? [];
  const value = { subject: sub, client, scopes, created: iat_ms, lastSeen: null, keyId: keyIdsOf(secrets)[0] };
  return { id: jti, value: { ...value, resource: aud }, expires: exp * 1000 };
}

/** Makes an owner's token, and what the ledger keeps of it. */
export function issueOwnerToken(
  secrets: Secrets,
  client: string,
  { subject = localUser(), ttlMs = TOKEN_MS }: { subject?: string | undefined; ttlMs?: number } = {},
): { token: string; issued: IssuedToken } {
  requireSubject(subject);
  const { token, id, issuedAt: created } = mintOwnerToken(secrets, subject, ttlMs);
  const value = { subject, client, scopes: [], created, lastSeen: null, keyId: keyIdsOf(secrets)[0] };
  return { token, issued: { id, value: { ...value, owner: true }, expires: created + ttlMs } };
}

/** Makes a token within the running gateway. `client` is what `gatehouse access` will call its holder. */
export async function giveToken(giver: Giver, client: string, request: TokenRequest): Promise<string> {
  const { address, secrets } = giver;
  const token = await issueToken({ ...giver.settings(), port: address.port, publicUrl: address.publicUrl }, request);
  await record(giver, describeToken(token, client, secrets));
  return token;
}

export async function giveOwnerToken(giver: Giver, client: string): Promise<string> {
  const { token, issued } = issueOwnerToken(giver.secrets, client);
  await record(giver, issued);
  return token;
}

async function record({ actions, log }: Giver, issued: IssuedToken): Promise<void> {
  await actions
    .run("recordToken", issued, { role: "owner", by: "gateway" })
    .catch((error: unknown) =>
      log.warn({ cause: messageOf(error) }, "a new token works, but `gatehouse access` will not list it"),
    );
}

function requireSubject(subject: unknown): void {
  if (typeof subject !== "string" || !subject.trim())
    throw new SetupError("the subject is empty. Name who the token is for.");
}
