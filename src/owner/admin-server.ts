import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import type { Registry } from "prom-client";
import type { PublicAddress } from "../config/public-address.js";
import { readPageFiles } from "../features/status/page-files.js";
import type { Gateway } from "../gateway/gateway.js";
import { createApp, listen } from "../http/fastify-app.js";
import { HostGuard } from "../http/host-guard.js";
import { GatewayError, messageOf, quote, SetupError } from "../protocol/errors.js";
import type { Log } from "../protocol/log.js";
import type { Secrets } from "../secrets/secret.js";
import { adminUrlOf, isAdminToken, type OwnerToken, openOwnerToken } from "./admin-token.js";
import { addOwnerRoutes, type OwnerActions } from "./owner-routes.js";
import type { CallRecord, Palette, Status } from "./status-format.js";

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
const GET_A_TOKEN = {
  remedy: "Get one with `gatehouse token --owner`, or with `gatehouse token --admin` to look only.",
};

export interface AdminServerParts {
  readonly gateway: Gateway;
  readonly address: PublicAddress;
  readonly secrets: Secrets;
  readonly log: Log;
}

export interface AdminContent {
  readonly metrics: Registry;
  readonly owner: OwnerActions;
  status(): Omit<Status, "role">;
  calls(filter: string): CallRecord[];
  palette(): Promise<Palette>;
}

/** The operator's listener. Metrics are open to whoever reaches it; the status page's data needs a token. */
export class AdminServer {
  port = 0;
  readonly #app: FastifyInstance;
  readonly #guard: HostGuard;

  constructor(
    readonly parts: AdminServerParts,
    readonly content: AdminContent,
  ) {
    const { limits, allowHosts } = parts.gateway.routes.settings;
    const names = [...allowHosts, new URL(this.url).hostname];
    this.#guard = new HostGuard({ address: parts.address, allowHosts: names, allowOrigins: [] });
    this.#app = createApp({ limits });
    // Fastify's own answer would parse the body first, and repeat the URL.
    this.#app.addHook("preParsing", async ({ is404 }) => {
      if (is404) throw noSuchRoute();
    });
    this.#app.setErrorHandler((error, _request, reply) => refuse(reply, this.#explain(error)));
    this.#addRoutes();
  }

  get url(): string {
    return adminUrlOf(this.parts.gateway.routes.settings, this.port);
  }

  async listen(port: number): Promise<void> {
    this.port = await listen(this.#app, this.parts.gateway.routes.settings.adminHost, port, "--admin-port");
  }

  async close(): Promise<void> {
    await this.#app.close();
  }

  #addRoutes(): void {
    const { metrics, status, calls, palette, owner } = this.content;
    const app = this.#app;
    // A scraper comes by a pod's address, which no setting names.
    app.get("/metrics", async (_request, reply) => reply.type(metrics.contentType).send(await metrics.metrics()));

    const checkHost = async (request: FastifyRequest, reply: FastifyReply): Promise<void> => {
      reply.headers(HEADERS);
      this.#requireOwnName(request);
    };
    for (const { path, type, body } of readPageFiles())
      app.get(path, { onRequest: checkHost }, (_request, reply) => reply.type(type).send(body));

    void app.register(async (api) => {
      api.decorateRequest("owner");
      api.addHook("onRequest", checkHost).addHook("onRequest", async (request) => {
        request.owner = this.#authenticate(request);
      });
      api.get("/api/status", async (request) => ({ role: request.owner ? "owner" : "admin", ...status() }));
      api.get("/api/palette", () => palette());
      api.get<{ Querystring: { filter?: unknown } }>("/api/calls", async ({ query }) =>
        calls(String(query.filter ?? "")),
      );
      await api.register(async (scope) => addOwnerRoutes(scope, owner));
    });
  }

  /** A browser names the page's own origin when it loads the page's scripts, so each Host may be an Origin too. */
  #requireOwnName({ headers: { host, origin } }: FastifyRequest): void {
    this.#guard.require({ host });
    if (origin === undefined) return;
    try {
      this.#guard.require({ host: origin.replace(/^https?:\/\//, "") });
    } catch {
      const remedy = "The admin port serves only its own page.";
      throw new GatewayError("origin_refused", `The Origin ${quote(origin)} is not allowed.`, { remedy });
    }
  }

  /** Gives nothing for an admin token, and throws unless it is that or an owner's. */
  #authenticate({ headers }: FastifyRequest): OwnerToken | undefined {
    const { secrets } = this.parts;
    const token = /^bearer +(\S+)$/i.exec(headers.authorization ?? "")?.[1];
    if (token === undefined)
      throw new GatewayError("token_missing", "This needs an admin's or owner's token.", GET_A_TOKEN);
    if (isAdminToken(secrets, token)) return undefined;
    const owner = openOwnerToken(secrets, token);
    const problem = "That is not an admin token or an owner's token of this gateway, or it has expired.";
    if (!owner) throw new GatewayError("token_invalid", problem, GET_A_TOKEN);
    const revoked = this.content.owner.whyRevoked(owner);
    if (revoked !== undefined) throw new GatewayError("token_revoked", revoked, GET_A_TOKEN);
    return owner;
  }

  #explain(error: unknown): GatewayError {
    if (error instanceof GatewayError) return error;
    // Redis is away, or a file in the home cannot be used.
    if (error instanceof SetupError)
      return new GatewayError("issuer_unavailable", error.message, { remedy: "`gatehouse status` says more." });
    if (((error as FastifyError).statusCode ?? 500) < 500)
      return new GatewayError("params_invalid", "The request's body cannot be read.", {
        remedy: "Send JSON, as the OpenAPI document describes it.",
      });
    const stack = error instanceof Error ? error.stack : messageOf(error);
    this.parts.log.error({ stack }, "a request to the admin port failed unexpectedly");
    return new GatewayError("internal", "The request failed.", { remedy: "The gateway's log has the cause." });
  }
}

function noSuchRoute(): GatewayError {
  const remedy = "It has the status page at / and metrics at /metrics. Clients use the gateway's own port.";
  return new GatewayError("route_unknown", "This is the admin port.", { remedy });
}

function refuse(reply: FastifyReply, { status, reason, message }: GatewayError): void {
  if (status === 401) reply.header("www-authenticate", 'Bearer realm="gatehouse admin"');
  reply.code(status).headers(HEADERS).send({ reason, message });
}
