import { Authorizer } from "./authorizer.js";
import { ClientDocuments } from "./client-documents.js";
import { AUTH_METHODS, Clients, GRANT_TYPES } from "./clients.js";
import type { LoginParts } from "./context.js";
import { Invitations } from "./invitations.js";
import { SignIns } from "./sign-ins.js";

/** The embedded issuer as an OAuth 2.1 authorization server. */
export class Login {
  readonly clients: Clients;
  readonly authorizer: Authorizer;
  readonly signIns: SignIns;

  constructor(readonly parts: LoginParts) {
    const { secrets, ledger, log } = parts;
    this.clients = new Clients(secrets, ledger, new ClientDocuments(parts.settings().allowClientHost ?? [], log));
    this.signIns = new SignIns(parts, this.clients);
    this.authorizer = new Authorizer(parts, this.clients, new Invitations(ledger, secrets), this.signIns);
  }

  /** The name that clients know it by. Its principals stay those of the embedded issuer. */
  get issuer(): string {
    return this.parts.address.url;
  }

  /** RFC 8414. */
  metadata(): object {
    const { issuer } = this;
    return {
      issuer,
      authorization_endpoint: `${issuer}/authorize`,
      token_endpoint: `${issuer}/token`,
      registration_endpoint: `${issuer}/register`,
      revocation_endpoint: `${issuer}/revoke`,
      // Every sign-in gets a refresh token, but some clients use it only if they see offline_access here.
      scopes_supported: [...new Set([...(this.parts.endpointOf([issuer])?.scopes ?? []), "offline_access"])],
      response_types_supported: ["code"],
      response_modes_supported: ["query"],
      grant_types_supported: GRANT_TYPES,
      code_challenge_methods_supported: ["S256"],
      token_endpoint_auth_methods_supported: AUTH_METHODS,
      revocation_endpoint_auth_methods_supported: AUTH_METHODS,
      client_id_metadata_document_supported: true,
      authorization_response_iss_parameter_supported: true,
    };
  }
}
