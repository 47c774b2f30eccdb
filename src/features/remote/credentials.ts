import type { IssuerClient } from "../../auth/issuers/issuer-client.js";
import type { ServerSettings } from "../../config/settings.js";
import type { Caller } from "../../protocol/caller.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import { fillValues } from "../../upstream/caller-values.js";
import type { RemoteSettings } from "./settings.js";
import { HEADER_VALUE } from "./settings.js";
import { TokenExchange } from "./token-exchange.js";

const SECRET_HEADER = /auth|key|token|secret|pass|cookie|credential/;
/** Shorter values would be found in any text. */
const SHORTEST_SECRET = 8;
const SHORTEST_SECRET_SEGMENT = 20;

/** The headers that get one request in. */
export interface Credential {
  readonly headers: Readonly<Record<string, string>>;
  /** What the server must not repeat to a caller or the log. The longest comes first, as it may hold another. */
  readonly secrets: readonly string[];
  /** The server has answered 401 to them. */
  refused?(): void;
}

/** What an exchange needs. No other part of the gateway beyond the token check can learn a caller's token. */
export interface Issuers {
  readonly client: IssuerClient;
  /** Undefined if this replica did not check the token, or it no longer holds. */
  tokenOf(caller: Caller): string | undefined;
}

/** What one remote server is sent in place of the caller's token. */
export class RemoteCredentials {
  /** The credential, if it is the same for every caller. */
  readonly shared: Credential | undefined;
  readonly #exchange: TokenExchange | undefined;
  /** Some services put the key in the URL. */
  readonly #inUrl: readonly string[];

  constructor(
    readonly server: ServerSettings,
    readonly remote: RemoteSettings,
    readonly issuers: Issuers,
    log: Log,
  ) {
    const { headers, tokenExchange } = remote;
    const { pathname, searchParams } = new URL(remote.url);
    const segments = pathname.split("/").filter(({ length }) => length >= SHORTEST_SECRET_SEGMENT);
    this.#inUrl = [...segments, ...searchParams.values()];
    this.#exchange = tokenExchange && new TokenExchange(server.name, tokenExchange, issuers.client, log);
    const fixed =
      !tokenExchange && Object.values(headers).every((parts) => parts.every((part) => typeof part === "string"));
    this.shared = fixed ? this.#credential(fillValues(server, headers, undefined)) : undefined;
  }

  /** Differs when the server would take the caller for somebody else. It throws for a caller who has no credential. */
  identityOf(caller: Caller): string {
    return this.shared ? "" : JSON.stringify(this.#headersOf(caller));
  }

  /** `exchanged` comes from the replica that checked the caller's token, if that was another. */
  async of(caller: Caller, exchanged?: string): Promise<Credential> {
    const headers = this.#headersOf(caller);
    if (!this.#exchange) return this.#credential(headers);
    const authorization = `Bearer ${exchanged ?? (await this.exchange(caller))}`;
    return {
      ...this.#credential({ ...headers, authorization }),
      refused: () => this.#exchange?.forget(this.issuers.tokenOf(caller) ?? ""),
    };
  }

  async exchange(caller: Caller): Promise<string | undefined> {
    if (!this.#exchange) return undefined;
    const token = this.issuers.tokenOf(caller);
    if (token !== undefined) return this.#exchange.tokenFor(token);
    throw new GatewayError(
      "credential_missing",
      `The server ${quote(this.server.name)} needs a caller's token to be exchanged, and this replica has none of yours.`,
      { remedy: "Nothing ran. Connect again, with your present token." },
    );
  }

  #credential(headers: Record<string, string>): Credential {
    const words = Object.entries(headers).flatMap(([name, value]) =>
      SECRET_HEADER.test(name) ? value.split(" ") : [],
    );
    const secrets = [...words, ...this.#inUrl].filter(({ length }) => length >= SHORTEST_SECRET);
    return { headers, secrets: secrets.sort((a, b) => b.length - a.length) };
  }

  #headersOf(caller: Caller): Record<string, string> {
    const headers = fillValues(this.server, this.remote.headers, caller);
    const unfit = Object.keys(headers).find((name) => !HEADER_VALUE.test(headers[name] as string));
    if (unfit === undefined) return headers;
    const problem = `Your value for the header ${unfit} of the server ${quote(this.server.name)} is not one line of ASCII.`;
    throw new GatewayError("credential_missing", problem);
  }
}
