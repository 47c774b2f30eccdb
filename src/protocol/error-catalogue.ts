export const Code = {
  PARSE_ERROR: -32700,
  INVALID_REQUEST: -32600,
  METHOD_NOT_FOUND: -32601,
  INVALID_PARAMS: -32602,
  INTERNAL_ERROR: -32603,
  HEADER_MISMATCH: -32020,
  MISSING_CAPABILITY: -32021,
  UNSUPPORTED_VERSION: -32022,
  LEGACY_RESOURCE_NOT_FOUND: -32002,
  LEGACY_URL_REQUIRED: -32042,
  // The specification asks that new codes stay outside the range that JSON-RPC reserves.
  UNAUTHENTICATED: -31401,
  FORBIDDEN: -31403,
  RATE_LIMITED: -31429,
  UNAVAILABLE: -31503,
} as const;

export type Fault = "caller" | "server" | "gateway";

export interface ErrorEntry {
  readonly status: number;
  readonly code: number;
  readonly fault: Fault;
  readonly remedy: string;
}

export function entry(status: number, code: number, fault: Fault, remedy: string): ErrorEntry {
  return { status, code, fault, remedy };
}

const CORE_ERRORS = {
  http_invalid: entry(
    400,
    Code.INVALID_REQUEST,
    "caller",
    "Send HTTP/1.1, over TLS only if the gateway has a certificate.",
  ),
  headers_too_large: entry(431, Code.INVALID_REQUEST, "caller", "Send a shorter token, name or mirrored parameter."),
  host_refused: entry(403, Code.FORBIDDEN, "caller", "Use the gateway's public URL, or start it with --allow-host."),
  origin_refused: entry(
    403,
    Code.FORBIDDEN,
    "caller",
    "Start the gateway with --allow-origin to let that page call it.",
  ),
  route_unknown: entry(
    404,
    Code.INVALID_REQUEST,
    "caller",
    "Use /mcp, or /servers/<name>/mcp for one server of a configuration file.",
  ),
  http_method_refused: entry(
    405,
    Code.INVALID_REQUEST,
    "caller",
    "Use POST. GET needs a legacy session, and a session needs no DELETE.",
  ),
  token_missing: entry(401, Code.UNAUTHENTICATED, "caller", "Send one in the header Authorization: Bearer <token>."),
  token_misplaced: entry(
    400,
    Code.UNAUTHENTICATED,
    "caller",
    "Send one token, in one Authorization header, and replace any that has been in a URL.",
  ),
  token_invalid: entry(401, Code.UNAUTHENTICATED, "caller", "Get a new token from an issuer that this gateway trusts."),
  token_expired: entry(401, Code.UNAUTHENTICATED, "caller", "Get a new token."),
  token_revoked: entry(401, Code.UNAUTHENTICATED, "caller", "Ask the gateway's operator for a new token."),
  token_issuer: entry(
    401,
    Code.UNAUTHENTICATED,
    "caller",
    "Get a token from an issuer that this gateway trusts, or trust this one with --issuer.",
  ),
  token_audience: entry(
    401,
    Code.UNAUTHENTICATED,
    "caller",
    "Get a token for this endpoint's URL, or have the operator add the token's audience with --audience.",
  ),
  issuer_unavailable: entry(
    503,
    Code.UNAVAILABLE,
    "gateway",
    "Try again shortly. The operator should check that the gateway can reach the issuer.",
  ),
  media_type: entry(415, Code.INVALID_REQUEST, "caller", "Send plain JSON, with Content-Type: application/json."),
  not_acceptable: entry(406, Code.INVALID_REQUEST, "caller", "Send Accept: application/json, text/event-stream."),
  body_too_large: entry(413, Code.INVALID_REQUEST, "caller", "Send less, or raise limits.requestBytes."),
  upload_timeout: entry(408, Code.INVALID_REQUEST, "caller", "Send the body faster, or raise limits.uploadTimeout."),
  json_invalid: entry(400, Code.PARSE_ERROR, "caller", "Send one JSON-RPC message, as UTF-8."),
  json_too_deep: entry(400, Code.INVALID_REQUEST, "caller", "Flatten the value, or raise limits.nesting."),
  envelope_invalid: entry(400, Code.INVALID_REQUEST, "caller", "Send one JSON-RPC 2.0 message in each request."),
  key_ambiguous: entry(
    400,
    Code.INVALID_REQUEST,
    "caller",
    "Send each key once, spelt as the protocol or the tool spells it.",
  ),
  params_invalid: entry(400, Code.INVALID_PARAMS, "caller", "Correct the request's params."),
  marker_refused: entry(
    400,
    Code.INVALID_PARAMS,
    "caller",
    "Nothing ran. Writing the marker would destroy the secret, so leave that part as it is.",
  ),
  header_mismatch: entry(
    400,
    Code.HEADER_MISMATCH,
    "caller",
    "Send each Mcp-* header once, with the value that the body has.",
  ),
  version_unsupported: entry(400, Code.UNSUPPORTED_VERSION, "caller", "Use a version from data.supported."),
  method_unknown: entry(
    404,
    Code.METHOD_NOT_FOUND,
    "caller",
    "Use a method of the protocol version that the request names.",
  ),
  session_unknown: entry(404, Code.INVALID_REQUEST, "caller", "Send initialize again, without Mcp-Session-Id."),
  policy_denied: entry(403, Code.FORBIDDEN, "caller", "Ask the gateway's operator for a policy rule that allows it."),
  scope_missing: entry(403, Code.FORBIDDEN, "caller", "Get a token that has those scopes."),
  identity_unusable: entry(
    403,
    Code.FORBIDDEN,
    "caller",
    "Get a token with a plain value for that claim, or change the server's env.",
  ),
  credential_missing: entry(
    403,
    Code.FORBIDDEN,
    "caller",
    "Nothing ran. Ask the gateway's operator to set up your credential for that server.",
  ),
  quota_exceeded: entry(429, Code.RATE_LIMITED, "caller", "Wait as long as Retry-After says, or raise that limit."),
  overloaded: entry(
    503,
    Code.UNAVAILABLE,
    "gateway",
    "Nothing ran. Wait as long as Retry-After says, or raise that limit.",
  ),
  draining: entry(
    503,
    Code.UNAVAILABLE,
    "gateway",
    "Nothing ran. Send the request again, to another replica if there is one.",
  ),
  server_unavailable: entry(
    503,
    Code.UNAVAILABLE,
    "server",
    "Nothing ran. Try again shortly; the gateway's log has the server's last stderr lines.",
  ),
  name_unknown: entry(200, Code.INVALID_PARAMS, "caller", "List again, and use a name or URI from the list."),
  capability_missing: entry(
    400,
    Code.MISSING_CAPABILITY,
    "caller",
    "Use a client that declares it. Roots also need --allow-roots on the gateway.",
  ),
  state_invalid: entry(
    400,
    Code.INVALID_PARAMS,
    "caller",
    "Send it back unchanged, as the same principal and with the same call, or start the call again.",
  ),
  answer_unexpected: entry(
    400,
    Code.INVALID_REQUEST,
    "caller",
    "Answer each question once, while its call is open. Between replicas, set --advertise-url.",
  ),
  question_lost: entry(
    200,
    Code.INTERNAL_ERROR,
    "gateway",
    "Start the call again. Between replicas, set --advertise-url.",
  ),
  question_expired: entry(
    200,
    Code.INTERNAL_ERROR,
    "caller",
    "Start the call again and answer sooner, or raise limits.questionTimeout.",
  ),
  question_failed: entry(
    200,
    Code.INTERNAL_ERROR,
    "caller",
    "Start the call again, and answer, decline or cancel the question.",
  ),
  question_unattributed: entry(
    200,
    Code.INTERNAL_ERROR,
    "server",
    "Try again, or set isolation to principal for this server.",
  ),
  task_lost: entry(200, Code.INVALID_PARAMS, "gateway", "Start the task again. Between replicas, set --advertise-url."),
  worker_crashed: entry(
    200,
    Code.INTERNAL_ERROR,
    "server",
    "The call may have run. The gateway's log has the server's last stderr lines.",
  ),
  message_too_large: entry(
    200,
    Code.INTERNAL_ERROR,
    "server",
    "The call may have run. Ask for less, or raise limits.messageBytes.",
  ),
  reply_invalid: entry(200, Code.INTERNAL_ERROR, "server", "Run `gatehouse check` on the server, and tell its makers."),
  timeout: entry(
    200,
    Code.INTERNAL_ERROR,
    "server",
    "The call was cancelled, and may have run in part. Raise --timeout, or have the server report progress.",
  ),
  cancelled: entry(200, Code.INTERNAL_ERROR, "caller", "It may have run in part. Send it again if you still need it."),
  slow_reader: entry(200, Code.INTERNAL_ERROR, "caller", "Read the stream as it arrives, or raise limits.unsentBytes."),
  replica_failed: entry(
    200,
    Code.INTERNAL_ERROR,
    "gateway",
    "The call may have run. Check its effect before you start it again.",
  ),
  shutdown: entry(
    200,
    Code.INTERNAL_ERROR,
    "gateway",
    "The call may have run in part. Raise limits.drainTimeout to give calls longer.",
  ),
  hop_refused: entry(
    403,
    Code.FORBIDDEN,
    "caller",
    "This route is for replicas only. Give them all the same GATEHOUSE_SECRET and a correct clock.",
  ),
  internal: entry(
    500,
    Code.INTERNAL_ERROR,
    "gateway",
    "Look for the request id in the gateway's log, and report it as a bug.",
  ),
} as const;

/** A feature adds its reasons to this type, and its entries through `Feature.errors`. */
export interface Catalogue extends Record<keyof typeof CORE_ERRORS, ErrorEntry> {}

export type Reason = keyof Catalogue;

/** Every error of the gateway's own, by its stable `data.reason`. */
export const ERRORS = CORE_ERRORS as Catalogue;
