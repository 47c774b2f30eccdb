import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type GatewayError, messageOf } from "../../../protocol/errors.js";
import type { Log } from "../../../protocol/log.js";
import { perishableKind } from "../../../storage/ledger/ledger.js";
import { IssuerRefusal, SignInError } from "../errors.js";
import type { Challenge } from "../http/challenge.js";
import type { RemoteSettings } from "../settings.js";
import type { Tokens } from "./client.js";
import { clientOf, type Demands, isFor, type SignIn, type SignInRecords } from "./records.js";

/** Who is refreshing a server's tokens. A refresh token works once, and a second use may end the sign-in. */
const LEASES = perishableKind<string>("remote-refresh");
/** A lease is extended while its refresh lasts, so this is how long a replica that dies holds up the others. */
const LEASE_MS = 4000;
const LEASE_POLL_MS = 100;
/** How long a failed refresh stands for the next, so that callers cannot flood an issuer that is down. */
const FAILURE_MS = 1000;
/** The same for one that the issuer refused without saying that the grant has ended. */
const REFUSAL_MS = 4000;
/** When a server refuses a token that is new, the next refresh waits this long, and each further one twice as long. */
const FIRST_REST_MS = 2000;
const LONGEST_REST_MS = 10 * 60 * 1000;
const MOST_SCOPES = 100;

export interface AccountOptions {
  readonly server: string;
  readonly remote: RemoteSettings;
  readonly records: SignInRecords;
  readonly log: Log;
  /** The sign-in has begun, ended or given way to another. */
  replaced(): void;
  /** It has been renewed, after a refusal that seemed to call for a new one. */
  recovered(): void;
}

/** The owner's sign-in to one server, as a running gateway uses it. */
export class Account {
  #signIn: SignIn | undefined;
  #stopWatching: (() => void) | undefined;
  #refreshing: Promise<void> | undefined;
  #failure: { readonly error: GatewayError; readonly until: number } | undefined;
  /** Refreshes after a refusal, since the server last took a token. */
  #vainRefreshes = 0;
  #restUntil = 0;

  constructor(readonly options: AccountOptions) {}

  /** The token to send, or undefined if the owner has not signed in. It throws or rejects with a SignInError. */
  token(): string | undefined | Promise<string | undefined> {
    const tokens = this.#tokens();
    if (!tokens?.refresh) return tokens?.access;
    const { access, renewAt = Number.POSITIVE_INFINITY, expiresAt = Number.POSITIVE_INFINITY } = tokens;
    const now = Date.now();
    if (now >= expiresAt) return this.#refresh(access).then(() => this.#tokens()?.access);
    if (now >= renewAt) this.#refresh(access).catch(() => {});
    return access;
  }

  /** After a 401 to `refused`. It gives another token if there is one to try, and rejects as `token` does. */
  async renew(refused: string | undefined): Promise<string | undefined> {
    const tokens = this.#tokens();
    if (!tokens || tokens.access !== refused) return tokens?.access;
    if (!tokens.refresh || (!this.#refreshing && Date.now() < this.#restUntil)) return undefined;
    await this.#refresh(refused, true);
    const renewed = this.#tokens()?.access;
    return renewed === refused ? undefined : renewed;
  }

  /** The server has taken a token. */
  accepted(): void {
    this.#vainRefreshes = 0;
    this.#restUntil = 0;
  }

  /** The error for a refusal that no refresh has mended, if a sign-in would. */
  explain(status: number, challenge: Challenge): GatewayError | undefined {
    const { server } = this.options;
    const tokens = this.#signIn?.tokens;
    if (!challenge.insufficientScope && (status !== 401 || challenge.otherScheme || tokens?.refresh)) return undefined;
    this.#remember(challenge);
    if (!tokens) return new SignInError(server, "needs the owner to sign in");
    const cause = challenge.insufficientScope ? "more scopes than the owner's sign-in has" : "a new sign-in";
    return new SignInError(server, `needs ${cause}`);
  }

  /** A refresh that is cut off would lose the only token that still works. */
  async close(): Promise<void> {
    this.#stopWatching?.();
    await this.#refreshing?.catch(() => {});
  }

  #tokens(): Tokens | undefined {
    const { server, records } = this.options;
    if (!this.#stopWatching) {
      this.#signIn = this.#stored();
      this.#stopWatching = records.signIns.watch(server, () => this.#adopt());
    }
    if (this.#signIn && !this.#signIn.tokens)
      throw new SignInError(server, "needs a new sign-in, as the last has ended");
    return this.#signIn?.tokens;
  }

  #stored(): SignIn | undefined {
    const { server, remote, records } = this.options;
    const signIn = records.signIns.peek(server);
    return signIn && isFor(remote, signIn) ? signIn : undefined;
  }

  #adopt(): void {
    const [old, signIn] = [this.#signIn, this.#stored()];
    this.#signIn = signIn;
    const replaced = old?.id !== signIn?.id || !old?.tokens !== !signIn?.tokens;
    if (!replaced && old?.tokens?.access === signIn?.tokens?.access) return;
    if (this.#failure?.error.reason === "remote_login_required") this.options.recovered();
    this.#failure = undefined;
    if (!replaced) return;
    this.accepted();
    this.options.replaced();
  }

  /** Calls that meet the same stale token share one refresh. */
  #refresh(stale: string, refused = false): Promise<void> {
    const { server, log } = this.options;
    if (this.#failure && performance.now() < this.#failure.until) return Promise.reject(this.#failure.error);
    this.#refreshing ??= this.#underLease(() => this.#exchange(stale))
      .then(
        () => {
          this.#adopt();
          if (!refused) return;
          this.#restUntil = Date.now() + Math.min(FIRST_REST_MS * 2 ** this.#vainRefreshes++, LONGEST_REST_MS);
        },
        (cause: unknown) => {
          if (!this.#failure) log.warn({ cause: messageOf(cause) }, "the server's token could not be renewed");
          const passing = !(cause instanceof IssuerRefusal);
          const need = passing
            ? "a fresh token, which the gateway cannot get just now"
            : "a new sign-in, as its issuer refuses to renew the last";
          const error = new SignInError(server, `needs ${need}`, passing);
          this.#failure = { error, until: performance.now() + (passing ? FAILURE_MS : REFUSAL_MS) };
          throw error;
        },
      )
      .finally(() => {
        this.#refreshing = undefined;
      });
    return this.#refreshing;
  }

  async #exchange(stale: string): Promise<void> {
    const { server, remote, records, log } = this.options;
    const { refresh, revoke } = await import("./client.js");
    const signIn = await records.signIns.get(server);
    // Another replica has done it, or the owner has signed in or out.
    if (!signIn?.tokens?.refresh || signIn.tokens.access !== stale) return;
    const client = clientOf(signIn, remote);
    const tokens = await refresh(signIn.authority, client, signIn.tokens.refresh).catch((error: unknown) => {
      // Issuers have words of their own for passing faults too, and a client's secret can be corrected.
      if (!(error instanceof IssuerRefusal) || error.code !== "invalid_grant") throw error;
      log.warn({ cause: error.message }, "the sign-in to the server has ended");
      return undefined;
    });
    await records.signIns
      .update(server, (current) => (current?.id === signIn.id ? { ...signIn, tokens } : undefined), { insist: true })
      .catch((error: unknown) => log.warn({ cause: messageOf(error) }, "the server's new token is not stored yet"));
    // The owner signed out meanwhile, and could revoke only the old tokens.
    if (tokens && !records.signIns.peek(server)) await revoke(signIn.authority, client, tokens).catch(() => {});
  }

  async #underLease(work: () => Promise<void>): Promise<void> {
    const { server, records } = this.options;
    const holder = randomUUID();
    const claim = async (): Promise<boolean> => {
      const seen = await records.ledger.update(LEASES, server, (lease) =>
        lease && lease.value !== holder ? undefined : { value: holder, expires: Date.now() + LEASE_MS },
      );
      return !seen || seen.value === holder;
    };
    while (!(await claim())) await sleep(LEASE_POLL_MS);
    const extending = setInterval(() => void claim().catch(() => {}), LEASE_MS / 4);
    try {
      await work();
    } finally {
      clearInterval(extending);
      // It lapses by itself if this fails.
      await records.ledger
        .update(LEASES, server, (lease) => (lease?.value === holder ? null : undefined))
        .catch(() => {});
    }
  }

  #remember({ scopes, insufficientScope, resourceMetadata }: Challenge): void {
    const { server, remote, records } = this.options;
    const stored = records.demands.peek(server);
    const known: Demands = stored?.url === remote.url ? stored : { url: remote.url, scopes: [] };
    const list = insufficientScope ? "scopes" : "offered";
    const before = known[list] ?? [];
    const all = [...new Set([...before, ...scopes])].slice(0, MOST_SCOPES);
    const pointer = known.resourceMetadata ?? resourceMetadata;
    if (all.length === before.length && pointer === known.resourceMetadata) return;
    records.demands.update(server, () => ({ ...known, [list]: all, resourceMetadata: pointer })).catch(() => {});
  }
}
