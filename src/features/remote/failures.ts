// What a request that got no answer means for its call. The server's own words stay out: they may repeat a credential.

import { GatewayError, quote } from "../../protocol/errors.js";
import { EVENT_LINES, type HttpRequest } from "./endpoint.js";

export const NOTHING_RAN = "Nothing ran. Try again shortly; the gateway's log has more.";

/** `problem` completes "The server …". The catalogue's remedy speaks of stderr, which a remote server has none of. */
export function unreachable(server: string, problem: string, retryAfterSeconds = 1): GatewayError {
  const details = { remedy: NOTHING_RAN, retryAfterSeconds };
  return new GatewayError("server_unavailable", `The server ${quote(server)} ${problem}.`, details);
}

/** The server no longer knows the session, and so has not run the call. */
export class SessionLost extends GatewayError {
  constructor(server: string) {
    super("remote_failed", `The server ${quote(server)} has lost the gateway's session (404).`, {
      remedy: "Send the call again.",
    });
  }
}

export function isRefusal({ status }: HttpRequest): boolean {
  return status === 401 || status === 403;
}

/** Completes "The server …". */
export function describeFailure(request: HttpRequest): string {
  const { sent, status, failure, overflow, succeeded, streams } = request;
  if (!sent) return `could not be reached (${failure})`;
  if (overflow === "lines") return `sent an event of more than ${EVENT_LINES} lines`;
  if (overflow) return `sent more than limits.${overflow} allows`;
  if (isRefusal(request)) return `refused the gateway's credentials (${status})`;
  if (status >= 300 && status < 400) return `redirects (${status}), which is not followed. Write its final URL`;
  if (status !== 0 && !succeeded) return `answered with status ${status}`;
  if (failure !== undefined) return `broke off before it answered (${failure})`;
  return streams ? "ended its stream with no answer" : `answered with status ${status}, but with no answer of MCP's`;
}

/** Only a request that never left says that nothing ran. A proxy may give any status after the server has acted. */
export function errorOf(server: string, request: HttpRequest): GatewayError {
  if (!request.sent) return unreachable(server, describeFailure(request));
  const problem = `The server ${quote(server)} ${describeFailure(request)}.`;
  if (request.overflow) return new GatewayError("message_too_large", problem);
  return new GatewayError(isRefusal(request) ? "remote_refused" : "remote_failed", problem);
}
