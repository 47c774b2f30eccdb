import { randomUUID } from "node:crypto";
import { hashOf, keyIdsOf } from "../auth/grant-records.js";
import type { NewGrant } from "../auth/grants.js";
import { usesEmbeddedIssuer } from "../auth/issuers/token-verifier.js";
import { PublicAddress } from "../config/public-address.js";
import type { Settings } from "../config/settings.js";
import { endpointPath } from "../http/endpoints.js";
import { messageOf, quote, SetupError } from "../protocol/errors.js";
import type { Log } from "../protocol/log.js";
import { loadSecrets, type Secrets } from "../secrets/secret.js";
import type { IssuedToken } from "./access-actions.js";
import type { ActionContext, ActionTable } from "./actions.js";
import { mintOwnerToken } from "./admin-token.js";

export const TOKEN_HOURS = 12;
const TOKEN_MS = TOKEN_HOURS * 3_600_000;

type Giver = ActionContext & { readonly actions: ActionTable; readonly log: Log };

export interface TokenRequest {
  /** Who the token is for. Policy, quotas and the audit log go by it. */
  readonly subject: string;
  readonly scopes?: readonly string[] | undefined;
  /** Limits it to the tools that declare `readOnlyHint`. */
  readonly readOnly?: boolean | undefined;
  /** Limits it to these servers' tools, prompts and resources. */
  readonly only?: readonly string[] | undefined;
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
  if (server !== undefined && settings.mergesServers) requireServers([server], namesOf(settings));
  return new PublicAddress(settings).url + endpointPath(server);
}

/** What `--only` was given, any number of times. */
export function serversOf(lists: readonly string[] | undefined): string[] | undefined {
  return lists && [...new Set(lists.flatMap((list) => list.split(",").map((name) => name.trim())).filter(Boolean))];
}

/** The names of a palette's servers. */
export function namesOf({ mergesServers, servers }: Settings): string[] {
  return mergesServers ? servers.map(({ name }) => name) : [];
}

/** Refuses an `only` that names no server, one that is not there, or none that the grant's endpoint serves. */
export function requireOnly({ only, server }: Pick<TokenRequest, "only" | "server">, names: readonly string[]): void {
  if (only === undefined) return;
  if (!Array.isArray(only) || only.length === 0) throw new SetupError("--only names no server. Name one or more.");
  if (names.length === 0)
    throw new SetupError(
      "--only needs a configuration file that names its servers. Start that gateway, or give --config.",
    );
  requireServers(only, names);
  if (server !== undefined && !only.includes(server))
    throw new SetupError(`--only leaves out ${quote(server)}, which --server names, so nothing could be used.`);
}

function requireServers(wanted: readonly string[], names: readonly string[]): void {
  const unknown = wanted.find((name) => !names.includes(name));
  if (unknown === undefined) return;
  const known = names.map(quote).join(", ") || "none";
  throw new SetupError(`the configuration has no server ${quote(String(unknown))}. It has ${known}.`);
}

export interface NewToken {
  readonly token: string;
  readonly issued: IssuedToken;
}

/**
 * Makes a token of the embedded issuer. `port` and `publicUrl` must be those of the running gateway. `client` is what
 * `gatehouse access` will call its holder.
 */
export async function issueToken(
  settings: Settings,
  client: string,
  request: TokenRequest,
  servers: readonly string[] = namesOf(settings),
): Promise<NewToken> {
  const { subject, scopes = [], ttlMs = TOKEN_MS, server, readOnly, only } = request;
  if (!usesEmbeddedIssuer(settings))
    throw new SetupError("with an issuer set, the gateway takes no embedded token. Get one from that issuer.");
  requireSubject(subject);
  if (!Array.isArray(scopes) || !scopes.every((scope) => typeof scope === "string" && /^\S+$/.test(scope)))
    throw new SetupError('scopes must be a list of words, such as ["read", "write"].');
  if (!Number.isFinite(ttlMs) || ttlMs < 1000) throw new SetupError("a token must last a second or more.");
  requireOnly(request, servers);
  const [resource, secrets, id] = [endpointUrl(settings, server), loadSecrets(settings), randomUUID()];
  const { mintToken } = await import("../auth/issuers/embedded-issuer.js");
  const token = await mintToken(secrets, { id, subject, scopes, ttlMs, audience: resource, readOnly, only });
  return described(secrets, id, token, ttlMs, { kind: "token", subject, client, scopes, readOnly, only, resource });
}

export interface OwnerTokenRequest {
  readonly subject?: string | undefined;
  readonly ttlMs?: number;
  /** It can only look, and sees no arguments and no stderr. */
  readonly readOnly?: boolean | undefined;
}

export function issueOwnerToken(secrets: Secrets, client: string, request: OwnerTokenRequest = {}): NewToken {
  const { subject = localUser(), ttlMs = TOKEN_MS, readOnly } = request;
  requireSubject(subject);
  const { token, id } = mintOwnerToken(secrets, subject, ttlMs, readOnly);
  return described(secrets, id, token, ttlMs, { kind: "owner", subject, client, scopes: [], readOnly });
}

function described(secrets: Secrets, id: string, token: string, ttlMs: number, terms: NewGrant): NewToken {
  const expires = Date.now() + ttlMs;
  const [keyId] = keyIdsOf(secrets);
  return { token, issued: { id, terms: { ...terms, keyId, hashes: [[hashOf(token), expires]] }, expires } };
}

/** Makes a token within the running gateway. */
export async function giveToken(giver: Giver, client: string, request: TokenRequest): Promise<string> {
  const { port, publicUrl } = giver.address;
  return record(giver, await issueToken({ ...giver.settings(), port, publicUrl }, client, request));
}

export function giveOwnerToken(giver: Giver, client: string): Promise<string> {
  return record(giver, issueOwnerToken(giver.secrets, client));
}

/** It works at once, since the check of a token waits for the writes that have begun. */
export function giveLookOnlyToken(giver: Giver, client: string): string {
  const made = issueOwnerToken(giver.secrets, client, { readOnly: true });
  void record(giver, made);
  return made.token;
}

async function record({ actions, log }: Giver, { token, issued }: NewToken): Promise<string> {
  await actions
    .run("recordToken", issued, { role: "owner", by: "gateway" })
    .catch((error: unknown) =>
      log.warn({ cause: messageOf(error) }, "a new token works, but is not in the ledger yet"),
    );
  return token;
}

function requireSubject(subject: unknown): void {
  if (typeof subject !== "string" || !subject.trim())
    throw new SetupError("the subject is empty. Name who the token is for.");
}
