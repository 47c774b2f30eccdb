import type { FastifyInstance, FastifyPluginAsync, FastifyRequest } from "fastify";
import { createApp, listen } from "../http/fastify-app.js";
import { HostGuard } from "../http/host-guard.js";
import { GatewayError, quote } from "../protocol/errors.js";
import type { Log } from "../protocol/log.js";
import type { ActionContext, ActionTable, Actor } from "./actions.js";
import { adminUrlOf, ownerOf } from "./admin-token.js";
import { explain, pageRoutes, refuse } from "./page-routes.js";

export interface AdminServerOptions extends ActionContext {
  readonly actions: ActionTable;
  readonly log: Log;
}

/** The operator's listener. Metrics are open to whoever reaches it; the status page's data needs a token. */
export class AdminServer {
  port = 0;
  readonly #app: FastifyInstance;
  readonly #guard: HostGuard;

  constructor(readonly options: AdminServerOptions) {
    const { limits, allowHosts } = options.settings();
    const names = [...allowHosts, new URL(this.url).hostname];
    this.#guard = new HostGuard({ address: options.address, allowHosts: names, allowOrigins: [] });
    this.#app = createApp({ limits });
    // Fastify's own answer would parse the body first, and repeat the URL.
    this.#app.addHook("preParsing", async ({ is404 }) => {
      if (is404) throw noSuchRoute();
    });
    this.#app.setErrorHandler((error, _request, reply) => refuse(reply, explain(error, options.log)));
  }

  get url(): string {
    return adminUrlOf(this.options.settings(), this.port);
  }

  /** `open` are the routes with no check of the Host, since a scraper comes by a pod's address. */
  async listen(pages: readonly FastifyPluginAsync[], open: readonly FastifyPluginAsync[]): Promise<void> {
    const { actions, settings } = this.options;
    for (const routes of open) this.#app.register(routes);
    this.#app.register(async (guarded) => {
      guarded.addHook("onRequest", async (request) => this.#requireOwnName(request));
      await pageRoutes(guarded, { actions, pages, authenticate: (request) => this.#authenticate(request) });
    });
    const { adminHost, adminPort = 0 } = settings();
    this.port = await listen(this.#app, adminHost, adminPort, "--admin-port");
  }

  async close(): Promise<void> {
    await this.#app.close();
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

  async #authenticate({ headers }: FastifyRequest): Promise<Actor> {
    const { grant, role } = await ownerOf(this.options, headers.authorization);
    return { role, by: role === "owner" ? "owner-token" : "admin-token", tokenId: grant.id };
  }
}

function noSuchRoute(): GatewayError {
  const remedy = "It has the status page at / and metrics at /metrics. Clients use the gateway's own port.";
  return new GatewayError("route_unknown", "This is the admin port.", { remedy });
}
