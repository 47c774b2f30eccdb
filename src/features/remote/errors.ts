import { GatewayError, quote, SetupError } from "../../protocol/errors.js";
import type { ServerFault } from "../../upstream/connector.js";

/** The catalogue's remedy for `server_unavailable` speaks of stderr, which a remote server has none of. */
export const NOTHING_RAN = "Nothing ran. Try again shortly; the gateway's log has more.";

/** The gateway has no token that the server would take. */
export class SignInError extends GatewayError {
  readonly serverFault: ServerFault;

  /** `problem` completes "The server …". A `passing` one needs no new sign-in. */
  constructor(server: string, problem: string, passing = false) {
    const command = `\`gatehouse login ${server}\``;
    super(
      passing ? "server_unavailable" : "remote_login_required",
      `The server ${quote(server)} ${problem}.`,
      passing
        ? { remedy: NOTHING_RAN, retryAfterSeconds: 1 }
        : { remedy: `Nothing ran. Ask the gateway's owner to run ${command}.` },
    );
    const remedy = passing ? "The gateway's log has the cause." : `Run ${command}.`;
    this.serverFault = { problem, remedy, error: this, needsOwner: !passing };
  }
}

/** The issuer has answered with an OAuth error that is not known to pass. */
export class IssuerRefusal extends SetupError {
  constructor(
    message: string,
    readonly code: string,
  ) {
    super(message);
  }
}

/** How the health record shows an error that kept the gateway from getting a credential. */
export function faultIn(error: GatewayError): ServerFault {
  if (error instanceof SignInError) return error.serverFault;
  return { problem: "got no credential for a caller", remedy: error.problem, error };
}
