import type { FastifyError, FastifyInstance, FastifyPluginAsync, FastifyReply, FastifyRequest } from "fastify";
import { GatewayError, messageOf, SetupError } from "../protocol/errors.js";
import type { Log } from "../protocol/log.js";
import { LedgerError } from "../storage/ledger/ledger.js";
import { type ActionTable, type Actor, requireRole } from "./actions.js";

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // With no policy allowed, the browser refuses to turn any string into markup.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
];

const HEADERS = {
  "content-security-policy": POLICY.join("; "),
  "cache-control": "no-store",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
};

export interface PageOptions {
  readonly actions: ActionTable;
  readonly pages: readonly FastifyPluginAsync[];
  /** Says who sent a request to the API, or throws. */
  authenticate(request: FastifyRequest): Actor | Promise<Actor>;
}

/** The owner's page and its API, which is every action that has a route. */
export async function pageRoutes(app: FastifyInstance, options: PageOptions): Promise<void> {
  const { actions, pages, authenticate } = options;
  app.addHook("onRequest", async (_request, reply) => void reply.headers(HEADERS));
  for (const page of pages) await app.register(page);

  for (const [name, action] of actions.all) {
    const [method, url] = action.route?.split(" ") ?? [];
    if (!method || !url) continue;
    app.route({
      method,
      url,
      // A stranger's body is never read.
      async onRequest(request) {
        if (method !== "GET") requireRole(action, await authenticate(request));
      },
      async handler(request, reply) {
        // The sender's access may have ended while the body was on its way.
        const actor = await authenticate(request);
        const given = { ...Object(method === "GET" ? request.query : request.body), ...Object(request.params) };
        const result = await actions.run(name, given, actor);
        return method === "GET" || action.replies ? result : reply.code(204).send();
      },
    });
  }
}

export function refuse(reply: FastifyReply, { status, reason, message }: GatewayError, more?: object): void {
  if (reason.startsWith("token_")) reply.header("www-authenticate", 'Bearer realm="gatehouse admin"');
  reply
    .code(status)
    .headers(HEADERS)
    .send({ reason, message, ...more });
}

export function explain(error: unknown, log: Log): GatewayError {
  if (error instanceof GatewayError) return error;
  if (error instanceof LedgerError)
    return new GatewayError("issuer_unavailable", error.message, { remedy: "`gatehouse status` says more." });
  if (error instanceof SetupError)
    return new GatewayError("params_invalid", "Nothing was done:", { remedy: error.message });
  if (((error as FastifyError).statusCode ?? 500) < 500)
    return new GatewayError("params_invalid", "The request's body cannot be read.", {
      remedy: "Send JSON, as the OpenAPI document describes it.",
    });
  const stack = error instanceof Error ? error.stack : messageOf(error);
  log.error({ stack }, "a request of the owner's page failed unexpectedly");
  return new GatewayError("internal", "The request failed.", { remedy: "The gateway's log has the cause." });
}
