import { randomUUID } from "node:crypto";
import { EmbeddedIssuer, mintToken } from "../../auth/issuers/embedded-issuer.js";
import { type AccessRecord, keyIdsOf, revokeId, SIGN_INS } from "../../auth/tokens/access-records.js";
import { readJwt } from "../../auth/tokens/bearer.js";
import { Sealer } from "../../secrets/seal.js";
import type { Entry, RecordKind } from "../../storage/ledger/ledger.js";
import type { Client } from "./client-metadata.js";
import { type ClientCredentials, type Clients, GRANT_TYPES } from "./clients.js";
import type { LoginParts } from "./context.js";
import { narrowScopes, OAuthError, type OAuthParams, sha256 } from "./oauth.js";
import { destinationOf } from "./redirect-uri.js";

const CODE_LIFETIME_MS = 5 * 60_000;
const IDLE_LIFETIME_MS = 30 * 24 * 3_600_000;

interface SignIn extends AccessRecord {
  readonly resource: string;
  readonly readOnly?: boolean | undefined;
  // Kept here so that a sign-in needs neither the client's document nor its id's seal, which a new secret voids.
  readonly clientIdHash: string;
  readonly secretHash?: string | undefined;
  /** That of the newest refresh token. It is 0 until the authorization code is used. */
  readonly generation: number;
  /** The `codeId` of the authorization code that was used. */
  readonly codeId?: string | undefined;
}

/** What an authorization code or a refresh token seals. The record says whether it is still good. */
interface Grant {
  readonly ledger: string;
  readonly id: string;
  readonly generation: number;
  /** Tells apart the authorization codes of a form that was sent twice. Only one of them works. */
  readonly codeId?: string;
}

interface CodeGrant extends Grant {
  readonly challenge: string;
  readonly redirectUri: string;
}

type Terms = Pick<SignIn, "subject" | "scopes" | "resource" | "readOnly">;
type Approved = Omit<CodeGrant, keyof Grant> & { readonly client: Omit<Client, "redirectUris"> };

const RECORDS = SIGN_INS as RecordKind<SignIn>;

/** The life of a sign-in: its authorization code, its tokens and its end. */
export class SignIns {
  readonly #sealer: Sealer;
  readonly #verifier: EmbeddedIssuer;

  constructor(
    private readonly parts: LoginParts,
    private readonly clients: Clients,
  ) {
    this.#sealer = new Sealer(parts.secrets, "sign-in");
    this.#verifier = new EmbeddedIssuer(parts.secrets);
  }

  /** Records what the owner has agreed to, once, and gives an authorization code unless one has been used already. */
  async start(id: string, { client, challenge, redirectUri }: Approved, terms: Terms): Promise<string | undefined> {
    const { ledger, log } = this.parts;
    const created = Date.now();
    const value: SignIn = {
      ...terms,
      client: client.name,
      clientIdHash: sha256(client.id),
      secretHash: client.secretHash,
      created,
      lastSeen: null,
      generation: 0,
      pending: true,
    };
    const grant: CodeGrant = {
      ledger: await ledger.identify(),
      id,
      generation: 0,
      codeId: randomUUID(),
      challenge,
      redirectUri,
    };
    const entry = { value, expires: created + CODE_LIFETIME_MS };
    const earlier = await ledger.update(RECORDS, id, (current) => (current ? undefined : entry));
    if (earlier) return earlier.value.generation === 0 ? this.#seal("code", grant) : undefined;
    log.warn(
      { client: client.name, subject: terms.subject },
      `A client at ${destinationOf(redirectUri).host} has signed in. To end that, run: gatehouse revoke --id ${id}`,
    );
    return this.#seal("code", grant);
  }

  /** The token endpoint. */
  async grant(form: OAuthParams, credentials: ClientCredentials): Promise<object> {
    const grant = this.#grantOf(form);
    const signIn = grant && (await this.#find(grant.id, credentials));
    if (!signIn || grant.ledger !== (await this.parts.ledger.identify())) throw ended();
    const resources = form.all("resource");
    if (resources.length > 0 && this.parts.endpointOf(resources)?.url !== signIn.resource) {
      throw new OAuthError("invalid_target", `This sign-in is only for the resource ${signIn.resource}.`);
    }
    // The tokens are made first, so that a revocation of the subject is either seen below or is later than they are.
    const tokens = await this.#issue(grant, signIn, credentials.id, form.optional("scope"));
    if (await this.parts.revocations.isRevoked({ id: grant.id, subject: signIn.subject, issuedAt: signIn.created }))
      throw ended();
    await this.clients.keep(credentials.id);
    await this.#spend(grant);
    return tokens;
  }

  /** RFC 7009. Either kind of token ends the whole sign-in, and an unknown one is no error. */
  async revoke(form: OAuthParams, credentials: ClientCredentials): Promise<void> {
    const token = form.required("token");
    const id = this.#open("refresh", token)?.id ?? (await this.#signInOf(token).catch(() => undefined));
    if (typeof id === "string" && (await this.#find(id, credentials))) await revokeId(this.parts.ledger, id);
  }

  #grantOf(form: OAuthParams): Grant | undefined {
    const type = form.required("grant_type");
    if (type === "refresh_token") return this.#open("refresh", form.required("refresh_token"));
    if (type !== "authorization_code") {
      throw new OAuthError("unsupported_grant_type", `The grant_type must be ${GRANT_TYPES.join(" or ")}.`);
    }
    const grant = this.#open<CodeGrant>("code", form.required("code"));
    if (!grant) return undefined;
    if (sha256(form.required("code_verifier")) !== grant.challenge) {
      throw new OAuthError("invalid_grant", "The code_verifier does not match the code_challenge.");
    }
    if ((form.optional("redirect_uri") ?? grant.redirectUri) !== grant.redirectUri) {
      throw new OAuthError("invalid_grant", "The redirect_uri is not the one that the code was sent to.");
    }
    return grant;
  }

  /** Gives a sign-in only to its own client. */
  async #find(id: string, { id: clientId, secret = "" }: ClientCredentials): Promise<SignIn | undefined> {
    const signIn = (await this.parts.ledger.get(RECORDS, id))?.value;
    if (!signIn) return undefined;
    if (sha256(clientId) !== signIn.clientIdHash) {
      throw new OAuthError("invalid_grant", "The sign-in belongs to another client.");
    }
    if (signIn.secretHash !== undefined && sha256(secret) !== signIn.secretHash) {
      throw new OAuthError("invalid_client", "The client's secret is wrong or missing.");
    }
    return signIn;
  }

  async #issue(grant: Grant, signIn: SignIn, clientId: string, scope: string | undefined): Promise<object> {
    const { ledger, id, generation } = grant;
    const { subject, resource: audience, readOnly } = signIn;
    const scopes = narrowScopes(signIn.scopes, scope);
    const ttlMs = this.parts.settings().limits.accessTokenLifetimeMs;
    const claims = { sid: id, lid: ledger, client_id: clientId };
    return {
      access_token: await mintToken(this.parts.secrets, { subject, scopes, ttlMs, audience, readOnly, claims }),
      token_type: "Bearer",
      expires_in: Math.ceil(ttlMs / 1000),
      refresh_token: this.#seal("refresh", { ledger, id, generation: generation + 1 }),
      ...(scopes.length > 0 && { scope: scopes.join(" ") }),
    };
  }

  /** Moves the sign-in on to the grant's successor. A grant that is out of date has been copied, and ends it. */
  async #spend(grant: Grant): Promise<void> {
    const { ledger, secrets, log } = this.parts;
    const [keyId] = keyIdsOf(secrets);
    const before = await ledger.update(RECORDS, grant.id, (entry): Entry<SignIn> | undefined => {
      if (!entry || !isCurrent(grant, entry.value)) return undefined;
      const now = Date.now();
      const { codeId = entry.value.codeId } = grant;
      const value = { ...entry.value, generation: grant.generation + 1, lastSeen: now, pending: false, keyId, codeId };
      return { value, expires: now + IDLE_LIFETIME_MS };
    });
    if (!before) throw ended();
    if (isCurrent(grant, before.value)) return;
    if (grant.generation === 0 && grant.codeId !== before.value.codeId) throw ended();
    await revokeId(ledger, grant.id);
    const { client, subject } = before.value;
    const what = grant.generation === 0 ? "its authorization code" : "an old refresh token";
    log.warn({ id: grant.id, client, subject }, `A sign-in was ended, because ${what} was used again.`);
    throw ended();
  }

  async #signInOf(accessToken: string): Promise<unknown> {
    const jwt = readJwt(accessToken);
    return jwt && (await this.#verifier.verify(jwt)).caller.claims.sid;
  }

  #seal(kind: "code" | "refresh", grant: Grant): string {
    return this.#sealer.seal(grant, [kind, this.parts.address.url], Number.POSITIVE_INFINITY);
  }

  #open<T extends Grant>(kind: "code" | "refresh", text: string): T | undefined {
    return this.#sealer.open<T>(text, [kind, this.parts.address.url]);
  }
}

/** A code works once. A refresh token works until its successor is used, because clients refresh in parallel. */
function isCurrent({ generation }: Grant, signIn: SignIn): boolean {
  return generation === 0 ? signIn.generation === 0 : generation >= signIn.generation - 1;
}

/** On this error a client signs in again. On any other it stays stuck. */
function ended(): OAuthError {
  return new OAuthError(
    "invalid_grant",
    "The code or refresh token is unknown, used, expired or revoked. Sign in again.",
  );
}
