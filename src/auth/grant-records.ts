import { sha256 } from "../platform/sha256.js";
import type { Grant } from "../protocol/caller.js";
import type { Secrets } from "../secrets/secret.js";
import { lastingKind } from "../storage/ledger/ledger.js";

// What the ledger holds of who has access. Times are in milliseconds since the epoch.

/** A row of `gatehouse access`. */
export interface GrantRecord {
  /** "token", "owner", or a feature's own, such as "sign-in". */
  readonly kind: string;
  readonly subject: string;
  /** The client's name. */
  readonly client: string | null;
  readonly scopes: readonly string[];
  readonly readOnly?: boolean | undefined;
  /** The only servers that it may use. */
  readonly only?: readonly string[] | undefined;
  /** The URL that it is for, or null if it is for no MCP endpoint. */
  readonly resource: string | null;
  /** Where its client went back to after signing in. */
  readonly host?: string | undefined;
  readonly created: number;
  readonly lastSeen: number | null;
  /** The first of `keyIdsOf` when its newest token was made. A rotation of the secret outdates it. */
  readonly keyId?: string | undefined;
  /** Those of its bearer tokens. */
  readonly hashes?: readonly (readonly [hash: string, expires: number])[];
  /** Its credentials from release 0.2, which recorded no hashes. Each is bound to its hash when it is first used. */
  readonly unbound?: readonly ("bearer" | "refresh")[] | undefined;
}

/** By the `jti` of a token, or the `sid` of a sign-in's tokens. A record lapses no sooner than its tokens do. */
export const GRANTS = lastingKind<GrantRecord>("grant");
/** By the id of a grant or a token. The subject is that of a grant that can have started workers. */
export const REVOKED_IDS = lastingKind<{ readonly subject?: string | undefined }>("revoked-id");
/** Each revocation has a key of its own, so that none can replace a later one. */
export const REVOKED_SUBJECTS = lastingKind<{ readonly subject: string; readonly at: number }>("revoked-subject");
/** The subjects of tokens that came before their own issue time, by hash, until that time. */
export const EARLY_TOKENS = lastingKind<string>("early-token");

/** What the ledger holds in place of a credential. */
export function hashOf(credential: string): string {
  return sha256(credential).slice(0, 22);
}

/** Names the current secret and the previous one, and gives nothing of them away. */
export function keyIdsOf(secrets: Secrets): string[] {
  return secrets.keysFor("key-id").map((key) => key.toString("hex", 0, 6));
}

export function grantOf(id: string, { subject, client, created }: GrantRecord): Grant {
  return { id, subject, client, issuedAt: created, recorded: true };
}
