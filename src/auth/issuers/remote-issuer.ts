import type { CompactVerifyGetKey, JWK } from "jose";
import { createLocalJWKSet } from "jose/jwks/local";
import { ASYMMETRIC_ALGORITHMS } from "../../config/access-schema.js";
import { canonicalIssuer } from "../../config/addresses.js";
import type { IssuerSettings } from "../../config/settings.js";
import { GatewayError, messageOf, quote } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import { isSignedBy, type Jwt } from "../tokens/bearer.js";
import { requireAccessToken, type VerifiedToken, verifiedTokenOf } from "../tokens/verified-token.js";
import { discoverIssuer, type IssuerMetadata } from "./discovery.js";
import type { IssuerClient } from "./issuer-client.js";
import type { TokenVerifier } from "./token-verifier.js";

const REFETCH_FLOOR_MS = 5_000;
const REFRESH_MS = 180_000;

interface PublishedKey {
  readonly id: string | undefined;
  readonly resolve: CompactVerifyGetKey;
  withdrawn: boolean;
}

/** Verifies one OAuth issuer's JWTs against the keys that it publishes. */
export class RemoteIssuer implements TokenVerifier {
  readonly issuer: string;
  /** Called when a key that has signed tokens may have been withdrawn. */
  onKeys: (() => void) | undefined;
  readonly #settings: IssuerSettings;
  readonly #algorithms: readonly string[];
  readonly #client: IssuerClient;
  readonly #log: Log;
  #timer: NodeJS.Timeout | undefined;
  #metadata: IssuerMetadata | undefined;
  #metadataDue = true;
  #keys = new Map<string, PublishedKey>();
  #fetching: Promise<void> | undefined;
  #nextFetchAt = 0;
  #failing = false;

  constructor(settings: IssuerSettings, client: IssuerClient, log: Log) {
    this.issuer = canonicalIssuer(settings.url);
    this.#settings = settings;
    this.#algorithms = settings.algorithms ?? ASYMMETRIC_ALGORITHMS;
    this.#client = client;
    this.#log = log;
  }

  /** Its name as its own metadata spells it, once that has been read. */
  get authorizationServer(): string {
    return this.#metadata?.name ?? this.#settings.url;
  }

  start(): void {
    void this.#refresh();
    this.#timer = setInterval(() => {
      this.#metadataDue = true;
      void this.#refresh();
    }, REFRESH_MS).unref();
  }

  close(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  async verify(jwt: Jwt): Promise<VerifiedToken> {
    const { alg } = jwt.header;
    if (alg === undefined || !this.#algorithms.includes(alg)) {
      throw new GatewayError("token_invalid", "The token's algorithm is not accepted from its issuer.", {
        remedy: `Set the issuer to sign with one of ${this.#algorithms.join(", ")}.`,
      });
    }
    const tried = this.#keys;
    let key = await this.#signerOf(jwt, alg);
    if (!key) {
      // Not only for an unknown key id: some issuers name no key, or give a new key the old name.
      await this.#refresh();
      if (this.#keys !== tried) key = await this.#signerOf(jwt, alg);
    }
    if (!key) throw this.#refusalOf(jwt);
    requireAccessToken(jwt.header.typ);
    return { ...verifiedTokenOf(this.issuer, jwt.text, jwt.claims, this.#settings), key };
  }

  #candidatesFor({ header: { kid } }: Jwt): PublishedKey[] {
    return [...this.#keys.values()].filter(({ id }) => kid === undefined || id === kid);
  }

  async #signerOf(jwt: Jwt, algorithm: string): Promise<PublishedKey | undefined> {
    for (const key of this.#candidatesFor(jwt)) {
      if (await isSignedBy(jwt.text, key.resolve, algorithm)) return key;
    }
    return undefined;
  }

  #refusalOf(jwt: Jwt): GatewayError {
    if (this.#candidatesFor(jwt).length > 0) {
      return new GatewayError("token_invalid", "The token's signature does not match its issuer's key.");
    }
    if (this.#keys.size > 0 && !this.#failing) {
      return new GatewayError("token_invalid", "The token is signed with a key that its issuer does not publish.");
    }
    // The token may be good, and a 401 would make its client throw it away.
    return new GatewayError("issuer_unavailable", `The gateway could not get the token's key from ${this.issuer}.`, {
      retryAfterSeconds: Math.max(1, Math.ceil((this.#nextFetchAt - performance.now()) / 1000)),
    });
  }

  async #refresh(): Promise<void> {
    if (!this.#fetching && performance.now() >= this.#nextFetchAt) {
      this.#nextFetchAt = performance.now() + REFETCH_FLOOR_MS;
      this.#fetching = this.#fetchKeys().finally(() => {
        this.#fetching = undefined;
      });
    }
    await this.#fetching;
  }

  async #fetchKeys(): Promise<void> {
    try {
      const keysUrl = this.#settings.jwksUri ?? (await this.#currentMetadata()).keysUrl;
      const { keys } = await this.#client.get(keysUrl);
      if (!Array.isArray(keys)) throw new Error(`${quote(keysUrl)} is not a key set.`);
      this.#replaceKeys(keys.filter((key) => typeof key?.kty === "string"));
      if (this.#keys.size === 0) throw new Error(`${quote(keysUrl)} holds no key.`);
      if (this.#failing) this.#log.info({ issuer: this.issuer }, "The issuer's keys can be fetched again.");
      this.#failing = false;
    } catch (error) {
      this.#failing = true;
      this.#metadataDue = true;
      if (!this.#timer) return;
      this.#log.warn(
        { issuer: this.issuer, knownKeys: this.#keys.size },
        `Cannot fetch the issuer's keys. ${messageOf(error)} Tokens signed with a key not yet known get 503.`,
      );
    }
  }

  async #currentMetadata(): Promise<IssuerMetadata> {
    if (this.#metadata && !this.#metadataDue) return this.#metadata;
    try {
      this.#metadata = await discoverIssuer(this.issuer, this.#client);
      this.#metadataDue = false;
    } catch (error) {
      // The keys may still be where they were, and one may have been withdrawn.
      if (!this.#metadata) throw error;
    }
    return this.#metadata;
  }

  /** A key that stays keeps its object, which the tokens that it signed point to. */
  #replaceKeys(published: readonly JWK[]): void {
    const keys = new Map<string, PublishedKey>();
    for (const jwk of published) {
      const identity = JSON.stringify([jwk.kid, jwk.kty, jwk.alg, jwk.use, jwk.crv, jwk.x, jwk.y, jwk.n, jwk.e]);
      const known = this.#keys.get(identity);
      keys.set(identity, known ?? { id: jwk.kid, resolve: createLocalJWKSet({ keys: [jwk] }), withdrawn: false });
    }
    for (const [identity, key] of this.#keys) key.withdrawn = !keys.has(identity);
    this.#keys = keys;
    this.onKeys?.();
  }
}
