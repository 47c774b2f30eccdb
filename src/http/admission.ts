import type { Authenticator, VerifiedToken } from "../auth/tokens/authenticator.js";
import { challengeFor } from "../auth/tokens/challenge.js";
import type { Watched } from "../auth/tokens/token-watcher.js";
import type { Settings } from "../config/settings.js";
import { type Caller, principalOf } from "../protocol/caller.js";
import type { Cancellation } from "../protocol/cancellation.js";
import { GatewayError } from "../protocol/errors.js";
import type { Endpoint, Endpoints } from "./endpoints.js";
import type { Exchange } from "./exchange.js";
import type { RawRoute } from "./raw-routes.js";
import { isRepeated } from "./request-headers.js";
import type { RequestTracker } from "./request-tracker.js";

const TOKEN_IN_QUERY = /[?&]access_token=/i;
/** These end the session of some legacy clients. */
const IN_BAND_STATUSES = [403, 429, 503];
/** Version 1 of the Python SDK is such a client. It has no name of its own, but sends that of its HTTP library. */
const PYTHON_SDK = /\bpython-httpx/i;
const ANONYMOUS: Caller = {
  principal: principalOf("", "anonymous"),
  issuer: "",
  subject: "anonymous",
  scopes: [],
  claims: {},
};

/** A request whose token holds for its endpoint. */
export class AdmittedRequest {
  readonly caller: Caller;
  /** Whether its connection has a place among its principal's. */
  withinShare = true;

  constructor(
    readonly exchange: Exchange,
    /** The server whose own route was used. */
    readonly endpoint: string | undefined,
    readonly authenticator: Authenticator | undefined,
    readonly verified: VerifiedToken | undefined,
  ) {
    this.caller = verified?.caller ?? ANONYMOUS;
  }

  /** For what would keep the connection busy. Answers and cancellations are what frees the others, so they pass. */
  requireShare(): void {
    if (this.withinShare) return;
    this.exchange.response.shouldKeepAlive = false;
    const problem = "All the connections that you may have are in use (limits.connectionsPerPrincipal).";
    throw new GatewayError("quota_exceeded", problem);
  }

  /** A slow upload must not outlive its token. */
  confirm(): void {
    if (this.verified) this.authenticator?.confirm(this.verified);
  }

  /** Cancels `work` when the token stops holding, until the function that it gives is called. */
  watch(work: Cancellation, watched: Watched): (() => void) | undefined {
    return this.verified && this.authenticator?.watch(this.verified, (error) => work.cancel(error), watched);
  }
}

export interface AdmissionOptions extends Pick<Settings, "refusals"> {
  readonly endpoints: Endpoints;
  readonly tracker: RequestTracker;
  /** With none, everybody is one anonymous principal. */
  readonly authenticator: Authenticator | undefined;
}

/** Puts a transport's handler behind the token check, and turns whatever it throws into a response. */
export function withToken(
  options: AdmissionOptions,
  handle: (request: AdmittedRequest) => Promise<void>,
): RawRoute["serve"] {
  const { endpoints, tracker, authenticator } = options;
  return async (exchange, server) => {
    const { request, record } = exchange;
    let endpoint: Endpoint | undefined;
    try {
      endpoint = endpoints.find(server);
      record.server = server;
      let verified: VerifiedToken | undefined;
      if (authenticator) {
        const authorization = authorizationOf(exchange);
        verified =
          authenticator.recognize(authorization, endpoint) ??
          (await tracker.connections.spare(request.socket, authenticator.authenticate(authorization, endpoint)));
      }
      const admitted = new AdmittedRequest(exchange, server, authenticator, verified);
      record.caller = admitted.caller;
      admitted.withinShare = tracker.connections.admit(request.socket, admitted.caller.principal);
      await handle(admitted);
    } catch (cause) {
      const guarded = authenticator && endpoint && endpoints.spelledAs(endpoint, request.headers.host);
      refuse(exchange, tracker.explain(cause, record.requestId), guarded, options.refusals);
    }
    tracker.finish(record);
  };
}

function authorizationOf({ request: { url = "", headers, rawHeaders } }: Exchange): string | undefined {
  if (TOKEN_IN_QUERY.test(url))
    throw new GatewayError("token_misplaced", "The URL holds a token, and URLs end up in logs.");
  if (isRepeated(rawHeaders, "authorization"))
    throw new GatewayError("token_misplaced", "The Authorization header is repeated.");
  return headers.authorization;
}

/** `guarded` is the endpoint, if it takes tokens. */
function refuse(
  exchange: Exchange,
  error: GatewayError,
  guarded: Endpoint | undefined,
  refusals: Settings["refusals"],
): void {
  const { request, record, id } = exchange;
  // After a 401 a client gets another token and sends the call again, and this one may have run.
  const mayHaveRun = error.status === 401 && record.worker !== undefined;
  const challenge = !mayHaveRun && guarded && challengeFor(error, guarded);
  if (challenge) exchange.headers.push("www-authenticate", challenge);
  const inBand =
    (refusals ? refusals === "in-band" : PYTHON_SDK.test(request.headers["user-agent"] ?? "")) &&
    record.era === "legacy" &&
    id !== undefined &&
    !challenge &&
    IN_BAND_STATUSES.includes(error.status);
  exchange.fail(error, mayHaveRun || inBand ? 200 : undefined);
}
