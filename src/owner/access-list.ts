import { createHash } from "node:crypto";
import { EMBEDDED_ISSUER } from "../auth/issuers/embedded-issuer.js";
import { type AccessRecord, callerOf, findAccess, keyIdsOf, SIGN_INS, TOKENS } from "../auth/tokens/access-records.js";
import type { Authenticator, Sighting } from "../auth/tokens/authenticator.js";
import type { Revocable, Revocations } from "../auth/tokens/revocations.js";
import { canonicalAudience, type VerifiedToken } from "../auth/tokens/verified-token.js";
import { principalOf, subjectOf } from "../protocol/caller.js";
import { FileLedger } from "../storage/ledger/file-ledger.js";
import type { Entries, Ledger } from "../storage/ledger/ledger.js";
import type { ActionContext } from "./actions.js";
import type { AccessRow } from "./status-format.js";

/** How long an outside issuer's subject is listed after its last call. */
const LATELY_MS = 24 * 3_600_000;
/** How far a token's last use in the ledger may fall behind. */
const SAVED_LAG_MS = 10 * 60_000;

export interface AccessSources {
  readonly home: string;
  readonly ledger: Ledger;
  readonly revocations: Revocations;
  /** What only a running gateway knows. */
  readonly seen?: readonly Sighting[];
  readonly keyIds?: readonly string[];
  readonly serves?: (resource: string) => boolean;
}

/** What only a running gateway has. */
export interface Running {
  readonly authenticator: Authenticator | undefined;
}

/** Who has access. With no gateway running, that is all that the ledger holds, for any URL. */
export async function accessTo(context: ActionContext, running?: Running): Promise<AccessRow[]> {
  const { address, revocations, ledger } = context;
  const { home, audiences, servers } = context.settings();
  await revocations.refresh();
  if (!running) return listAccess({ home, ledger, revocations });
  const { authenticator } = running;
  const others = new Set([audiences, ...servers.map((server) => server.audiences)].flat().map(canonicalAudience));
  // A token for the name that a tunnel had before is refused, and so is one for another gateway of this home.
  const serves = (resource: string): boolean =>
    resource.startsWith(`${canonicalAudience(address.url)}/`) || others.has(resource);
  const seen = authenticator?.seen ?? [];
  const rows = await listAccess({ home, ledger, revocations, seen, keyIds: keyIdsOf(context.secrets), serves });
  return authenticator ? rows : rows.filter(({ kind }) => kind === "owner");
}

/** Every sign-in and recorded token that is still good, and the subjects of outside issuers seen lately. */
export async function listAccess({
  home,
  ledger,
  revocations,
  seen = [],
  keyIds,
  serves,
}: AccessSources): Promise<AccessRow[]> {
  const lastCalls = lastCallsOf(seen);
  const rowsOf = (kind: AccessRow["kind"], entries: Entries<AccessRecord>): AccessRow[] =>
    [...entries].flatMap(([id, { value, expires = 0 }]) => {
      const { subject, client, scopes, created, pending, keyId, resource, owner } = value;
      const outdated =
        (keyId !== undefined && keyIds?.includes(keyId) === false) ||
        (resource !== undefined && serves?.(canonicalAudience(resource)) === false);
      if (pending || outdated || revocations.why({ id, subject, issuedAt: created })) return [];
      const lastSeen = Math.max(value.lastSeen ?? created, lastCalls.get(id) ?? 0);
      return { id, kind: owner ? "owner" : kind, subject, client, scopes, ...isoTimes(created, lastSeen, expires) };
    });
  // A token that was made while no gateway ran is recorded in the home, wherever the gateway's ledger is.
  const atHome = ledger.shared ? await new FileLedger(home).list(TOKENS) : [];
  return [
    ...rowsOf("sign-in", await ledger.list(SIGN_INS)),
    ...rowsOf("token", new Map([...atHome, ...(await ledger.list(TOKENS))])),
    ...outsideRows(seen.filter(({ token }) => !revocations.refusalOf(token))),
  ].sort((a, b) => a.created.localeCompare(b.created));
}

/** Tells whether a principal holds something that `revoked` names. */
export async function holdersOf(
  revoked: readonly Revocable[],
  seen: readonly Sighting[],
  ledger: Ledger,
): Promise<(principal: string) => boolean> {
  const subjects = new Set<string | undefined>();
  const principals = new Set<string>();
  const ids = new Set<string | undefined>();
  for (const { id, subject } of revoked) {
    if (id === undefined) {
      subjects.add(subject);
      continue;
    }
    ids.add(id);
    const recorded = subject ?? callerOf(await findAccess(ledger, id).catch(() => undefined));
    if (recorded !== undefined) principals.add(principalOf(EMBEDDED_ISSUER, recorded));
  }
  for (const { token } of seen) {
    if (ids.has(token.tokenId) || ids.has(accessIdOf(token))) principals.add(token.caller.principal);
  }
  return (principal) => principals.has(principal) || subjects.has(subjectOf(principal));
}

/** Notes in the ledger which tokens are in use, for other replicas and for after a restart. */
export async function saveLastSeen(ledger: Ledger, seen: readonly Sighting[]): Promise<void> {
  const lastCalls = lastCallsOf(seen);
  for (const [id, { value }] of await ledger.list(TOKENS)) {
    const lastSeen = lastCalls.get(id) ?? 0;
    if (lastSeen < (value.lastSeen ?? 0) + SAVED_LAG_MS) continue;
    await ledger.update(TOKENS, id, (entry) => entry && { ...entry, value: { ...entry.value, lastSeen } });
  }
}

function lastCallsOf(seen: readonly Sighting[]): Map<string | undefined, number> {
  return new Map(seen.toSorted((a, b) => a.at - b.at).map(({ token, at }) => [accessIdOf(token), at]));
}

function outsideRows(seen: readonly Sighting[]): AccessRow[] {
  const since = Date.now() - LATELY_MS;
  const lately = seen.filter(({ token, at }) => token.caller.issuer !== EMBEDDED_ISSUER && at > since);
  const latest = new Map(lately.sort((a, b) => a.at - b.at).map((each) => [each.token.caller.principal, each]));
  return [...latest.values()].map(({ token: { caller, issuedAt, expiresAt }, at }) => ({
    id: `subject-${createHash("sha256").update(caller.principal).digest("hex").slice(0, 16)}`,
    kind: "subject",
    subject: caller.subject,
    client: [caller.claims.client_id, caller.claims.azp].find((name) => typeof name === "string") ?? null,
    scopes: caller.scopes,
    ...isoTimes(issuedAt ?? at, at, expiresAt),
  }));
}

function accessIdOf({ tokenId, caller: { issuer, claims } }: VerifiedToken): string | undefined {
  return issuer === EMBEDDED_ISSUER && typeof claims.sid === "string" ? claims.sid : tokenId;
}

function isoTimes(
  created: number,
  lastSeen: number,
  expires: number,
): Pick<AccessRow, "created" | "lastSeen" | "expires"> {
  // An issuer may name a time that no Date can hold.
  const iso = (time: number): string => new Date(Math.min(Math.max(time, 0), Date.UTC(9999, 0))).toISOString();
  return { created: iso(created), lastSeen: iso(lastSeen), expires: iso(expires) };
}
