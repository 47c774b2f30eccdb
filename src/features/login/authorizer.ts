import { randomUUID } from "node:crypto";
import { sha256 } from "../../platform/sha256.js";
import { Sealer } from "../../secrets/seal.js";
import type { Client } from "./client-metadata.js";
import type { Clients } from "./clients.js";
import type { LoginEndpoint, LoginParts } from "./context.js";
import { type Invitation, type Invitations, randomCharacters } from "./invitations.js";
import { narrowScopes, OAuthError, type OAuthParams } from "./oauth.js";
import { destinationOf, matchesRedirectUri, withQuery } from "./redirect-uri.js";
import type { SignIns } from "./sign-ins.js";

const PAGE_LIFETIME_MS = 3_600_000;
/** These travel in the form, whose size is bounded. */
const ECHOED_CHARACTERS = 4096;
const S256_CHALLENGE = /^[\w-]{43}$/;
const WRONG_CODE = "That code is wrong, used or expired. Check it, or make a new one.";

/** An authorization request that has passed its checks. It waits in a seal on the consent page. */
export interface AuthorizationRequest {
  readonly client: Omit<Client, "redirectUris">;
  readonly redirectUri: string;
  readonly state: string | undefined;
  readonly challenge: string;
  readonly scope: string | undefined;
  readonly endpoint: Omit<LoginEndpoint, "scopes">;
  /** False if the client named no resource, and so leaves the endpoint to the code. */
  readonly endpointNamed: boolean;
}

export interface Consent {
  readonly request: AuthorizationRequest;
  readonly sealed: string;
  /** Why the form is shown again. */
  readonly problem?: string;
  /** What was in the code's field then. */
  readonly typed?: string;
}

export interface Redirect {
  readonly location: string;
}

/** The form came again after the client had finished the sign-in. */
export interface SignedIn {
  readonly signedIn: AuthorizationRequest;
}

/**
 * The browser's part of a sign-in. `browser` is a random value from its cookie, which ties the form to it.
 * An OAuthError that is thrown here is for the person at the browser.
 */
export class Authorizer {
  readonly #sealer: Sealer;

  constructor(
    private readonly parts: LoginParts,
    private readonly clients: Clients,
    private readonly invitations: Invitations,
    private readonly signIns: SignIns,
  ) {
    this.#sealer = new Sealer(parts.secrets, "consent");
  }

  async begin(query: OAuthParams, browser: string): Promise<Consent | Redirect> {
    const { redirectUris, ...client } = await this.clients.find(query.required("client_id"));
    const redirectUri = checkedRedirectUri(redirectUris, query.optional("redirect_uri"));
    let state: string | undefined;
    try {
      state = query.optional("state", ECHOED_CHARACTERS);
      const request = { client, redirectUri, state, ...this.#readTerms(query) };
      return { request, sealed: this.#sealer.seal(request, [this.#issuer, browser], PAGE_LIFETIME_MS) };
    } catch (error) {
      // Anyone can register any site, so a redirect with no click would lend it the gateway's name (RFC 9700, 4.11.2).
      if (!(error instanceof OAuthError) || destinationOf(redirectUri).kind !== "loopback") throw error;
      return this.#answer({ redirectUri, state }, error.fields);
    }
  }

  async decide(form: OAuthParams, browser: string | undefined): Promise<Consent | Redirect | SignedIn> {
    const sealed = form.optional("request", Number.POSITIVE_INFINITY) ?? "";
    const request = browser && this.#sealer.open<AuthorizationRequest>(sealed, [this.#issuer, browser]);
    if (!request) {
      throw new OAuthError(
        "access_denied",
        "This page is over an hour old, or was opened in another browser. Allow cookies, and start again from the client.",
      );
    }
    if (form.optional("cancel")) {
      return this.#answer(request, new OAuthError("access_denied", "The sign-in was cancelled.").fields);
    }
    const [typed = "", page] = [form.optional("code"), sha256(sealed)];
    const again = (problem: string): Consent => ({ request, sealed, problem, typed });
    let started: { id: string; subject: string } | undefined;
    const step = await this.invitations.redeem<Consent | Redirect | SignedIn>(
      this.#issuer,
      typed,
      page,
      (invitation, draft) => {
        started = undefined;
        if (!invitation) return again(WRONG_CODE);
        const { subject = this.#newSubject(request.client.name), resource = request.endpoint.url, use } = invitation;
        if (request.endpointNamed && resource !== request.endpoint.url)
          return again(`That code is only for ${resource}. Give the client that URL, or make another code.`);
        const id = use?.id ?? randomUUID();
        if (this.#isRevoked(id, subject, invitation))
          return again("The access that this code gives has been revoked. Make a new code.");
        if (use) {
          // A double click sends the form twice, and the browser heeds only the second answer. Both get one sign-in.
          const code = this.signIns.anotherCode(draft, id, request);
          return code === undefined ? { signedIn: request } : this.#answer(request, { code });
        }
        invitation.spend(id);
        started = { id, subject };
        const { readOnly, only } = invitation;
        const terms = { subject, scopes: narrowScopes(invitation.scopes, request.scope), resource, readOnly, only };
        return this.#answer(request, { code: this.signIns.start(draft, id, request, terms) });
      },
    );
    if (started) this.#announce(request, started);
    return step;
  }

  #isRevoked(id: string, subject: string, { created, revokedAt = Infinity }: Invitation): boolean {
    const { grants } = this.parts;
    return grants.revokedAt(subject) > revokedAt || grants.hasEnded({ id, subject, client: null, issuedAt: created });
  }

  #announce({ client, redirectUri }: AuthorizationRequest, { id, subject }: { id: string; subject: string }): void {
    const { host } = destinationOf(redirectUri);
    const { log, events } = this.parts;
    log.info(
      { client: client.name, subject },
      `A client at ${host} has signed in. To end that, run: gatehouse revoke --id ${id}`,
    );
    events.emit("news", {
      kind: "sign-in",
      id,
      title: "A client has signed in",
      text: `A client at ${host} has signed in as ${subject}.`,
    });
  }

  /** Such as "claude-7f3k9q". The random part keeps a client from choosing who it is. */
  #newSubject(clientName: string): string {
    const plain = clientName.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
    const [word = "client"] = plain.match(/[a-z\d]+/) ?? [];
    return `${word.slice(0, 9)}-${randomCharacters(6).toLowerCase()}`;
  }

  get #issuer(): string {
    return this.parts.address.url;
  }

  #readTerms(query: OAuthParams): Omit<AuthorizationRequest, "client" | "redirectUri" | "state"> {
    if (query.required("response_type") !== "code") {
      throw new OAuthError("unsupported_response_type", "The response_type must be code.");
    }
    const challenge = query.required("code_challenge");
    if (query.optional("code_challenge_method") !== "S256" || !S256_CHALLENGE.test(challenge)) {
      throw new OAuthError("invalid_request", "Send a PKCE code_challenge whose code_challenge_method is S256.");
    }
    const resources = query.all("resource");
    const endpointNamed = resources.length > 0;
    const found = this.parts.endpointOf(endpointNamed ? resources : [this.#issuer]);
    if (!found) throw new OAuthError("invalid_target", `The resource must be one MCP endpoint of ${this.#issuer}.`);
    const scope = query.optional("scope", ECHOED_CHARACTERS);
    return { challenge, scope, endpoint: { url: found.url, server: found.server }, endpointNamed };
  }

  #answer(to: Pick<AuthorizationRequest, "redirectUri" | "state">, fields: Record<string, string>): Redirect {
    return { location: withQuery(to.redirectUri, { ...fields, state: to.state, iss: this.#issuer }) };
  }
}

function checkedRedirectUri(registered: readonly string[], asked: string | undefined): string {
  const uri = asked ?? (registered.length === 1 ? registered[0] : undefined);
  if (uri !== undefined && registered.some((each) => matchesRedirectUri(each, uri))) return uri;
  throw new OAuthError(
    "invalid_request",
    "The redirect_uri is not one that the client registered. Remove the server from the client, and add it again.",
  );
}
