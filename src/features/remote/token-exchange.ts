import { LRUCache } from "lru-cache";
import { basicAuthorization, type IssuerClient, UnusableReply } from "../../auth/issuers/issuer-client.js";
import { GatewayError, messageOf, quote } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import { NOTHING_RAN } from "./failures.js";
import type { TokenExchangeSettings } from "./settings.js";

const ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token";
const KEPT_TOKENS = { max: 10_000, maxSize: 16 * 1024 * 1024 };
/** A token is given up this long before it expires, or after half of a shorter life. */
const MARGIN_MS = 30_000;
const UNSTATED_LIFE_MS = 60_000;
/** A caller who is refused must not be able to flood the issuer. */
const FAILURE_MS = 1000;

/** Swaps callers' tokens for tokens that are meant for one server (RFC 8693). */
export class TokenExchange {
  /** By the caller's token, since another token of the same person may be good for less. */
  readonly #issued = new LRUCache<string, Promise<string>>({
    ...KEPT_TOKENS,
    sizeCalculation: (_issued, callersToken) => callersToken.length,
    ttl: UNSTATED_LIFE_MS,
  });

  constructor(
    readonly server: string,
    readonly settings: TokenExchangeSettings,
    readonly client: IssuerClient,
    readonly log: Log,
  ) {}

  /** Calls that bring one token at the same time share one exchange. */
  tokenFor(callersToken: string): Promise<string> {
    const known = this.#issued.get(callersToken);
    if (known) return known;
    const keepFor = (ms: number): unknown =>
      this.#issued.set(callersToken, issued, { ttl: Math.max(1, Math.floor(ms)) });
    const issued: Promise<string> = this.#exchange(callersToken).then(
      ({ token, lifeMs }) => {
        keepFor(lifeMs - Math.min(MARGIN_MS, lifeMs / 2));
        return token;
      },
      (error: unknown) => {
        keepFor(FAILURE_MS);
        throw this.#explain(error);
      },
    );
    this.#issued.set(callersToken, issued);
    return issued;
  }

  forget(callersToken: string): void {
    this.#issued.delete(callersToken);
  }

  async #exchange(callersToken: string): Promise<{ token: string; lifeMs: number }> {
    const { endpoint, clientId, clientSecret, audience, scope } = this.settings;
    const form = new URLSearchParams({
      grant_type: "urn:ietf:params:oauth:grant-type:token-exchange",
      subject_token: callersToken,
      subject_token_type: ACCESS_TOKEN,
      requested_token_type: ACCESS_TOKEN,
      ...(audience && { audience }),
      ...(scope && { scope }),
    });
    const answer = await this.client.post(endpoint, basicAuthorization(clientId, clientSecret), form);
    const { access_token: token, token_type: type = "bearer", expires_in: seconds } = answer;
    if (typeof token !== "string" || !/^[!-~]+$/.test(token) || String(type).toLowerCase() !== "bearer")
      throw new UnusableReply("The issuer's answer holds no bearer token.", 200);
    if (token.includes(callersToken))
      throw new UnusableReply("The issuer gave back the caller's own token, which is never passed on.", 200);
    const lifeMs = Number(seconds ?? Number.NaN) * 1000;
    return { token, lifeMs: Number.isFinite(lifeMs) ? lifeMs : UNSTATED_LIFE_MS };
  }

  #explain(error: unknown): GatewayError {
    this.log.warn({ cause: messageOf(error) }, "a token exchange failed");
    const purpose = `your token for one that the server ${quote(this.server)} takes`;
    if (error instanceof UnusableReply && error.status < 429)
      return new GatewayError("credential_missing", `The issuer did not exchange ${purpose}.`, {
        remedy: "Nothing ran. The gateway's log has the cause.",
      });
    const problem = `The issuer cannot be reached to exchange ${purpose}.`;
    return new GatewayError("server_unavailable", problem, { remedy: NOTHING_RAN, retryAfterSeconds: 1 });
  }
}
