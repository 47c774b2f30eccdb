import { LRUCache } from "lru-cache";
import { canonicalIssuer } from "../../config/addresses.js";
import type { IntrospectionSettings } from "../../config/settings.js";
import type { Claims } from "../../protocol/claims.js";
import { GatewayError, messageOf } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import { type ClaimRules, type VerifiedToken, verifiedTokenOf } from "../tokens/verified-token.js";
import { basicAuthorization, type IssuerClient } from "./issuer-client.js";
import { TokenBucket } from "./token-bucket.js";
import type { TokenVerifier } from "./token-verifier.js";

const ANSWER_MS = 30_000;
const RETRY_MS = 2_000;

interface Answer {
  readonly verified: Promise<VerifiedToken>;
  until: number;
}

/** Asks one endpoint about tokens (RFC 7662). */
export class Introspector implements TokenVerifier<string> {
  readonly issuer: string;
  readonly #rules: ClaimRules;
  readonly #endpoint: string;
  readonly #authorization: string;
  readonly #client: IssuerClient;
  readonly #log: Log;
  readonly #budget = new TokenBucket();
  readonly #answers = new LRUCache<string, Answer>({
    max: 10_000,
    maxSize: 8 * 1024 * 1024,
    sizeCalculation: (_answer, token) => token.length,
  });
  #failing = false;

  constructor(settings: IntrospectionSettings, rules: ClaimRules, client: IssuerClient, log: Log) {
    const { issuer, endpoint, clientId, clientSecret } = settings;
    this.#rules = rules;
    this.issuer = canonicalIssuer(issuer);
    this.#endpoint = endpoint;
    this.#authorization = basicAuthorization(clientId, clientSecret);
    this.#client = client;
    this.#log = log;
  }

  verify(token: string): Promise<VerifiedToken> {
    return this.#remembered(token, async () => {
      const verified = await this.#budget.run(() => this.#ask(token));
      if (!verified)
        throw unavailable("Too many unknown tokens are arriving for the gateway to ask the issuer about each.");
      return verified;
    });
  }

  /** Asks whether a JWT is still active. Its signature has been checked, so it is no junk and needs no budget. */
  confirm(token: string, signed: VerifiedToken): Promise<VerifiedToken> {
    return this.#remembered(token, () => this.#ask(token, signed));
  }

  #remembered(token: string, ask: () => Promise<VerifiedToken>): Promise<VerifiedToken> {
    const known = this.#answers.get(token);
    if (known && Date.now() < known.until) return known.verified;
    const answer: Answer = { verified: ask(), until: Number.POSITIVE_INFINITY };
    answer.verified.then(
      ({ renewal }) => {
        answer.until = renewal?.dueAt ?? 0;
      },
      (error: GatewayError) => {
        answer.until = Date.now() + (error.status === 401 ? ANSWER_MS : RETRY_MS);
      },
    );
    this.#answers.set(token, answer);
    return answer.verified;
  }

  async #ask(token: string, signed?: VerifiedToken): Promise<VerifiedToken> {
    // Some endpoints echo the token, and a Caller must never hold it.
    const claims = Object.fromEntries(Object.entries(await this.#post(token)).filter(([, value]) => value !== token));
    const { active, iss = this.issuer } = claims;
    if (active !== true) throw new GatewayError("token_invalid", "The issuer says that the token is not active.");
    if (typeof iss !== "string" || canonicalIssuer(iss) !== this.issuer) {
      throw new GatewayError("token_issuer", `The token is not from ${this.issuer}.`);
    }
    // A token that was active is asked about outside the budget, so that junk cannot lock its holder out.
    const renew = (): Promise<VerifiedToken> => this.#remembered(token, () => this.#ask(token, signed));
    const verified = verifiedTokenOf(this.issuer, token, { ...signed?.caller.claims, ...claims }, this.#rules);
    return { ...signed, ...verified, renewal: { dueAt: Date.now() + ANSWER_MS, renew } };
  }

  async #post(token: string): Promise<Claims> {
    try {
      const form = new URLSearchParams({ token, token_type_hint: "access_token" });
      const claims = await this.#client.post(this.#endpoint, this.#authorization, form);
      if (this.#failing) this.#log.info({ issuer: this.issuer }, "Introspection works again.");
      this.#failing = false;
      return claims;
    } catch (error) {
      if (!this.#failing) {
        this.#log.warn(
          { issuer: this.issuer },
          `Cannot introspect tokens. ${messageOf(error)} Check the endpoint, the client id and its secret.`,
        );
      }
      this.#failing = true;
      throw unavailable(`The gateway could not ask ${this.issuer} about the token.`);
    }
  }
}

function unavailable(problem: string): GatewayError {
  return new GatewayError("issuer_unavailable", problem, { retryAfterSeconds: RETRY_MS / 1000 });
}
