import type { Secrets } from "../../secrets/secret.js";
import type { Entry, Ledger, RecordKind } from "../../storage/ledger/ledger.js";
import type { RevocationTarget } from "./revocation-file.js";

// What the ledger holds of who has access. Times are in milliseconds since the epoch.

/** What `gatehouse access` shows of a sign-in or a token. */
export interface AccessRecord {
  readonly subject: string;
  /** The client's name. */
  readonly client: string | null;
  readonly scopes: readonly string[];
  readonly created: number;
  readonly lastSeen: number | null;
  /** The URL that it is for. An owner's token has none, and neither has a token that an earlier release recorded. */
  readonly resource?: string | undefined;
  /** Set on an owner's token, which opens the status page and calls nothing. */
  readonly owner?: true | undefined;
  /** Set on a sign-in until its client has fetched a token. */
  readonly pending?: boolean | undefined;
  /** The first of `keyIdsOf` when its newest token was made. A rotation of the secret outdates it. */
  readonly keyId?: string | undefined;
}

export interface RevokedId {
  readonly at: number;
  /** Set by `gatehouse revoke`, which also ends the principal's own workers. */
  readonly byOwner?: { readonly subject?: string | undefined } | undefined;
}

/** By the id in the `sid` claim of its access tokens. A record lapses no sooner than they do. */
export const SIGN_INS: RecordKind<AccessRecord> = "sign-in";
/** What `gatehouse token` has made, by token id. */
export const TOKENS: RecordKind<AccessRecord> = "token";
/** By the id of a token or a sign-in. */
export const REVOKED_IDS: RecordKind<RevokedId> = "revoked-id";
/** When each subject was last revoked. */
export const REVOKED_SUBJECTS: RecordKind<number> = "revoked-subject";

/** A revocation outlasts its token by this much, since clocks differ and a refresh may be under way. */
const MARGIN_MS = 24 * 3_600_000;

/** Names the current secret and the previous one, and gives nothing of them away. */
export function keyIdsOf(secrets: Secrets): string[] {
  return secrets.keysFor("key-id").map((key) => key.toString("hex", 0, 6));
}

export interface IssuedToken extends Entry<AccessRecord> {
  readonly id: string;
}

export async function recordToken(ledger: Ledger, { id, ...entry }: IssuedToken): Promise<void> {
  await ledger.update(TOKENS, id, () => entry);
}

export async function findAccess(ledger: Ledger, id: string): Promise<Entry<AccessRecord> | undefined> {
  return (await ledger.get(SIGN_INS, id)) ?? ledger.get(TOKENS, id);
}

/** The subject whose workers a recorded sign-in or token can have started. */
export function callerOf(known: Entry<AccessRecord> | undefined): string | undefined {
  return known?.value.owner ? undefined : known?.value.subject;
}

/** Ends a sign-in or a token, on every replica that shares the ledger. */
export async function revokeId(ledger: Ledger, id: string, byOwner = false): Promise<void> {
  const known = await findAccess(ledger, id);
  const value = { at: Date.now(), byOwner: byOwner ? { subject: callerOf(known) } : undefined };
  const expires = known?.expires && known.expires + MARGIN_MS;
  await ledger.update(REVOKED_IDS, id, (earlier) => (earlier ? undefined : { value, expires }));
  for (const kind of [SIGN_INS, TOKENS]) await ledger.update(kind, id, () => null);
}

/** Puts a line of `revoked.jsonl` where other replicas see it. */
export async function shareRevocation(ledger: Ledger, target: RevocationTarget, at: number): Promise<void> {
  if ("id" in target) return revokeId(ledger, target.id, true);
  await ledger.update(REVOKED_SUBJECTS, target.subject, (last) =>
    last && last.value >= at ? undefined : { value: at },
  );
}
