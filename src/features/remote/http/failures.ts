// What a request that got no answer means for its call, and for the server's health.

import { replyIn } from "../../../protocol/envelope.js";
import { GatewayError, quote } from "../../../protocol/errors.js";
import { NoAnswerError, type ServerFault } from "../../../upstream/connector.js";
import { parseLine } from "../../../upstream/dialects/server-lines.js";
import { faultIn, NOTHING_RAN } from "../errors.js";
import type { HttpRequest } from "./session.js";

const CHECK_ENTRY = "Check that the server is up, and that its `url` and `headers` are right.";
const OLD_TRANSPORT = {
  problem: "speaks HTTP+SSE, a deprecated transport that the gateway does not use",
  remedy:
    "Write its Streamable HTTP URL, which often ends in /mcp in place of /sse. " +
    "If it has none, run it through mcp-remote as a stdio server.",
};

/** Completes "The server …". */
export function describeFailure({ response, target, credential }: HttpRequest): string {
  const { sent, status, failure, overflow, succeeded, events } = response;
  if (!sent) return `could not be reached (${failure})`;
  if (response.namesEndpoint) return OLD_TRANSPORT.problem;
  if (overflow) return `sent more than limits.${overflow} allows`;
  if (response.refused) return `refused the gateway's credentials (${status})`;
  if (target)
    return `redirects (${status}) to ${quote(credential.masker.maskLine(target.href, target.href.length))}, which is not followed`;
  if (status !== 0 && !succeeded)
    return `answered with status ${status}${wordsIn(credential.mask(response.errorBody))}`;
  if (failure !== undefined) return `broke off before it answered (${failure})`;
  return events ? "ended its stream with no answer" : `answered with status ${status}, but with no answer of MCP's`;
}

function wordsIn(body: string): string {
  const message = parseLine(body);
  const words = message && replyIn(message)?.body.string("message");
  return words ? ` and the error ${quote(words)}` : "";
}

/** What the owner can do, where that is more than to check the entry. */
function remedyFor({ response, target }: HttpRequest): string | undefined {
  if (response.namesEndpoint) return OLD_TRANSPORT.remedy;
  return target && "If that is the right server, write it as the entry's `url`.";
}

/** The error of a refusal that the credential can explain better than its status does. */
function credentialError(request: HttpRequest): GatewayError | undefined {
  const { error, response, credential } = request;
  return error ?? (response.refused ? credential.explain?.(response.status, request.challenge) : undefined);
}

/** Only a request that never left says that nothing ran. A proxy may give any status after the server has acted. */
export function errorOf(server: string, request: HttpRequest): GatewayError {
  const explained = credentialError(request);
  if (explained) return explained;
  const { sent, overflow, refused } = request.response;
  const problem = `The server ${quote(server)} ${describeFailure(request)}.`;
  if (!sent) return new GatewayError("server_unavailable", problem, { remedy: NOTHING_RAN, retryAfterSeconds: 1 });
  if (overflow) return new GatewayError("message_too_large", problem);
  if (refused) return new GatewayError("remote_refused", problem);
  const remedy = remedyFor(request);
  return new NoAnswerError("remote_failed", problem, remedy ? { remedy } : {});
}

/** For a request of the handshake. */
export function faultOf(server: string, request: HttpRequest): ServerFault {
  const error = credentialError(request);
  if (error) return faultIn(error);
  const problem = describeFailure(request);
  const remedy = remedyFor(request);
  const details = { remedy: remedy ?? NOTHING_RAN, retryAfterSeconds: 1 };
  const { refused, namesEndpoint } = request.response;
  const usual = refused ? `Check its \`headers\`, or run \`gatehouse login ${server}\`.` : CHECK_ENTRY;
  return {
    problem,
    remedy: remedy ?? usual,
    needsOwner: namesEndpoint,
    error: new GatewayError("server_unavailable", `The server ${quote(server)} ${problem}.`, details),
  };
}
