import { LRUCache } from "lru-cache";
import type { Caller } from "../../protocol/caller.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import type { Grants } from "../grants.js";
import type { TokenVerifier } from "../issuers/token-verifier.js";
import { TrustedIssuers, type TrustOptions } from "../issuers/trusted-issuers.js";
import { bearerTokenOf } from "./bearer.js";
import { TokenWatcher, type Watched } from "./token-watcher.js";
import { CLOCK_SKEW_MS, canonicalAudience, type VerifiedToken } from "./verified-token.js";

export type { VerifiedToken } from "./verified-token.js";

const CACHED_TOKENS = 10_000;
const CACHED_CHARACTERS = 8 * 1024 * 1024;

export interface Resource {
  /** The endpoint's canonical audience. */
  readonly url: string;
  /** Others that it accepts. */
  readonly audiences: readonly string[];
}

export interface AuthenticatorOptions extends TrustOptions {
  readonly log: Log;
}

/** A token, and when it was last let in. */
export interface Sighting {
  readonly token: VerifiedToken;
  readonly at: number;
}

/**
 * Turns an Authorization header into a VerifiedToken. The cache saves only the issuer's verdict:
 * expiry, revocation, the signing key and the audience are checked on every request.
 */
export class Authenticator {
  /** Called for each request that is let in. */
  onAdmitted: (() => void) | undefined;
  readonly #grants: Grants;
  readonly #issuers: TrustedIssuers;
  readonly #admittedAt = new WeakMap<VerifiedToken, { at: number }>();
  /** By `performance.now()`, which a change of the clock does not move. */
  readonly #firstSeen = new WeakMap<VerifiedToken, number>();
  /** Apart from Caller, which is logged, sealed and sent over the hop. */
  readonly #presented = new WeakMap<Caller, { verified: VerifiedToken; token: string }>();
  readonly #watcher: TokenWatcher;
  readonly #accepted = new WeakMap<Resource, ReadonlySet<string>>();
  readonly #verifying = new Map<string, Promise<VerifiedToken>>();
  readonly #verified = new LRUCache<string, VerifiedToken>({
    max: CACHED_TOKENS,
    maxSize: CACHED_CHARACTERS,
    sizeCalculation: (_verified, authorization) => authorization.length,
  });

  constructor(options: AuthenticatorOptions) {
    this.#issuers = new TrustedIssuers(options);
    this.#grants = options.grants;
    this.#grants.seenBy = (time) => {
      const limit = performance.now() - (Date.now() - time) + 1;
      const seen = this.seen.filter(({ token }) => (this.#firstSeen.get(token) ?? 0) <= limit);
      return seen.map(({ token }) => token.caller.grant);
    };
    for (const issuer of options.external?.verifiers ?? []) issuer.onKeys = () => this.sweep();
    this.#watcher = new TokenWatcher((verified, deadline) => this.#refusalOf(verified, deadline), options.log);
  }

  /** The issuers to name in resource metadata, spelt as their own metadata spells them. */
  get issuerNames(): string[] {
    return this.#issuers.authorizationServers;
  }

  /** The tokens that were let in, as far back as the cache goes. */
  get seen(): Sighting[] {
    return [...this.#verified.values()].flatMap((token) => {
      const admitted = this.#admittedAt.get(token);
      return admitted ? { token, at: admitted.at } : [];
    });
  }

  /** Puts `verifier` in the place of the one with the same issuer. */
  use(verifier: TokenVerifier): void {
    this.#issuers.replace(verifier);
  }

  /** Rejects with a GatewayError. */
  async authenticate(authorization: string | undefined, resource: Resource): Promise<VerifiedToken> {
    if (!authorization)
      throw this.#issuers.explain(new GatewayError("token_missing", "The request has no bearer token."));
    return (
      this.recognize(authorization, resource) ??
      this.#admit(await this.#verify(authorization, this.#verified.get(authorization)), resource)
    );
  }

  /** As `authenticate`, with no wait. It gives undefined if the token's issuer would have to be asked. */
  recognize(authorization: string | undefined, resource: Resource): VerifiedToken | undefined {
    const verified = this.#verified.get(authorization ?? "");
    return verified && isCurrent(verified) ? this.#admit(verified, resource) : undefined;
  }

  /** Throws if the token has stopped holding since it was admitted, as it can while a body arrives. */
  confirm(verified: VerifiedToken): void {
    const refusal = this.#refusalOf(verified, verified.expiresAt + CLOCK_SKEW_MS);
    if (refusal) throw refusal;
  }

  /** The same for a call that has waited. It gives false if another replica checked the token, so this one cannot. */
  confirmCaller(caller: Caller): boolean {
    const presented = this.#presented.get(caller);
    if (presented) this.confirm(presented.verified);
    return presented !== undefined;
  }

  /** For an exchange at its issuer alone: the token that this replica checked for `caller`, while it holds. */
  tokenOf(caller: Caller): string | undefined {
    const { verified, token } = this.#presented.get(caller) ?? {};
    return verified && !this.#lapseOf(verified, verified.expiresAt + CLOCK_SKEW_MS) ? token : undefined;
  }

  /** Calls `onEnd` once, and never before it returns, when the token stops holding. The result stops the watch. */
  watch(verified: VerifiedToken, onEnd: (error: GatewayError) => void, watched: Watched = "listener"): () => void {
    return this.#watcher.watch(verified, onEnd, watched);
  }

  /** Ends, now, the calls whose token no longer holds. */
  sweep(): void {
    this.#watcher.sweep();
  }

  async close(): Promise<void> {
    this.#watcher.close();
    await this.#issuers.close();
  }

  /** Requests that bring one new token at the same time share one verification. */
  #verify(authorization: string, earlier: VerifiedToken | undefined): Promise<VerifiedToken> {
    let verifying = this.#verifying.get(authorization);
    if (!verifying) {
      verifying = this.#askIssuer(authorization, earlier).finally(() => this.#verifying.delete(authorization));
      this.#verifying.set(authorization, verifying);
    }
    return verifying;
  }

  async #askIssuer(authorization: string, earlier: VerifiedToken | undefined): Promise<VerifiedToken> {
    try {
      const verified = await (earlier?.renewal?.renew() ?? this.#issuers.verify(bearerTokenOf(authorization)));
      this.#verified.set(authorization, verified);
      this.#firstSeen.set(verified, (earlier && this.#firstSeen.get(earlier)) ?? performance.now());
      this.#presented.set(verified.caller, { verified, token: bearerTokenOf(authorization) });
      return verified;
    } catch (error) {
      if (!(error instanceof GatewayError)) throw error;
      if (error.status === 401) this.#verified.delete(authorization);
      throw this.#issuers.explain(error);
    }
  }

  #admit(verified: VerifiedToken, resource: Resource): VerifiedToken {
    this.confirm(verified);
    const accepted = this.#audiencesOf(resource);
    if (!verified.audiences.some((audience) => accepted.has(audience)))
      throw this.#issuers.explain(wrongAudience(verified.audiences, resource.url));
    const admitted = this.#admittedAt.get(verified);
    if (admitted) admitted.at = Date.now();
    else {
      this.#admittedAt.set(verified, { at: Date.now() });
      this.#grants.noteEarly(verified.caller.grant);
    }
    this.onAdmitted?.();
    return verified;
  }

  #refusalOf(verified: VerifiedToken, deadline: number): GatewayError | undefined {
    const lapse = this.#lapseOf(verified, deadline);
    if (!lapse) return undefined;
    const { reason, problem, details } = this.#issuers.explain(lapse);
    return new GatewayError(reason, problem, { ...details, subject: verified.caller.subject });
  }

  #lapseOf(verified: VerifiedToken, deadline: number): GatewayError | undefined {
    if (Date.now() >= deadline) return new GatewayError("token_expired", "The token has expired.");
    if (verified.key?.withdrawn) return new GatewayError("token_invalid", "The issuer has withdrawn the token's key.");
    return this.#grants.refusalOf(verified.caller.grant);
  }

  #audiencesOf(resource: Resource): ReadonlySet<string> {
    let accepted = this.#accepted.get(resource);
    if (!accepted) {
      accepted = new Set([resource.url, ...resource.audiences].map(canonicalAudience));
      this.#accepted.set(resource, accepted);
    }
    return accepted;
  }
}

function isCurrent({ key, renewal }: VerifiedToken): boolean {
  return !key?.withdrawn && (renewal === undefined || Date.now() < renewal.dueAt);
}

function wrongAudience(audiences: readonly string[], url: string): GatewayError {
  if (audiences.length === 0) {
    return new GatewayError("token_audience", "The token has no audience.", {
      remedy: `Set the issuer to put ${url} in the aud claim: register it there as an API or resource, or add an audience mapper.`,
    });
  }
  const named = audiences.slice(0, 3).map(quote).join(" and ");
  return new GatewayError("token_audience", `The token is for ${named}, but this endpoint is ${url}.`);
}
