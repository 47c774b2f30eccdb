import { endpointPath } from "../../http/endpoints.js";
import type { RequestTracker } from "../../http/request-tracker.js";
import { AdminServer, type AdminServerParts } from "../../owner/admin-server.js";
import { type Health, verdictOf } from "../../owner/health.js";
import type { OwnerActions } from "../../owner/owner-routes.js";
import { recipesFor } from "../../owner/recipes.js";
import { serverRecords } from "../../owner/server-records.js";
import type { Status } from "../../owner/status-format.js";
import type { Observer } from "../../protocol/call.js";
import { PRODUCT } from "../../protocol/product.js";
import type { Store } from "../../storage/store.js";
import { addReadings, Metrics } from "../metrics/metrics.js";
import { Activity } from "./activity.js";
import { PaletteSurvey } from "./palette-survey.js";
import { WINDOW_MS } from "./timeline.js";

interface AdminParts extends AdminServerParts {
  readonly store: Store;
  readonly health: Health;
}

/** All that `--admin-port` turns on. Without it, none of this is loaded. */
export class Admin {
  readonly #metrics = new Metrics();
  readonly #activity = new Activity();
  readonly observers: readonly Observer[] = [this.#metrics, this.#activity];
  readonly #startedAt = Date.now();
  #listener: AdminServer | undefined;

  constructor(
    readonly port: number,
    readonly parts: AdminParts,
  ) {}

  async listen(tracker: RequestTracker, tunnel: () => Status["tunnel"], owner: OwnerActions): Promise<AdminServer> {
    const { gateway, store } = this.parts;
    const survey = new PaletteSurvey(gateway, store);
    this.#listener = new AdminServer(this.parts, {
      metrics: addReadings(this.#metrics.registry, {
        servers: () => gateway.status(),
        streams: () => tracker.streams,
        tunnel,
        waitingForApproval: () => gateway.waitingForApproval,
        redis: store.link,
      }),
      status: () => ({ ...this.#status(tracker, survey), tunnel: tunnel() }),
      palette: () => survey.measure(),
      calls: (filter) => this.#activity.find(filter),
      owner,
    });
    await this.#listener.listen(this.port);
    return this.#listener;
  }

  async close(): Promise<void> {
    this.#activity.close();
    await this.#listener?.close();
  }

  #status(tracker: RequestTracker, survey: PaletteSurvey): Omit<Status, "role"> {
    const { timeline, calls, problems } = this.#activity;
    const { gateway, address, health } = this.parts;
    const { concerns } = health;
    return {
      verdict: verdictOf(concerns),
      concerns,
      version: PRODUCT.version,
      replica: tracker.replica,
      url: address.url + endpointPath(undefined),
      time: Date.now(),
      startedAt: this.#startedAt,
      asks: gateway.routes.policy.asks,
      draining: tracker.draining,
      streams: tracker.streams,
      servers: serverRecords(gateway.routes),
      windowMs: WINDOW_MS,
      timeline: timeline.points,
      calls,
      problems,
      recipes: recipesFor(gateway.routes.settings, address.url, gateway.routes.policy.scopesFor(undefined)),
      paletteVersion: survey.version,
    };
  }
}
