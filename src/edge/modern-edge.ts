import type { JsonObject } from "../json/json-object.js";
import type { ClientMessage, ClientRequest } from "../protocol/client-message.js";
import { GatewayError } from "../protocol/errors.js";
import { requireAgreement, singleHeader } from "../protocol/header-agreement.js";
import { Meta } from "../protocol/meta-keys.js";
import { METHODS } from "../protocol/methods.js";
import { resultOf, withMeta } from "../protocol/reply.js";
import {
  type ClientContext,
  readModernContext,
  requireKnownMethod,
  unsupportedVersion,
} from "../protocol/request-rules.js";
import { MODERN_VERSION, supportedVersions } from "../protocol/versions.js";
import { type EdgeHost, toCall } from "./edge-host.js";
import type { RequestContext } from "./responder.js";

/** Serves one message of a 2026-07-28 client. The first check that fails throws. */
export async function serveModern(host: EdgeHost, incoming: RequestContext, message: ClientMessage): Promise<void> {
  const { responder, mirrors } = incoming;
  if (message.kind === "response") {
    throw new GatewayError(
      "envelope_invalid",
      "A client of this protocol version answers with inputResponses, not with a response.",
    );
  }
  if (message.kind === "notification") {
    const named = message.meta.string(Meta.VERSION);
    requireAgreement({ ...mirrors, required: false }, message, named);
    const version = named ?? singleHeader(mirrors.headers, "mcp-protocol-version");
    const supported = supportedVersions(host.modernOnly);
    if (version !== undefined && !supported.includes(version)) throw unsupportedVersion(version, supported);
    return responder.acknowledge();
  }
  const context = readModernContext(message.meta);
  requireAgreement(mirrors, message, context.version);
  if (context.version !== MODERN_VERSION) throw unsupportedVersion(context.version, supportedVersions(host.modernOnly));
  requireKnownMethod(message, "modern");
  if (message.method === "subscriptions/listen") return listen(host, incoming, message, context);
  const call = toCall(incoming, message, context);
  if (!continuesEarlierCall(message)) host.requireOpen(call);
  responder.reply(await host.gateway.serve(call));
}

function continuesEarlierCall({ method, params }: ClientRequest): boolean {
  return METHODS.get(method)?.asks
    ? (params.get("requestState")?.startsWith('"') ?? false)
    : method.startsWith("tasks/");
}

async function listen(
  host: EdgeHost,
  incoming: RequestContext,
  request: ClientRequest,
  context: ClientContext,
): Promise<void> {
  const { responder } = incoming;
  host.requireOpen();
  if (!responder.canStream)
    throw new GatewayError("not_acceptable", "subscriptions/listen is answered with an event stream.");
  const tagged = (holder: JsonObject): JsonObject => withMeta(holder, Meta.SUBSCRIPTION_ID, request.id);
  const reply = await host.gateway.serve(
    toCall(incoming, request, context, (method, params) => responder.notify(method, tagged(params))),
  );
  responder.reply(reply.kind === "result" ? resultOf(tagged(reply.body)) : reply);
}
