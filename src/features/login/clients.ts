import { randomBytes } from "node:crypto";
import { unescape as percentDecoded } from "node:querystring";
import { sha256 } from "../../platform/sha256.js";
import { Sealer } from "../../secrets/seal.js";
import type { Secrets } from "../../secrets/secret.js";
import { type Ledger, lastingKind } from "../../storage/ledger/ledger.js";
import type { ClientDocuments } from "./client-documents.js";
import { type Client, readClientMetadata } from "./client-metadata.js";
import { OAuthError, type OAuthParams } from "./oauth.js";

export const AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"];
export const GRANT_TYPES = ["authorization_code", "refresh_token"];

/** The id travels in URLs and in access tokens, and proxies bound both. */
const ID_CHARACTERS = 3000;

type Registration = [name: string, redirectUris: string[], secretHash?: string];

/** By the hash of its id, each client that was in use while the secret that sealed the id was being replaced. */
const KEPT_CLIENTS = lastingKind<Registration>("client");
/** By the hash of its URL, each client with a metadata document that has signed in. */
const KNOWN_DOCUMENTS = lastingKind<true>("client-document");

/** What a client shows at the token and revocation endpoints. */
export interface ClientCredentials {
  readonly id: string;
  readonly secret: string | undefined;
}

/** Knows a client by its metadata document, or by its id, which is a seal of what it registered. */
export class Clients {
  readonly #sealer: Sealer;
  readonly #rotating: boolean;

  constructor(
    secrets: Secrets,
    private readonly ledger: Ledger,
    private readonly documents: ClientDocuments,
  ) {
    this.#sealer = new Sealer(secrets, "client");
    this.#rotating = secrets.keysFor("seal/client").length > 1;
  }

  /** RFC 7591. Anyone may register, so nothing is stored. */
  register(text: string): object {
    const { client_name, redirect_uris, token_endpoint_auth_method } = readClientMetadata(text);
    const method = token_endpoint_auth_method ?? "none";
    if (!AUTH_METHODS.includes(method)) {
      const problem = `The client's token_endpoint_auth_method must be one of: ${AUTH_METHODS.join(", ")}.`;
      throw new OAuthError("invalid_client_metadata", problem);
    }
    const secret = method === "none" ? undefined : randomBytes(32).toString("base64url");
    const registration: Registration = [client_name, redirect_uris];
    if (secret) registration.push(sha256(secret));
    const id = this.#sealer.seal(registration, [], Number.POSITIVE_INFINITY);
    if (id.length > ID_CHARACTERS) {
      throw new OAuthError("invalid_redirect_uri", "The client's redirect_uris are too long. Register fewer.");
    }
    return {
      client_id: id,
      client_id_issued_at: Math.floor(Date.now() / 1000),
      ...(secret && { client_secret: secret, client_secret_expires_at: 0 }),
      client_name,
      redirect_uris,
      token_endpoint_auth_method: method,
      grant_types: GRANT_TYPES,
      response_types: ["code"],
    };
  }

  async find(id: string): Promise<Client> {
    if (id.includes(":")) return this.documents.get(id, !!this.ledger.peek(KNOWN_DOCUMENTS, sha256(id)));
    const registration =
      this.#sealer.open<Registration>(id, []) ?? (await this.ledger.get(KEPT_CLIENTS, sha256(id)))?.value;
    if (!registration) {
      const problem = "This gateway does not know the client. Remove the server from the client, and add it again.";
      throw new OAuthError("invalid_client", problem, 400);
    }
    const [name, redirectUris, secretHash] = registration;
    return { id, name, redirectUris, secretHash };
  }

  /** Remembers a client that is signed in. It keeps its id past a rotation of the secret, since it cannot get another. */
  async keep(id: string): Promise<void> {
    if (id.includes(":") && !this.ledger.peek(KNOWN_DOCUMENTS, sha256(id)))
      await this.ledger.update(KNOWN_DOCUMENTS, sha256(id), () => ({ value: true }));
    const value = this.#rotating && this.#sealer.open<Registration>(id, []);
    if (value) await this.ledger.update(KEPT_CLIENTS, sha256(id), (kept) => (kept ? undefined : { value }));
  }
}

/** From Basic authentication or from the form, whichever the client registered: SDKs choose for themselves. */
export function credentialsOf(form: OAuthParams, authorization: string | undefined): ClientCredentials {
  const [id, secret] = [form.optional("client_id"), form.optional("client_secret")];
  const encoded = /^basic +(\S+)$/i.exec(authorization ?? "")?.[1];
  if (encoded === undefined) {
    if (id === undefined) throw new OAuthError("invalid_client", "The request names no client. Send client_id.");
    return { id, secret };
  }
  const [user = "", ...rest] = Buffer.from(encoded, "base64").toString().split(":");
  const basic = { id: percentDecoded(user), secret: percentDecoded(rest.join(":")) };
  if ((id ?? basic.id) !== basic.id || (secret ?? basic.secret) !== basic.secret) {
    throw new OAuthError("invalid_client", "The form and the Authorization header hold different credentials.");
  }
  return basic;
}
