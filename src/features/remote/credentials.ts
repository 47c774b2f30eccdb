import { isCredentialHeader } from "../../config/secret-values.js";
import type { ServerSettings } from "../../config/settings.js";
import { type Caller, NOBODY } from "../../protocol/caller.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import { fillValues } from "../../upstream/caller-values.js";
import { parseLine } from "../../upstream/dialects/server-lines.js";
import type { Masker, Secret } from "../../upstream/masker.js";
import { maskerFor } from "../../upstream/server-secrets.js";
import type { Challenge } from "./http/challenge.js";
import type { Account } from "./oauth/account.js";
import { fixedHeaders, HEADER_VALUE, type RemoteSettings } from "./settings.js";
import type { TokenExchange } from "./token-exchange.js";

const SHORTEST_SECRET_SEGMENT = 20;

/** The headers that get one request in. */
export interface Credential {
  readonly headers: Readonly<Record<string, string>>;
  /** Knows the secrets in the headers and the URL. */
  readonly masker: Masker;
  /** Hides them where a message of the server's repeats them. */
  mask(message: string): string;
  /** After a 401. It gives another to try, if there is one, and rejects with a GatewayError if none can be had. */
  renew?(): Promise<Credential | undefined>;
  accepted?(): void;
  /** The error for a 401 or a 403, if there is more to say than its status. */
  explain?(status: number, challenge: Challenge): GatewayError | undefined;
}

/** What one remote server is sent in place of the caller's token. */
export interface Credentials {
  /** Whether each caller has their own. */
  readonly personal: boolean;
  /** Differs when the server would take the caller for somebody else. It throws for a caller who has no credential. */
  identityOf(caller: Caller): string;
  /** `exchanged` comes from the replica that checked the caller's token, if that was another. */
  of(caller: Caller, exchanged?: string): Credential | Promise<Credential>;
}

/** The entry's headers, which may name a file or a claim of each caller's. */
export class HeaderCredentials implements Credentials {
  readonly personal: boolean;
  #shared: Credential | undefined;
  /** A masker is too costly to make for each call. */
  readonly #latest = new WeakMap<Caller, { readonly key: string; readonly credential: Credential }>();

  constructor(
    readonly server: ServerSettings,
    readonly remote: RemoteSettings,
  ) {
    this.personal = !fixedHeaders(remote);
  }

  identityOf(caller: Caller): string {
    return JSON.stringify(this.#headersOf(caller));
  }

  of(caller: Caller): Credential {
    if (this.personal) return this.withToken(caller, undefined);
    this.#shared ??= this.withToken(caller, undefined);
    return this.#shared;
  }

  withToken(caller: Caller, token: string | undefined): Credential {
    const headers = { ...this.#headersOf(caller), ...(token && { authorization: `Bearer ${token}` }) };
    const key = JSON.stringify(headers);
    const latest = this.#latest.get(caller);
    if (latest?.key === key) return latest.credential;
    const { server } = this;
    const inResults = maskerFor(server, headers, caller);
    const masker = maskerFor({ ...server, secrets: [...server.secrets, ...keysIn(this.remote.url)] }, headers, caller);
    const mask = (message: string): string => {
      const masked = masker.mask(message);
      return masked !== message && parseLine(message)?.object("result") ? inResults.mask(message) : masked;
    };
    const credential = { headers, masker, mask };
    this.#latest.set(caller, { key, credential });
    return credential;
  }

  #headersOf(caller: Caller): Record<string, string> {
    const headers = fillValues(this.server, this.remote.headers, caller);
    const unfit = Object.keys(headers).find((name) => !HEADER_VALUE.test(headers[name] as string));
    if (unfit === undefined) return headers;
    const problem = `Your value for the header ${unfit} of the server ${quote(this.server.name)} is not one line of ASCII.`;
    throw new GatewayError("credential_missing", problem);
  }
}

/** A token that the callers' issuer gives in exchange for theirs. */
export class ExchangedCredentials implements Credentials {
  readonly personal = true;
  /** What came over the hop, for the handshake that its call may cause. */
  readonly #forwarded = new WeakMap<Caller, string>();

  constructor(
    readonly headers: HeaderCredentials,
    readonly exchange: TokenExchange,
  ) {}

  identityOf(caller: Caller): string {
    return this.headers.identityOf(caller);
  }

  async of(caller: Caller, exchanged = this.#forwarded.get(caller)): Promise<Credential> {
    if (exchanged !== undefined) {
      this.#forwarded.set(caller, exchanged);
      return this.headers.withToken(caller, exchanged);
    }
    const token = await this.exchange.tokenFor(caller);
    const renew = async (): Promise<Credential> => {
      await this.exchange.forget(caller, token);
      return this.of(caller);
    };
    return { ...this.headers.withToken(caller, token), renew };
  }
}

/** The token of the owner's sign-in, or only the entry's headers while there is none. */
export class AccountCredentials implements Credentials {
  readonly personal = false;
  #last: { readonly token: string | undefined; readonly credential: Credential } | undefined;

  constructor(
    readonly headers: HeaderCredentials,
    readonly account: Account,
  ) {}

  identityOf(): string {
    return "";
  }

  of(): Credential | Promise<Credential> {
    const token = this.account.token();
    return token instanceof Promise ? token.then((fresh) => this.#with(fresh)) : this.#with(token);
  }

  #with(token: string | undefined): Credential {
    if (this.#last && this.#last.token === token) return this.#last.credential;
    const { headers, account } = this;
    // A server that is given a key, and does not speak of OAuth, is refusing that key.
    const keyed = !token && !headers.remote.oauth && Object.keys(headers.remote.headers).some(isCredentialHeader);
    const credential: Credential = {
      ...headers.withToken(NOBODY, token),
      renew: () => account.renew(token).then((renewed) => (renewed === undefined ? undefined : this.#with(renewed))),
      accepted: () => account.accepted(),
      explain: (status, challenge) =>
        keyed && !challenge.resourceMetadata ? undefined : account.explain(status, challenge),
    };
    this.#last = { token, credential };
    return credential;
  }
}

/** Some services put a key in the URL. It may as well be a project's name, so a result keeps it. */
function keysIn(url: string): Secret[] {
  const { pathname, searchParams } = new URL(url);
  const segments = pathname.split("/").filter(({ length }) => length >= SHORTEST_SECRET_SEGMENT);
  return [...segments, ...searchParams.values()].map((value) => ({ name: "Url", value }));
}
