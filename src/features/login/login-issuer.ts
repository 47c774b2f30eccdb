import type { Grants } from "../../auth/grants.js";
import { EmbeddedIssuer } from "../../auth/issuers/embedded-issuer.js";
import type { PublicAddress } from "../../config/public-address.js";
import { GatewayError } from "../../protocol/errors.js";
import type { Secrets } from "../../secrets/secret.js";

/** The embedded issuer, when it has a login to send clients to. */
export class LoginIssuer extends EmbeddedIssuer {
  readonly #address: PublicAddress;

  constructor(secrets: Secrets, grants: Grants, address: PublicAddress) {
    super(secrets, grants);
    this.#address = address;
  }

  get authorizationServer(): string {
    return this.#address.url;
  }

  override explain(error: GatewayError): GatewayError {
    if (error.status !== 401) return error;
    return new GatewayError(error.reason, error.problem, {
      ...error.details,
      remedy: "Let the client sign in, with a code from `gatehouse invite`, or send a token from `gatehouse token`.",
    });
  }
}
