import type { RevokedSettings } from "../../config/settings.js";
import { GatewayError, messageOf, SetupError } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import { type Entries, type Ledger, LedgerError } from "../../storage/ledger/ledger.js";
import { stampOf } from "../../storage/ledger/locked-file.js";
import { EMBEDDED_ISSUER } from "../issuers/embedded-issuer.js";
import { REVOKED_IDS, REVOKED_SUBJECTS, type RevokedId, shareRevocation } from "./access-records.js";
import { type RevocationList, readRevocations, revocationFile } from "./revocation-file.js";
import type { VerifiedToken } from "./verified-token.js";

// Polled, because file events miss a folder that does not exist yet, and volumes that are shared.
const POLL_MS = 500;

/** A token, a sign-in or an invitation. */
export interface Revocable {
  readonly id?: string | undefined;
  readonly subject?: string | undefined;
  readonly issuedAt?: number | undefined;
}

export interface RevocationOptions {
  readonly home: string;
  readonly revoked: RevokedSettings;
  readonly ledger: Ledger;
  readonly log: Log;
}

/** All that is revoked, by the settings, `revoked.jsonl` or the ledger. A call consults it with no I/O. */
export class Revocations {
  /** Settles when the ledger has been read, or found to be away. */
  readonly ready: Promise<unknown>;
  /** Hears once of each new revocation by the owner. */
  onRevoked: ((targets: readonly Revocable[]) => void) | undefined;
  readonly #file: string;
  readonly #ledger: Ledger;
  readonly #log: Log;
  readonly #timer: NodeJS.Timeout;
  #configured = { ids: new Set<string>(), subjects: new Set<string>() };
  #filed: RevocationList = { ids: new Set(), subjects: new Map() };
  #ledgerIds: Entries<RevokedId> = new Map();
  #ledgerSubjects: Entries<number> = new Map();
  #announced = new Set<string>();
  #stamp: string | undefined;
  #fileProblem: string | undefined;
  #logged: string | undefined;
  #sharing: Promise<void> | undefined;

  constructor({ home, revoked, ledger, log }: RevocationOptions) {
    this.#file = revocationFile(home);
    this.#ledger = ledger;
    this.#log = log;
    this.configure(revoked);
    this.ready = Promise.all([
      ledger.watch(REVOKED_IDS, (entries) => {
        this.#ledgerIds = entries;
        this.#announce();
      }),
      ledger.watch(REVOKED_SUBJECTS, (entries) => {
        this.#ledgerSubjects = entries;
        this.#announce();
      }),
    ]);
    this.#readFile();
    this.#logProblem();
    this.#timer = setInterval(() => this.#poll(), POLL_MS).unref();
  }

  /** Why every token is refused, if it is. While Redis is only away, the last known revocations stand. */
  get problem(): string | undefined {
    return this.#fileProblem ?? (this.#ledger.problem?.damaged ? this.#ledger.problem.message : undefined);
  }

  configure({ tokens, subjects }: RevokedSettings): void {
    this.#configured = { ids: new Set(tokens), subjects: new Set(subjects) };
    this.#announce();
  }

  refusalOf({ tokenId, issuedAt, caller: { issuer, subject, claims } }: VerifiedToken): GatewayError | undefined {
    if (this.problem !== undefined) return unreadable("Its operator should repair what the gateway's log names.");
    const why = this.why({ id: tokenId, subject, issuedAt });
    if (why) return new GatewayError("token_revoked", why);
    if (claims.lid === undefined || issuer !== EMBEDDED_ISSUER) return undefined;
    // A sign-in's token names its ledger, because one that was emptied has forgotten which sign-ins have ended.
    if (claims.lid === this.#ledger.id && !this.#hasId(String(claims.sid))) return undefined;
    if (this.#ledger.id === undefined && this.#ledger.problem) return unreadable("Try again when Redis is back.");
    return new GatewayError("token_revoked", "The token's sign-in has ended.");
  }

  /** Says why it is revoked, if it is, as far as this replica knows. */
  why({ id, subject, issuedAt }: Revocable): string | undefined {
    if (id !== undefined && this.#hasId(id)) return "The token has been revoked.";
    if (subject === undefined) return undefined;
    if (this.#configured.subjects.has(subject))
      return "The gateway's configuration revokes every token of this subject.";
    const at = Math.max(this.#filed.subjects.get(subject) ?? -1, this.#ledgerSubjects.get(subject)?.value ?? -1);
    if (at < 0 || (issuedAt !== undefined && issuedAt > at)) return undefined;
    return "This subject's earlier tokens have been revoked.";
  }

  /** Asks the file and the ledger themselves, for a step that hands out a token. It rejects with a LedgerError. */
  async isRevoked(revocable: Revocable): Promise<boolean> {
    const { id, subject, issuedAt = 0 } = revocable;
    this.#readFile();
    if (this.#fileProblem !== undefined) throw new LedgerError(this.#fileProblem, true);
    const [byId, bySubject] = await Promise.all([
      id === undefined ? undefined : this.#ledger.get(REVOKED_IDS, id),
      subject === undefined ? undefined : this.#ledger.get(REVOKED_SUBJECTS, subject),
    ]);
    return byId !== undefined || issuedAt <= (bySubject?.value ?? -1) || this.why(revocable) !== undefined;
  }

  /** Applies the file's new lines now, and copies them to a ledger that other replicas share. */
  async refresh(): Promise<void> {
    this.#readFile();
    if (this.problem !== undefined) throw new SetupError(this.problem);
    if (!this.#ledger.shared) return;
    for (const id of this.#filed.ids) {
      if (!this.#ledgerIds.has(id)) await shareRevocation(this.#ledger, { id }, Date.now());
    }
    for (const [subject, at] of this.#filed.subjects) {
      if (at > (this.#ledgerSubjects.get(subject)?.value ?? -1)) await shareRevocation(this.#ledger, { subject }, at);
    }
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #hasId(id: string): boolean {
    return this.#configured.ids.has(id) || this.#filed.ids.has(id) || this.#ledgerIds.has(id);
  }

  #poll(): void {
    this.#readFile();
    this.#logProblem();
    // What Redis has missed or lost reaches it at a later poll.
    this.#sharing ??= this.refresh()
      .catch(() => {})
      .finally(() => {
        this.#sharing = undefined;
      });
  }

  #readFile(): void {
    try {
      const stamp = stampOf(this.#file);
      if (this.#fileProblem === undefined && stamp === this.#stamp) return;
      this.#filed = readRevocations(this.#file);
      if (this.#stamp !== undefined || this.#fileProblem !== undefined) {
        const { ids, subjects } = this.#filed;
        this.#log.info({ file: this.#file, tokens: ids.size, subjects: subjects.size }, "Read the revocations again.");
      }
      this.#stamp = stamp;
      this.#fileProblem = undefined;
    } catch (error) {
      this.#fileProblem = `${this.#file} cannot be read: ${messageOf(error)}`;
      return;
    }
    this.#announce();
  }

  #logProblem(): void {
    const { problem } = this;
    if (problem !== undefined && problem !== this.#logged) this.#log.error({}, `Every token is refused. ${problem}`);
    this.#logged = problem;
  }

  /** One revocation may arrive twice, by the file and by the ledger. */
  #announce(): void {
    const all = new Map<string, Revocable>();
    for (const id of [...this.#configured.ids, ...this.#filed.ids]) all.set(`id ${id}`, { id });
    for (const [id, { value }] of this.#ledgerIds) if (value.byOwner) all.set(`id ${id}`, { id, ...value.byOwner });
    for (const subject of this.#configured.subjects) all.set(`always ${subject}`, { subject });
    for (const [subject, at] of this.#filed.subjects) all.set(`${at} ${subject}`, { subject });
    for (const [subject, { value }] of this.#ledgerSubjects) all.set(`${value} ${subject}`, { subject });
    const fresh = [...all].filter(([key]) => !this.#announced.has(key)).map(([, target]) => target);
    this.#announced = new Set(all.keys());
    if (fresh.length > 0) this.onRevoked?.(fresh);
  }
}

function unreadable(remedy: string): GatewayError {
  const problem = "The gateway cannot read its list of revoked tokens.";
  return new GatewayError("issuer_unavailable", problem, { retryAfterSeconds: 5, remedy });
}
