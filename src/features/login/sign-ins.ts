import { randomUUID } from "node:crypto";
import { GRANTS, type GrantRecord, grantOf, hashOf, keyIdsOf } from "../../auth/grant-records.js";
import { EmbeddedIssuer, mintToken } from "../../auth/issuers/embedded-issuer.js";
import { readJwt } from "../../auth/tokens/bearer.js";
import { CLOCK_SKEW_MS } from "../../auth/tokens/verified-token.js";
import { sha256 } from "../../platform/sha256.js";
import { Sealer } from "../../secrets/seal.js";
import { type Draft, type Entry, perishableKind, type RecordKind } from "../../storage/ledger/ledger.js";
import type { Client } from "./client-metadata.js";
import { type ClientCredentials, type Clients, GRANT_TYPES } from "./clients.js";
import type { LoginParts } from "./context.js";
import { narrowScopes, OAuthError, type OAuthParams } from "./oauth.js";
import { destinationOf } from "./redirect-uri.js";

const CODE_LIFETIME_MS = 5 * 60_000;
const IDLE_LIFETIME_MS = 30 * 24 * 3_600_000;
/** A sign-in keeps this many of its newest tokens of each kind, since a client may refresh many times at once. */
const HELD_TOKENS = 64;

interface SignIn extends GrantRecord {
  readonly resource: string;
  // Kept here so that a sign-in needs neither the client's document nor its id's seal, which a new secret voids.
  readonly clientIdHash: string;
  readonly secretHash?: string | undefined;
  /** That of the newest refresh token. */
  readonly generation: number;
  readonly refreshHashes?: readonly (readonly [hash: string, generation: number])[];
  /** The hash of the authorization code that was used. */
  readonly codeHash?: string;
  readonly familyHash?: string;
}

/** A sign-in whose client has not used its code yet. A form that was sent twice has two codes, and one of them works. */
interface Pending {
  readonly signIn: SignIn;
  readonly codeHashes: readonly string[];
  /** The subject's `revokedAt` when the owner agreed. */
  readonly revokedAt: number;
}

/** What a refresh token seals. The record says whether it is still good. */
interface Refresh {
  readonly id: string;
  readonly generation: number;
  /** Random, and the same in all of a sign-in's. With it an outdated one is known for real, though its hash is gone. */
  readonly family?: string | undefined;
}

/** What an authorization code seals. */
interface Code {
  readonly id: string;
  readonly challenge: string;
  readonly redirectUri: string;
}

interface Tokens {
  readonly access_token: string;
  readonly token_type: "Bearer";
  readonly expires_in: number;
  readonly refresh_token: string;
  readonly scope?: string;
}

export type Terms = Pick<SignIn, "subject" | "scopes" | "resource" | "readOnly" | "only">;
type Approved = Omit<Code, "id"> & { readonly client: Omit<Client, "redirectUris"> };

const SIGN_INS = GRANTS as RecordKind<SignIn>;
const PENDING = perishableKind<Pending>("pending-sign-in");

/** The life of a sign-in: its authorization code, its tokens and its end. */
export class SignIns {
  readonly #sealer: Sealer;
  readonly #sealerOutsideHome: Sealer | undefined;
  readonly #verifier: EmbeddedIssuer;

  constructor(
    private readonly parts: LoginParts,
    private readonly clients: Clients,
  ) {
    const { secrets, grants } = parts;
    this.#sealer = new Sealer(secrets, "sign-in");
    this.#sealerOutsideHome = secrets.outsideHome && new Sealer(secrets.outsideHome, "sign-in");
    this.#verifier = new EmbeddedIssuer(secrets, grants);
  }

  /** Records what the owner has agreed to, and gives an authorization code. */
  start(draft: Draft, id: string, { client, challenge, redirectUri }: Approved, terms: Terms): string {
    const { grants } = this.parts;
    const signIn: SignIn = {
      ...terms,
      kind: "sign-in",
      client: client.name,
      host: destinationOf(redirectUri).host,
      clientIdHash: sha256(client.id),
      secretHash: client.secretHash,
      created: grants.now(terms.subject),
      lastSeen: null,
      generation: 0,
    };
    const code = this.#seal("code", { id, challenge, redirectUri });
    const value = { signIn, codeHashes: [hashOf(code)], revokedAt: grants.revokedAt(terms.subject) };
    draft.set(PENDING, id, { value, expires: Date.now() + CODE_LIFETIME_MS });
    return code;
  }

  /** Gives one more code for a sign-in that has been started, unless its client has used one already. */
  anotherCode(draft: Draft, id: string, { challenge, redirectUri }: Approved): string | undefined {
    const pending = draft.get(PENDING, id);
    if (!pending) return undefined;
    const code = this.#seal("code", { id, challenge, redirectUri });
    const codeHashes = [...pending.value.codeHashes, hashOf(code)].slice(-HELD_TOKENS);
    draft.set(PENDING, id, { ...pending, value: { ...pending.value, codeHashes } });
    return code;
  }

  /** The token endpoint. */
  async grant(form: OAuthParams, credentials: ClientCredentials): Promise<object> {
    const type = form.required("grant_type");
    if (type === "authorization_code") return this.#exchange(form, credentials);
    if (type === "refresh_token") return this.#refresh(form, credentials);
    throw new OAuthError("unsupported_grant_type", `The grant_type must be ${GRANT_TYPES.join(" or ")}.`);
  }

  /** RFC 7009. Either kind of token ends the whole sign-in, and an unknown one is no error. */
  async revoke(form: OAuthParams, credentials: ClientCredentials): Promise<void> {
    const token = form.required("token");
    const refresh = this.#open<Refresh>("refresh", token);
    const id = refresh?.id ?? (await this.#signInOf(token).catch(() => undefined));
    const signIn = typeof id === "string" && (await this.#find(id, credentials));
    if (signIn && (!refresh || isOfFamily(refresh, signIn))) await this.parts.grants.revoke({ id });
  }

  async #exchange(form: OAuthParams, credentials: ClientCredentials): Promise<object> {
    const { ledger, grants } = this.parts;
    const text = form.required("code");
    const code = this.#open<Code>("code", text);
    if (!code) throw ended();
    if (sha256(form.required("code_verifier")) !== code.challenge)
      throw new OAuthError("invalid_grant", "The code_verifier does not match the code_challenge.");
    if ((form.optional("redirect_uri") ?? code.redirectUri) !== code.redirectUri)
      throw new OAuthError("invalid_grant", "The redirect_uri is not the one that the code was sent to.");
    const [{ id }, codeHash, family] = [code, hashOf(text), randomUUID()];
    const signIn = await this.#find(id, credentials);
    if (!signIn) throw ended();
    if (signIn.codeHash === codeHash) return this.#endReplayed(id, signIn, "its authorization code");

    const tokens = await this.#issue({ id, generation: 1, family }, signIn, credentials, form);
    const exchanged = await ledger.change(`sign-in/${id}`, (draft) => {
      const pending = draft.get(PENDING, id)?.value;
      if (!pending?.codeHashes.includes(codeHash) || grants.revokedAt(signIn.subject) > pending.revokedAt) return false;
      if (grants.hasEnded({ ...grantOf(id, signIn), recorded: false })) return false;
      draft.set(PENDING, id, null);
      draft.set(SIGN_INS, id, this.#holding(tokens, 1, { ...signIn, codeHash, familyHash: hashOf(family) }));
      return true;
    });
    if (exchanged) return tokens;
    if (ledger.peek(SIGN_INS, id)?.value.codeHash !== codeHash) throw ended();
    return this.#endReplayed(id, signIn, "its authorization code");
  }

  /** A refresh token works until its successor is used, because clients refresh in parallel. */
  async #refresh(form: OAuthParams, credentials: ClientCredentials): Promise<object> {
    const { ledger, grants } = this.parts;
    const text = form.required("refresh_token");
    const refresh = this.#open<Refresh>("refresh", text);
    const signIn = refresh && (await this.#find(refresh.id, credentials));
    if (!signIn || !isOfFamily(refresh, signIn)) throw ended();
    const [{ id, generation, family }, hash] = [refresh, hashOf(text)];
    const isOutdated = (current: SignIn | undefined): boolean => generation < (current?.generation ?? 0) - 1;
    if (isOutdated(signIn)) return this.#endReplayed(id, signIn, "an old refresh token");

    // Whoever has read the home can seal with a secret that is kept there, so then only the ledger's word counts.
    const trusted = this.#sealerOutsideHome?.open(text, this.#binding("refresh")) !== undefined;
    const isHeld = ({ refreshHashes = [], unbound, generation: newest }: SignIn): boolean =>
      refreshHashes.some(([held]) => held === hash) || (!!unbound?.includes("refresh") && generation <= newest);
    const tokens = await this.#issue({ id, generation: generation + 1, family }, signIn, credentials, form);
    const refreshed = await ledger.change(`sign-in/${id}`, (draft) => {
      const current = draft.get(SIGN_INS, id)?.value;
      if (!current || isOutdated(current) || !(trusted || isHeld(current))) return false;
      if (grants.hasEnded(grantOf(id, current))) return false;
      const others = current.refreshHashes?.filter((held) => held[1] >= generation && held[0] !== hash) ?? [];
      const refreshHashes = [...others, [hash, generation] as const];
      draft.set(SIGN_INS, id, this.#holding(tokens, generation + 1, { ...current, refreshHashes }));
      return true;
    });
    if (refreshed) return tokens;
    if (!isOutdated(ledger.peek(SIGN_INS, id)?.value)) throw ended();
    return this.#endReplayed(id, signIn, "an old refresh token");
  }

  /** Gives a sign-in only to its own client. While the ledger is away, one that is known can still be ended. */
  async #find(id: string, { id: clientId, secret = "" }: ClientCredentials): Promise<SignIn | undefined> {
    const { ledger } = this.parts;
    await ledger.refresh().catch((error: unknown) => ledger.peek(SIGN_INS, id) ?? Promise.reject(error));
    const signIn = ledger.peek(SIGN_INS, id)?.value ?? ledger.peek(PENDING, id)?.value.signIn;
    if (signIn?.kind !== "sign-in") return undefined;
    if (sha256(clientId) !== signIn.clientIdHash)
      throw new OAuthError("invalid_grant", "The sign-in belongs to another client.");
    if (signIn.secretHash !== undefined && sha256(secret) !== signIn.secretHash)
      throw new OAuthError("invalid_client", "The client's secret is wrong or missing.");
    return signIn;
  }

  /** Makes tokens, which work once the sign-in holds them. */
  async #issue(refresh: Refresh, signIn: SignIn, client: ClientCredentials, form: OAuthParams): Promise<Tokens> {
    const { subject, resource: audience, readOnly, only } = signIn;
    const resources = form.all("resource");
    if (resources.length > 0 && this.parts.endpointOf(resources)?.url !== audience)
      throw new OAuthError("invalid_target", `This sign-in is only for the resource ${audience}.`);
    await this.clients.keep(client.id);
    const scopes = narrowScopes(signIn.scopes, form.optional("scope"));
    const ttlMs = this.parts.settings().limits.accessTokenLifetimeMs;
    const claims = { sid: refresh.id, client_id: client.id };
    return {
      access_token: await mintToken(this.parts.secrets, { subject, scopes, ttlMs, audience, readOnly, only, claims }),
      token_type: "Bearer",
      expires_in: Math.ceil(ttlMs / 1000),
      refresh_token: this.#seal("refresh", refresh),
      ...(scopes.length > 0 && { scope: scopes.join(" ") }),
    };
  }

  /** The record of a sign-in that has been given these tokens. */
  #holding(tokens: Tokens, generation: number, signIn: SignIn): Entry<SignIn> {
    const now = Date.now();
    const expires = now + tokens.expires_in * 1000;
    const unexpired = signIn.hashes?.filter((held) => held[1] + CLOCK_SKEW_MS > now) ?? [];
    const value: SignIn = {
      ...signIn,
      generation,
      hashes: [...unexpired, [hashOf(tokens.access_token), expires] as const].slice(-HELD_TOKENS),
      refreshHashes: [...(signIn.refreshHashes ?? []), [hashOf(tokens.refresh_token), generation] as const].slice(
        -HELD_TOKENS,
      ),
      unbound: undefined,
      lastSeen: now,
      keyId: keyIdsOf(this.parts.secrets)[0],
    };
    return { value, expires: Math.max(expires, now + IDLE_LIFETIME_MS) };
  }

  /** What was spent has come again, so it has been copied. The sign-in ends here even if that cannot be stored yet. */
  async #endReplayed(id: string, { client, subject }: SignIn, what: string): Promise<never> {
    await this.parts.grants.revoke({ id }).catch(() => {});
    this.parts.log.warn({ id, client, subject }, `A sign-in was ended, because ${what} was used again.`);
    throw ended();
  }

  async #signInOf(accessToken: string): Promise<unknown> {
    const jwt = readJwt(accessToken);
    return jwt && (await this.#verifier.verify(jwt)).caller.claims.sid;
  }

  #seal(kind: "code" | "refresh", content: Code | Refresh): string {
    return this.#sealer.seal(content, this.#binding(kind), Number.POSITIVE_INFINITY);
  }

  #open<T>(kind: "code" | "refresh", text: string): T | undefined {
    return this.#sealer.open<T>(text, this.#binding(kind));
  }

  #binding(kind: "code" | "refresh"): string[] {
    return [kind, this.parts.address.url];
  }
}

function isOfFamily({ family }: Refresh, { familyHash }: SignIn): boolean {
  return (family && hashOf(family)) === familyHash;
}

/** On this error a client signs in again. On any other it stays stuck. */
function ended(): OAuthError {
  return new OAuthError(
    "invalid_grant",
    "The code or refresh token is unknown, used, expired or revoked. Sign in again.",
  );
}
