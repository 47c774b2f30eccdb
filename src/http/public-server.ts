import type { FastifyInstance, FastifyPluginAsync } from "fastify";
import { usesEmbeddedIssuer } from "../auth/issuers/token-verifier.js";
import type { Authenticator } from "../auth/tokens/authenticator.js";
import { HOP_PATH } from "../cluster/hop-format.js";
import type { HopSender } from "../cluster/hop-sender.js";
import type { Limits } from "../config/settings.js";
import { Edge } from "../edge/edge.js";
import type { Gateway } from "../gateway/gateway.js";
import { countRefusals } from "../gateway/quotas.js";
import { GatewayError } from "../protocol/errors.js";
import type { Log } from "../protocol/log.js";
import type { Secrets } from "../secrets/secret.js";
import type { Store } from "../storage/store.js";
import { type AdmittedRequest, withToken } from "./admission.js";
import { type AddressReader, behindProxies, behindTunnel } from "./caller-address.js";
import { Certificate } from "./certificate.js";
import { documents } from "./documents.js";
import { drain } from "./drain.js";
import { type EndpointOptions, Endpoints } from "./endpoints.js";
import type { Exchange } from "./exchange.js";
import { createApp, listen } from "./fastify-app.js";
import { HopRoute } from "./hop-route.js";
import { HostGuard } from "./host-guard.js";
import type { ListCompression } from "./list-compression.js";
import { McpRoute } from "./mcp-route.js";
import { noLogin } from "./no-login.js";
import { type RawRoute, rawRoutes } from "./raw-routes.js";
import { addRequestHooks } from "./request-hooks.js";
import { RequestTracker } from "./request-tracker.js";

export interface PublicServerOptions extends EndpointOptions {
  readonly gateway: Gateway;
  readonly authenticator: Authenticator | undefined;
  readonly secrets: Secrets;
  readonly store: Store;
  readonly ledger: { readonly ready: boolean };
  readonly hop: HopSender;
  readonly log: Log;
}

/** A route under `/` and under `/servers/:name`, whose handler runs once the request's token holds. */
export interface EndpointRoute {
  readonly path: string;
  /** Left out, it takes every method. */
  readonly method?: string;
  handle(request: AdmittedRequest): Promise<void>;
}

/** What a feature adds to the public listeners. */
export interface HttpExtension {
  /** They are behind the check of Host and Origin, and need no token. */
  readonly routes?: FastifyPluginAsync;
  readonly endpointRoutes?: readonly EndpointRoute[];
  /** Takes a message that the feature has sent from another replica with `hop.relay`, and says whether it could. */
  relayed?(message: unknown): boolean;
}

/** The listeners that clients reach, and all their routes. */
export class PublicServer {
  readonly gateway: Gateway;
  readonly tracker: RequestTracker;
  readonly endpoints: Endpoints;
  readonly certificate: Certificate | undefined;
  port = 0;
  readonly #apps: FastifyInstance[] = [];
  readonly edge: Edge;
  #extensions: readonly HttpExtension[] = [];
  #compression: ListCompression | undefined;

  constructor(readonly options: PublicServerOptions) {
    const { gateway, settings, secrets, store, hop, log } = options;
    const limits = (): Limits => settings().limits;
    const hasRemoteServer = (): boolean =>
      [...gateway.routes.backends.values()].some(({ upstream }) => upstream.opens === "session");
    const tracker = new RequestTracker(hop.here.replica, limits, gateway.observers, log, hasRemoteServer);
    gateway.observers.add(countRefusals(store, limits));
    this.gateway = gateway;
    this.tracker = tracker;
    const { tls } = settings();
    this.certificate = tls && new Certificate(tls, log);
    this.endpoints = new Endpoints(options);
    this.edge = new Edge({
      ...{ gateway, secrets, store, hop, limits, modernOnly: settings().modernOnly },
      requireOpen(call) {
        if (tracker.refusing && !(call && gateway.collects(call)))
          throw new GatewayError("draining", "This replica is shutting down.");
      },
    });
  }

  async listen(extensions: readonly HttpExtension[]): Promise<void> {
    this.#extensions = extensions;
    const { tracker } = this;
    const { address, hop } = this.options;
    const { host, port, compress, trustProxy = [] } = this.options.settings();
    if (compress) this.#compression = new (await import("./list-compression.js")).ListCompression();
    const addressOf = behindProxies(trustProxy);
    const app = this.#build(this.certificate, addressOf);
    // Another replica comes by an address, not by the public name, so it skips the Host check.
    if (hop.here.address !== undefined) {
      const route = new HopRoute(tracker, {
        sealer: hop.sealer,
        questions: this.edge.legacy.questions,
        deliver: (message) => extensions.some(({ relayed }) => relayed?.(message)),
        gateway: this.gateway,
      });
      const routes = [{ method: "POST", url: HOP_PATH, serve: (exchange: Exchange) => route.handle(exchange) }];
      app.register(rawRoutes, { tracker, addressOf, routes });
    }
    this.port = await listen(app, host, port, "--port");
    address.port = this.port;
  }

  /**
   * Serves the same routes, but for the hop, over plain HTTP on a free loopback port, and gives the port.
   * The caller's address is the last one in `addressHeader`.
   */
  listenForTunnel(addressHeader: string): Promise<number> {
    return listen(this.#build(undefined, behindTunnel(addressHeader)), "127.0.0.1", 0, "--tunnel");
  }

  /** Lets running calls finish, within the limits, and then stops listening. */
  async close(): Promise<void> {
    if (this.port !== 0) await drain(this.gateway, this.tracker, this.options.settings());
    await Promise.all(this.#apps.map((app) => app.close()));
    this.tracker.close();
  }

  #mcpRoutes(): RawRoute[] {
    const { endpoints, tracker } = this;
    const { refusals, jsonReplies } = this.options.settings();
    const admission = { endpoints, tracker, refusals, authenticator: this.options.authenticator };
    const mcp: EndpointRoute = { path: "/mcp", handle: new McpRoute(this.edge, jsonReplies, this.#compression).serve };
    return [mcp, ...this.#extensions.flatMap(({ endpointRoutes = [] }) => endpointRoutes)].flatMap(
      ({ path, method, handle }) =>
        [path, `/servers/:name${path}`].map((url) => ({ url, method, serve: withToken(admission, handle) })),
    );
  }

  #build(certificate: Certificate | undefined, addressOf: AddressReader): FastifyInstance {
    const { gateway, tracker, endpoints } = this;
    const { address, authenticator } = this.options;
    const settings = this.options.settings();
    const guard = new HostGuard({ ...settings, address });
    const routes = this.#mcpRoutes();

    const app = createApp({ certificate, limits: settings.limits, basePath: address.basePath });
    this.#apps.push(app);
    tracker.connections.watch(app.server);
    // Probes come by an address too.
    app.get("/healthz", (_request, reply) => reply.send({ status: "ok" }));
    app.get("/readyz", (_request, reply) => {
      // A balancer sends no call that would try them.
      if (!gateway.ready) void gateway.retryServers();
      const lacking = !this.options.ledger.ready
        ? "the ledger has not been read"
        : !gateway.ready && "no worker is ready";
      const status = tracker.draining ? "draining" : lacking || "ready";
      return status === "ready" ? reply.send({ status }) : reply.code(503).header("retry-after", 1).send({ status });
    });
    app.register(async (guarded) => {
      addRequestHooks(guarded, { guard, tracker, addressOf });
      guarded.register(rawRoutes, { tracker, addressOf, routes });
      guarded.register(documents, { endpoints, authenticator });
      if (usesEmbeddedIssuer(settings) && authenticator?.issuerNames.length === 0) guarded.register(noLogin);
      for (const { routes } of this.#extensions) if (routes) guarded.register(routes);
    });
    return app;
  }
}
