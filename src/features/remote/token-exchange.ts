import { LRUCache } from "lru-cache";
import { basicAuthorization, type IssuerClient, UnusableReply } from "../../auth/issuers/issuer-client.js";
import type { Caller } from "../../protocol/caller.js";
import { excerpt, GatewayError, messageOf, quote } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import { NOTHING_RAN } from "./errors.js";
import type { TokenExchangeSettings } from "./settings.js";

const ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token";
const GRANTS: Record<TokenExchangeSettings["grant"], (token: string) => Record<string, string>> = {
  "token-exchange": (token) => ({
    grant_type: "urn:ietf:params:oauth:grant-type:token-exchange",
    subject_token: token,
    subject_token_type: ACCESS_TOKEN,
    requested_token_type: ACCESS_TOKEN,
  }),
  "on-behalf-of": (token) => ({
    grant_type: "urn:ietf:params:oauth:grant-type:jwt-bearer",
    assertion: token,
    requested_token_use: "on_behalf_of",
  }),
};
const KEPT_TOKENS = { max: 10_000, maxSize: 16 * 1024 * 1024 };
/** A token is given up this long before it expires, or after half of a shorter life. */
const MARGIN_MS = 30_000;
const UNSTATED_LIFE_MS = 60_000;
/** A caller who is refused must not be able to flood the issuer. */
const FAILURE_MS = 1000;

export interface Issuers {
  readonly issuers: IssuerClient;
  /** Undefined if this replica did not check the caller's token, or it no longer holds. */
  tokenOf(caller: Caller): string | undefined;
}

/** Swaps callers' tokens for tokens that are meant for one server: by RFC 8693, or as Microsoft Entra does. */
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
    readonly host: Issuers,
    readonly log: Log,
  ) {}

  /** Calls that bring one token at the same time share one exchange. */
  async tokenFor(caller: Caller): Promise<string> {
    const callersToken = this.host.tokenOf(caller);
    if (callersToken === undefined)
      throw new GatewayError(
        "credential_missing",
        `The server ${quote(this.server)} needs a caller's token to be exchanged, and this replica has none of yours.`,
        { remedy: "Nothing ran. Connect again, with your present token." },
      );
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
        throw this.#explain(error, callersToken);
      },
    );
    this.#issued.set(callersToken, issued);
    return issued;
  }

  /** Calls that were refused with one token share the next exchange too. */
  async forget(caller: Caller, refused: string): Promise<void> {
    const callersToken = this.host.tokenOf(caller) ?? "";
    const known = this.#issued.get(callersToken);
    if ((await known) === refused && this.#issued.get(callersToken) === known) this.#issued.delete(callersToken);
  }

  async #exchange(callersToken: string): Promise<{ token: string; lifeMs: number }> {
    const { endpoint, clientId, clientSecret, grant, audience, resource, scope } = this.settings;
    const form = new URLSearchParams({
      ...GRANTS[grant](callersToken),
      ...(audience && { audience }),
      ...(resource && { resource }),
      ...(scope && { scope }),
    });
    const answer = await this.host.issuers.post(endpoint, basicAuthorization(clientId, clientSecret), form);
    const { access_token: token, token_type: type = "bearer", expires_in: seconds } = answer;
    if (typeof token !== "string" || !/^[!-~]+$/.test(token) || String(type).toLowerCase() !== "bearer")
      throw new UnusableReply("The issuer's answer holds no bearer token.", 200);
    if (token.includes(callersToken))
      throw new UnusableReply("The issuer gave back the caller's own token, which is never passed on.", 200);
    const lifeMs = Number(seconds ?? Number.NaN) * 1000;
    return { token, lifeMs: Number.isFinite(lifeMs) ? lifeMs : UNSTATED_LIFE_MS };
  }

  #explain(error: unknown, callersToken: string): GatewayError {
    const { error: code, error_description: description } = (error instanceof UnusableReply && error.body) || {};
    const shown = (text: unknown): string | undefined =>
      typeof text === "string"
        ? excerpt(text.replaceAll(callersToken, "[hidden]").replaceAll(this.settings.clientSecret, "[hidden]"), 500)
        : undefined;
    const said = { error: shown(code), description: shown(description) };
    this.log.warn({ cause: messageOf(error), ...said }, "a token exchange failed");
    const purpose = `your token for one that the server ${quote(this.server)} takes`;
    if (error instanceof UnusableReply && error.status < 429) {
      const problem = `The issuer did not exchange ${purpose}${said.error ? ` (${quote(said.error)})` : ""}.`;
      return new GatewayError("credential_missing", problem, { remedy: "Nothing ran. The gateway's log has more." });
    }
    const problem = `The issuer cannot be reached to exchange ${purpose}.`;
    return new GatewayError("server_unavailable", problem, { remedy: NOTHING_RAN, retryAfterSeconds: 1 });
  }
}
