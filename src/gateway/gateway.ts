import { isDeepStrictEqual } from "node:util";
import { unpack } from "../cluster/hop-format.js";
import type { HopSender } from "../cluster/hop-sender.js";
import type { PublicAddress } from "../config/public-address.js";
import type { ServerSettings, Settings } from "../config/settings.js";
import type { ApprovalGate } from "../features/approvals/guard.js";
import type { ToolPins } from "../features/pins/tool-pins.js";
import { SEARCH_LIST, ToolSearch } from "../features/search/search-tools.js";
import { JsonObject } from "../json/json-object.js";
import { encode } from "../json/json-text.js";
import type { Call } from "../protocol/call.js";
import type { Caller } from "../protocol/caller.js";
import type { Log } from "../protocol/log.js";
import { KINDS, METHODS, TOOLS } from "../protocol/methods.js";
import { type Reply, resultOf } from "../protocol/reply.js";
import { supportedVersions } from "../protocol/versions.js";
import type { Secrets } from "../secrets/secret.js";
import type { ClusterEvent, Store } from "../storage/store.js";
import { canReconfigure, type UpstreamFactory, type UpstreamStatus } from "../upstream/upstream.js";
import { Backend, listedPart } from "./backend.js";
import { Continuations } from "./continuations.js";
import { ServerError } from "./pages.js";
import { ConcurrencyLimit, requireRate } from "./quotas.js";
import { ownResult } from "./results.js";
import { type Route, routeOf, taskTarget, withOwnNames } from "./route.js";
import { RoutingTable } from "./routing-table.js";
import { Listener, trySubscription } from "./subscriptions/listener.js";
import { Watches } from "./subscriptions/watches.js";
import { ToolChecks } from "./tool-checks.js";
import type { Target } from "./view.js";

export interface GatewayParts {
  readonly address: PublicAddress;
  readonly secrets: Secrets;
  readonly store: Store;
  readonly hop: HopSender;
  readonly log: Log;
  readonly pins: ToolPins;
  readonly createUpstream: UpstreamFactory;
  /** Loads approvals. It is called only when a call needs one. */
  readonly approvalGate: () => Promise<ApprovalGate>;
  /** Throws if a caller's token no longer holds, and gives false if this replica cannot tell. */
  readonly confirm: (caller: Caller) => boolean;
}

/** The core. It takes a Call through policy and quota to a server, and knows one era only. */
export class Gateway {
  readonly #calls = new ConcurrencyLimit("calls in flight", "callsPerPrincipal");
  readonly #streams = new ConcurrencyLimit("open streams", "streamsPerPrincipal");
  readonly #listeners = new Set<Listener>();
  /** Servers that a reload has removed, until their calls have finished. */
  readonly #leaving = new Set<Backend>();
  readonly #toolChecks = new ToolChecks();
  readonly #search = new ToolSearch();
  readonly #continuations: Continuations;
  readonly #watches: Watches;
  #routes: RoutingTable;
  #approvalGate: ApprovalGate | undefined;

  constructor(
    settings: Settings,
    readonly parts: GatewayParts,
  ) {
    const { secrets, store, hop } = parts;
    this.#continuations = new Continuations(secrets, hop, ({ caller, endpoint }) => this.binding(caller, endpoint));
    this.#routes = new RoutingTable(
      settings,
      new Map(settings.servers.map((server) => [server.name, this.#createBackend(server)])),
    );
    this.#watches = new Watches(store, hop.here.replica, (server) => this.#routes.backends.get(server));
    store.subscribe((event) => this.#hear(event));
    for (const backend of this.#routes.backends.values()) {
      backend.lists.awaitStart();
      this.#warmUp(backend);
    }
  }

  get routes(): RoutingTable {
    return this.#routes;
  }

  /** One broken server does not make a palette unfit. */
  get ready(): boolean {
    const states = [...this.#routes.backends.values()].map(({ upstream }) => upstream.state);
    return states.length === 0 || states.includes("ready") || states.includes("dormant");
  }

  get waitingForApproval(): number {
    return this.#approvalGate?.waiting ?? 0;
  }

  status(): (UpstreamStatus & Pick<Backend, "refusedQuestions">)[] {
    const backends = [...this.#routes.backends.values()];
    return backends.map(({ upstream, refusedQuestions }) => ({ ...upstream.status(), refusedQuestions }));
  }

  /** What every seal that a client holds is bound to. */
  binding({ principal }: Caller, endpoint: string | undefined): string[] {
    return [principal, this.parts.address.binding, endpoint === undefined ? "" : `/servers/${endpoint}`];
  }

  /**
   * Takes a call through every check, in order, and to its server. The first check that fails gives the answer.
   * For `subscriptions/listen`, `listening` gets the listener once it has been acknowledged.
   */
  async dispatch(call: Call, listening?: (listener: Listener) => void): Promise<Reply> {
    const routes = this.#routes;
    const { limits } = routes;
    const { principal } = call.caller;
    const view = routes.viewOf(call.endpoint);

    // Locate, and ask the policy.
    const route = routeOf(call, routes.searches(call.endpoint), this.#continuations);
    if (route) call.record.routedAt = performance.now();
    const located =
      route && (route.task ? taskTarget(route.task, view, this.#leaving) : view.locate(call, route.kind, route.name));
    if (located) routes.authorize(call, route.kind, located);

    // Quota.
    if (limits.requestsPerMinute !== undefined)
      await requireRate(this.parts.store, principal, call.record, limits.requestsPerMinute);
    const concurrency = call.method === "subscriptions/listen" ? this.#streams : this.#calls;
    concurrency.acquire(principal, limits);
    try {
      if (!route) return routes.scoped(call, await this.#answer(call, routes, listening));

      // Where only a server knows the name, the first two steps have had to wait for the quota.
      const target = located ?? routes.authorize(call, route.kind, await view.lookUp(call, route.kind, route.name));

      // So has the part of the policy that needs the tool's definition.
      const inspected = route.kind === "tools" && routes.policy.inspects(call.caller, target.backend.name);
      const decision = inspected ? await routes.authorizeTool(route, target) : "allow";

      // The tool's own checks.
      const mistake = call.method === "tools/call" && (await this.#toolChecks.run(route, target, view.listedOnly));
      if (mistake) return mistake;

      // Approval. Nothing has reached the server before this.
      const reply = await (decision === "ask" ? this.#forwardIfApproved(route, target) : this.#forward(route, target));
      return routes.scoped(call, await view.present(call, target.backend, reply));
    } catch (error) {
      if (error instanceof ServerError) return error.reply;
      throw error;
    } finally {
      concurrency.release(principal);
    }
  }

  /** Servers whose settings are the same keep their workers, and running calls finish where they are. */
  reconfigure(settings: Settings): void {
    const old = this.#routes;
    const backendFor = (server: ServerSettings): Backend => {
      const known = old.backends.get(server.name);
      return known && canReconfigure(known.settings, server) ? known : this.#createBackend(server);
    };
    const backends = new Map(settings.servers.map((server) => [server.name, backendFor(server)]));
    this.#routes = new RoutingTable(settings, backends);
    for (const server of settings.servers) {
      const backend = backends.get(server.name) as Backend;
      const added = old.backends.get(server.name) !== backend;
      if (added) this.#watches.renew(server.name);
      const relisted = !isDeepStrictEqual(listedPart(server), listedPart(backend.settings));
      const restarted = added || backend.reconfigure(server);
      if (restarted) this.#warmUp(backend);
      if (restarted || relisted) this.#announceLists(server.name);
    }
    for (const backend of old.backends.values()) if (backends.get(backend.name) !== backend) this.#remove(backend);
    const viewOf = ({ policy, disclosure }: Settings): unknown => ({ policy, disclosure });
    if (!isDeepStrictEqual(viewOf(old.settings), viewOf(settings))) this.#announceLists(undefined);
  }

  /** The owner has accepted tools that were hidden. */
  announcePinnedTools(): void {
    for (const { name, settings, lists } of this.#routes.backends.values()) {
      if (!settings.pinTools) continue;
      // Otherwise the policy would judge the next call by the hints that the tool had before.
      lists.outdate("tools", undefined);
      this.#announceLists(name, ["tools"]);
    }
  }

  /** Ends every `subscriptions/listen` with a result, which tells its client that nothing was lost. */
  endListeners(): void {
    for (const listener of this.#listeners) listener.end();
  }

  /** Ends every call that waits for the owner as pending, so that its client sends it again. */
  endApprovalWaits(): void {
    this.#approvalGate?.endWaits();
  }

  async close(): Promise<void> {
    this.endListeners();
    this.endApprovalWaits();
    this.#watches.close();
    await Promise.all([...this.#routes.backends.values(), ...this.#leaving].map(({ upstream }) => upstream.close()));
    await Promise.all([this.#toolChecks.close(), this.#continuations.close()]);
  }

  #forward(route: Route, target: Target): Promise<Reply> {
    const { call, task } = route;
    const { backend } = target;
    if (task) return this.#continuations.followTask(call, backend, task);
    if (call.method === "completion/complete")
      return backend.send(withOwnNames(route, target)).then(({ reply }) => reply);
    if (call.method !== "resources/subscribe") return this.#continuations.send(withOwnNames(route, target), backend);
    return trySubscription(call, target, this.#watches).then(() => ownResult());
  }

  async #forwardIfApproved(route: Route, target: Target): Promise<Reply> {
    const { backend } = target;
    const { settings } = backend;
    this.#approvalGate ??= await this.parts.approvalGate();
    // A reload or a revocation may have come while the call waited.
    const recheck = async (): Promise<boolean> => {
      const { call, kind } = route;
      const routes = this.#routes;
      if (routes.backends.get(backend.name) !== backend) return false;
      await routes.authorizeTool(route, routes.authorize(call, kind, target));
      if (await this.#toolChecks.run(route, target, routes.viewOf(call.endpoint).listedOnly)) return false;
      return (
        this.parts.confirm(call.caller) && routes === this.#routes && isDeepStrictEqual(settings, backend.settings)
      );
    };
    const call = withOwnNames(route, target);
    return this.#approvalGate.send({ call, backend, continuations: this.#continuations, recheck });
  }

  /** Answers a call that is about a whole endpoint, and not about one tool, prompt or resource. */
  async #answer(call: Call, routes: RoutingTable, listening?: (listener: Listener) => void): Promise<Reply> {
    const view = routes.viewOf(call.endpoint);
    const listing = METHODS.get(call.method)?.listing;
    if (listing) return listing === TOOLS && routes.searches(call.endpoint) ? SEARCH_LIST : view.list(call, listing);
    if (call.method === "tools/call") return this.#search.answer(call, view);
    if (call.method === "subscriptions/listen") return this.#listen(call, listening);
    // The rest but discovery are a client's own business, such as a ping, and only count against the quota.
    if (call.method !== "server/discover") return ownResult();
    const versions = encode(supportedVersions(routes.settings.modernOnly));
    return resultOf((await view.discover(call)).with("supportedVersions", versions));
  }

  async #listen(call: Call, listening?: (listener: Listener) => void): Promise<Reply> {
    const listener = new Listener(call, () => this.#routes, this.#watches);
    this.#listeners.add(listener);
    try {
      return await listener.run(listening);
    } finally {
      this.#listeners.delete(listener);
    }
  }

  #createBackend(settings: ServerSettings): Backend {
    const { store, log, pins, createUpstream } = this.parts;
    const server = settings.name;
    return new Backend(settings, () => this.#routes.limits, log.child({ server }), pins, createUpstream, {
      changed: ({ params, ...change }) => store.publish({ type: "change", server, ...change, params: params.toJson() }),
      announce: (kinds, owner) => this.#announceLists(server, kinds, owner),
    });
  }

  /** A lone server is started in any case, so that a wrong command shows at once. */
  #warmUp({ settings, upstream }: Backend): void {
    if (!settings.lazy && (settings.isolation !== "principal" || !this.#routes.settings.palette)) upstream.warmUp();
  }

  #remove(backend: Backend): void {
    this.#announceLists(backend.name);
    for (const listener of this.#listeners) if (listener.call.endpoint === backend.name) listener.end();
    this.#leaving.add(backend);
    void backend.upstream.close({ drain: true }).then(() => this.#leaving.delete(backend));
  }

  #announceLists(server: string | undefined, kinds = KINDS, owner?: string): void {
    for (const listener of this.#listeners)
      for (const kind of kinds) listener.hear(server, { kind, owner, params: JsonObject.EMPTY });
  }

  #hear(event: ClusterEvent): void {
    if (event.type !== "change") return;
    const { server, kind, uri, owner } = event;
    const backend = this.#routes.backends.get(server);
    if (!backend) return;
    if (uri === undefined) backend.lists.outdate(kind, owner);
    const change = { kind, uri, owner, params: unpack(event.params) };
    for (const listener of this.#listeners) listener.hear(server, change);
  }
}
