import type { RevokedSettings } from "../config/settings.js";
import type { Grant } from "../protocol/caller.js";
import { GatewayError } from "../protocol/errors.js";
import type { Draft, Entries, Entry, Ledger, RecordKind, WriteOptions } from "../storage/ledger/ledger.js";
import type { Storage } from "../storage/storage.js";
import {
  EARLY_TOKENS,
  GRANTS,
  type GrantRecord,
  grantOf,
  hashOf,
  REVOKED_IDS,
  REVOKED_SUBJECTS,
} from "./grant-records.js";

const INSIST = { insist: true };

export type RevocationTarget = { readonly id: string } | { readonly subject: string };

export type NewGrant = Omit<GrantRecord, "resource" | "created" | "lastSeen"> & Partial<Pick<GrantRecord, "resource">>;

/** Gets the subject whose workers may have to end, if that is known. */
type EndListener = (subject: string | undefined) => void;

/** Who has access, and whose has ended. A call consults it with no I/O. */
export class Grants {
  /** Set by whoever checks tokens: the grants that this process had met by a time. */
  seenBy: (time: number) => readonly Grant[] = () => [];
  readonly #ledger: Ledger;
  /** The home's ledger, beside one in Redis. It keeps this machine's revocations while Redis is away or empty. */
  readonly #home: Ledger | undefined;
  readonly #ledgers: readonly Ledger[];
  readonly #revokedAt = new Map<string, number>();
  readonly #listeners = new Set<EndListener>();
  #configured = { ids: new Set<string>(), subjects: new Set<string>() };
  #sharing = false;

  constructor({ ledger, homeLedger }: Pick<Storage, "ledger" | "homeLedger">, revoked: RevokedSettings) {
    this.#ledger = ledger;
    this.#home = homeLedger;
    this.#ledgers = homeLedger ? [ledger, homeLedger] : [ledger];
    this.configure(revoked);
    for (const each of this.#ledgers) {
      each.watch(REVOKED_IDS, (_id, entry) => entry && this.#announce(entry.value.subject));
      each.watch(REVOKED_SUBJECTS, (_key, entry) => entry && this.#learn(entry.value.subject, entry.value.at));
    }
    homeLedger?.watch(REVOKED_IDS, () => this.#share());
    homeLedger?.watch(REVOKED_SUBJECTS, () => this.#share());
    ledger.onState(() => this.#share());
  }

  /** Why every token is refused, if it is. While Redis is only away, what this replica has read of it stands. */
  get problem(): string | undefined {
    for (const { ready, problem } of this.#ledgers)
      if (!ready || problem?.damaged) return problem?.message ?? "The ledger has not been read yet.";
    return undefined;
  }

  /** Whether the home keeps the revocations that Redis cannot take. */
  get keptAtHome(): boolean {
    return this.#home !== undefined && !this.#home.problem;
  }

  configure({ tokens, subjects }: RevokedSettings): void {
    const earlier = this.#configured;
    this.#configured = { ids: new Set(tokens), subjects: new Set(subjects) };
    for (const id of tokens) if (!earlier.ids.has(id)) this.#announce(callerOf(this.peek(id)));
    for (const subject of subjects) if (!earlier.subjects.has(subject)) this.#announce(subject);
  }

  /** Calls `listener` when a grant may have been revoked, here or elsewhere. The result stops it. */
  onEnded(listener: EndListener): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  hasEnded(grant: Grant | undefined): boolean {
    return grant !== undefined && (this.whyRevoked(grant) !== undefined || Date.now() >= (grant.expires ?? Infinity));
  }

  whyRevoked({ id, subject, issuedAt = 0, recorded, tokenId, tokenHash }: Grant): string | undefined {
    if (this.#isRevoked(id) || this.#isRevoked(tokenId) || this.#isRevoked(tokenHash))
      return "The token has been revoked.";
    if (this.#configured.subjects.has(subject))
      return "The gateway's configuration revokes every token of this subject.";
    if (issuedAt <= (this.#revokedAt.get(subject) ?? -1)) return "This subject's earlier tokens have been revoked.";
    return recorded && !this.peek(id) ? "The token's sign-in has ended." : undefined;
  }

  refusalOf(grant: Grant): GatewayError | undefined {
    if (this.problem !== undefined) return unreadable();
    const why = this.whyRevoked(grant);
    return why === undefined ? undefined : new GatewayError("token_revoked", why);
  }

  /** When the subject was last revoked, or 0. It grows with each revocation, whatever the clock does. */
  revokedAt(subject: string): number {
    return this.#revokedAt.get(subject) ?? 0;
  }

  /** The time of issue for something new. It follows the subject's last revocation even if the clock was set back. */
  now(subject: string): number {
    return Math.max(Date.now(), this.revokedAt(subject) + 1);
  }

  peek(id: string): Entry<GrantRecord> | undefined {
    return this.#ledger.peek(GRANTS, id) ?? this.#home?.peek(GRANTS, id);
  }

  peekAll(): Entries<GrantRecord> {
    return new Map([...(this.#home?.peekAll(GRANTS) ?? []), ...this.#ledger.peekAll(GRANTS)]);
  }

  /** Brings what this process knows up to date, or rejects with a LedgerError. */
  async refresh(): Promise<void> {
    await Promise.all([this.#ledger.refresh(), this.#home?.refresh()]);
  }

  /** Adds a row to `gatehouse access`, which `gatehouse revoke` ends. */
  async record(id: string, terms: NewGrant, expires?: number, options?: WriteOptions): Promise<Grant> {
    const value = (): GrantRecord => ({ resource: null, ...terms, created: this.now(terms.subject), lastSeen: null });
    await this.#ledger.update(GRANTS, id, (earlier) => (earlier ? undefined : { value: value(), expires }), options);
    return grantOf(id, this.peek(id)?.value ?? value());
  }

  /** Changes a record, if it is there and `edit` gives another. */
  async amend(id: string, edit: (record: GrantRecord) => GrantRecord | false, options?: WriteOptions): Promise<void> {
    const ledger = this.#ledgers.find((each) => each.peek(GRANTS, id));
    const change = (entry: Entry<GrantRecord> | undefined): Entry<GrantRecord> | undefined => {
      const value = entry && edit(entry.value);
      return value ? { ...entry, value } : undefined;
    };
    await ledger?.update(GRANTS, id, change, options);
  }

  /**
   * Gives the record that holds this bearer token's hash, if there is one. A record from release 0.2 takes the first
   * token that `fits` it, and learns from that whether it is `readOnly`. This rejects with a GatewayError if the ledger
   * cannot tell.
   */
  async holderOf(
    id: string,
    token: string,
    fits: (record: GrantRecord) => boolean,
    readOnly = false,
  ): Promise<GrantRecord | undefined> {
    const hash = hashOf(token);
    const holder = (): GrantRecord | undefined => {
      const record = this.peek(id)?.value;
      return record?.hashes?.some(([held]) => held === hash) ? record : undefined;
    };
    const bind = (record: GrantRecord): GrantRecord | false => {
      if (!record.unbound?.includes("bearer") || !fits(record)) return false;
      const unbound = record.unbound.filter((each) => each !== "bearer");
      return {
        ...record,
        readOnly: record.readOnly || readOnly,
        unbound,
        hashes: [[hash, this.peek(id)?.expires ?? 0]],
      };
    };
    try {
      // Another process may have recorded it a moment ago.
      if (!holder() && !this.#isRevoked(id)) await this.refresh();
      if (!holder()) await this.amend(id, bind, INSIST);
    } catch {
      if (!holder()) throw unreadable();
    }
    return holder();
  }

  /** Remembers a token whose issue time is still to come, since a revocation of its subject goes by that time. */
  noteEarly({ subject, issuedAt = 0, tokenHash }: Grant): void {
    if (issuedAt <= Date.now() || tokenHash === undefined || this.#ledger.peek(EARLY_TOKENS, tokenHash)) return;
    const note = (draft: Draft): void => draft.set(EARLY_TOKENS, tokenHash, { value: subject, expires: issuedAt });
    this.#ledger.change(EARLY_TOKENS.name, note, INSIST).catch(() => {});
  }

  /**
   * Ends a grant or a token, or all that a subject has so far. If this rejects, the ledger has not stored that yet, but
   * it holds in this process all the same.
   */
  async revoke(target: RevocationTarget): Promise<void> {
    let at: number | undefined;
    const end = (draft: Draft): void => {
      if ("id" in target) this.#endId(draft, target.id);
      else {
        at ??= this.now(target.subject);
        this.#endSubject(draft, target.subject, at);
      }
    };
    try {
      await this.#ledger.change(REVOKED_IDS.name, end, INSIST);
    } finally {
      // A replica's home may be read-only, and then Redis is enough.
      await this.#home?.change(REVOKED_IDS.name, end, INSIST).catch(() => {});
    }
  }

  /** What is known of the subject ends by its id too, since clocks may differ or have been set back. */
  #endSubject(draft: Draft, subject: string, at: number): void {
    draft.set(REVOKED_SUBJECTS, `${at} ${subject}`, { value: { subject, at } });
    const recorded = [...this.peekAll()].filter(([, { value }]) => value.subject === subject);
    const early = [...this.#ledger.peekAll(EARLY_TOKENS)].filter(([, { value }]) => value === subject);
    for (const [id] of [...recorded, ...early]) this.#endId(draft, id);
    for (const hash of this.#unreachedBy(subject, at)) this.#endId(draft, hash);
  }

  /** A revocation never lapses: a token may be good without its record, and another replica may prolong a sign-in. */
  #endId(draft: Draft, id: string): void {
    const earlier = draft.get(REVOKED_IDS, id) ?? this.#ledger.peek(REVOKED_IDS, id);
    draft.set(REVOKED_IDS, id, { value: earlier?.value ?? { subject: callerOf(this.peek(id)) } });
    draft.set(GRANTS, id, null);
  }

  /** The hashes of the tokens that came before a subject's revocation, but claim to have been issued after it. */
  #unreachedBy(subject: string, at: number): string[] {
    const seen = this.seenBy(at).filter((grant) => grant.subject === subject && (grant.issuedAt ?? 0) > at);
    return seen.flatMap(({ tokenHash }) => tokenHash ?? []);
  }

  #isRevoked(id: string | undefined): boolean {
    if (id === undefined) return false;
    return this.#configured.ids.has(id) || !!this.#ledger.peek(REVOKED_IDS, id) || !!this.#home?.peek(REVOKED_IDS, id);
  }

  #learn(subject: string, at: number): void {
    if (at <= this.revokedAt(subject)) return;
    this.#revokedAt.set(subject, at);
    // Whoever revoked the subject cannot know which tokens this replica has met.
    const hashes = this.#unreachedBy(subject, at).filter((hash) => !this.#isRevoked(hash));
    const end = (draft: Draft): void => {
      for (const hash of hashes) this.#endId(draft, hash);
    };
    if (hashes.length > 0) this.#ledger.change(REVOKED_IDS.name, end, INSIST).catch(() => {});
    this.#announce(subject);
  }

  #announce(subject: string | undefined): void {
    for (const listener of this.#listeners) listener(subject);
  }

  /** Gives Redis the home's revocations that it lacks. */
  #share(): void {
    const home = this.#home;
    if (!home || !this.#ledger.ready || this.#sharing) return;
    const copy = <T>(draft: Draft, kind: RecordKind<T>): void => {
      for (const [key, entry] of home.peekAll(kind)) if (!this.#ledger.peek(kind, key)) draft.set(kind, key, entry);
    };
    const copyAll = (draft: Draft): void => {
      this.#sharing = false;
      copy(draft, REVOKED_IDS);
      copy(draft, REVOKED_SUBJECTS);
    };
    this.#sharing = true;
    this.#ledger.change(REVOKED_IDS.name, copyAll, INSIST).catch(() => {});
  }
}

/** The subject whose workers a grant can have started. */
function callerOf(known: Entry<GrantRecord> | undefined): string | undefined {
  return known?.value.resource ? known.value.subject : undefined;
}

function unreadable(): GatewayError {
  const problem = "The gateway cannot read its list of revoked tokens.";
  const remedy = "Try again shortly. If it lasts, `gatehouse status` tells its operator why.";
  return new GatewayError("issuer_unavailable", problem, { retryAfterSeconds: 5, remedy });
}
