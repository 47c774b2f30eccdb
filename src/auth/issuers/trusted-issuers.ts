import { canonicalIssuer } from "../../config/addresses.js";
import type { Settings } from "../../config/settings.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import type { Secrets } from "../../secrets/secret.js";
import type { Grants } from "../grants.js";
import { readJwt } from "../tokens/bearer.js";
import type { VerifiedToken } from "../tokens/verified-token.js";
import { EMBEDDED_ISSUER, EmbeddedIssuer } from "./embedded-issuer.js";
import type { ExternalIssuers } from "./external-issuers.js";
import type { Introspector } from "./introspector.js";
import { type TokenVerifier, usesEmbeddedIssuer } from "./token-verifier.js";

export interface TrustOptions extends Pick<Settings, "issuers" | "introspection"> {
  readonly secrets: Secrets;
  readonly grants: Grants;
  /** Present when `issuers` names any. */
  readonly external?: ExternalIssuers | undefined;
}

/** Takes each token to the one issuer that may vouch for it. */
export class TrustedIssuers {
  readonly #external: ExternalIssuers | undefined;
  #verifiers: readonly TokenVerifier[];
  readonly #introspector: Introspector | undefined;
  readonly #introspectsJwts: boolean;

  constructor(options: TrustOptions) {
    const { secrets, external, introspection } = options;
    this.#external = external;
    this.#introspector = external?.introspector;
    this.#introspectsJwts = introspection?.jwt ?? false;
    this.#verifiers = usesEmbeddedIssuer(options)
      ? [new EmbeddedIssuer(secrets, options.grants)]
      : (external?.verifiers ?? []);
  }

  get authorizationServers(): string[] {
    return this.#verifiers.flatMap(({ authorizationServer }) => authorizationServer ?? []);
  }

  /** Puts `verifier` in the place of the one with the same issuer. */
  replace(verifier: TokenVerifier): void {
    this.#verifiers = this.#verifiers.map((each) => (each.issuer === verifier.issuer ? verifier : each));
  }

  async verify(token: string): Promise<VerifiedToken> {
    const jwt = readJwt(token);
    if (!jwt) {
      if (this.#introspector) return this.#introspector.verify(token);
      throw new GatewayError("token_invalid", "The token is not a JWT.", {
        remedy: "Ask the issuer for a JWT with this endpoint as its audience, or set up introspection on the gateway.",
      });
    }
    const { iss } = jwt.claims;
    if (typeof iss !== "string") throw new GatewayError("token_issuer", "The token names no issuer.");
    const verifier = this.#verifiers.find(({ issuer }) => issuer === canonicalIssuer(iss));
    if (!verifier) throw untrusted(iss);
    const verified = await verifier.verify(jwt);
    const asked = this.#introspectsJwts && this.#introspector?.issuer === verifier.issuer;
    return asked ? this.#introspector.confirm(token, verified) : verified;
  }

  explain(refusal: GatewayError): GatewayError {
    return this.#verifiers.reduce((error, verifier) => verifier.explain?.(error) ?? error, refusal);
  }

  async close(): Promise<void> {
    await this.#external?.close();
  }
}

function untrusted(issuer: string): GatewayError {
  if (issuer === EMBEDDED_ISSUER) {
    return new GatewayError("token_issuer", "The token is from the embedded issuer, which --issuer turns off.", {
      remedy: "Get a token from an issuer that this endpoint's metadata names.",
    });
  }
  // Anyone can write this claim, so it is repeated only when it is a plain URL.
  const shown = /^https?:\/\/[\w.:/-]{1,110}$/.test(issuer) ? `, ${quote(issuer)},` : "";
  return new GatewayError("token_issuer", `The token's issuer${shown} is not trusted here.`);
}
