import { isDeepStrictEqual } from "node:util";
import { unpack } from "../cluster/hop-format.js";
import type { HopSender } from "../cluster/hop-sender.js";
import type { PublicAddress } from "../config/public-address.js";
import type { ServerSettings, Settings } from "../config/settings.js";
import { JsonObject } from "../json/json-object.js";
import { encode } from "../json/json-text.js";
import type { Call } from "../protocol/call.js";
import type { Caller } from "../protocol/caller.js";
import { withTasksExtension } from "../protocol/capabilities.js";
import { GatewayError } from "../protocol/errors.js";
import { InFlight } from "../protocol/in-flight.js";
import type { Log } from "../protocol/log.js";
import { KINDS, METHODS, TOOLS } from "../protocol/methods.js";
import { Observers } from "../protocol/observers.js";
import { type Reply, resultOf } from "../protocol/reply.js";
import { supportedVersions } from "../protocol/versions.js";
import type { Secrets } from "../secrets/secret.js";
import type { ClusterEvent, Store } from "../storage/store.js";
import type { UpstreamFactory, UpstreamStatus } from "../upstream/upstream.js";
import { Backend, listedPart } from "./backend.js";
import { Continuations, continues, isRetry } from "./continuations.js";
import { DEFINITION_GUARD } from "./definition-guard.js";
import { type Guard, Guards } from "./guard.js";
import { MARKER_GUARD } from "./marker-guard.js";
import { type Delivery, listTools, type OwnTools } from "./own-tools.js";
import { ServerError } from "./pages.js";
import { ALLOWED } from "./policy/policy.js";
import { ConcurrencyLimit, requireRate } from "./quotas.js";
import { ownResult } from "./results.js";
import { type Route, routeOf, taskTarget, withOwnNames } from "./route.js";
import { RoutingTable } from "./routing-table.js";
import { Listener, trySubscription } from "./subscriptions/listener.js";
import { Watches } from "./subscriptions/watches.js";
import { ToolUse } from "./tool-use.js";
import type { Target, View } from "./view.js";

export interface GatewayParts {
  readonly address: PublicAddress;
  readonly secrets: Secrets;
  readonly store: Store;
  readonly hop: HopSender;
  readonly log: Log;
  readonly createUpstream: UpstreamFactory;
  /** Throws if a caller's token no longer holds, and gives false if this replica cannot tell. */
  readonly confirm: (caller: Caller) => boolean;
}

/** The core. It takes a Call through policy and quota to a server, and knows one era only. */
export class Gateway {
  readonly observers: Observers;
  /** The calls that have passed the quota and not ended, but for those that only listen or wait. */
  readonly running = new InFlight<Call>();
  readonly #concurrency = {
    calls: new ConcurrencyLimit("calls in flight", "callsPerPrincipal"),
    streams: new ConcurrencyLimit("open streams", "streamsPerPrincipal"),
    none: undefined,
  };
  readonly #listeners = new Set<Listener>();
  /** Servers that a reload has removed, until their calls have finished. */
  readonly #leaving = new Set<Backend>();
  readonly #guards = new Guards();
  readonly #ownTools: OwnTools[] = [];
  readonly #continuations: Continuations;
  readonly #watches: Watches;
  #routes: RoutingTable;
  #delivery: Delivery | undefined;
  #lastSerial = 0;

  constructor(
    settings: Settings,
    readonly parts: GatewayParts,
  ) {
    const { secrets, store, hop } = parts;
    this.observers = new Observers(parts.log);
    for (const guard of [MARKER_GUARD, DEFINITION_GUARD]) this.#guards.add(guard);
    this.#continuations = new Continuations(secrets, hop, ({ caller, endpoint }) => this.binding(caller, endpoint));
    this.#routes = new RoutingTable(
      settings,
      new Map(settings.servers.map((server) => [server.name, this.#createBackend(server)])),
    );
    this.#watches = new Watches(store, hop.here.replica, (server) => this.#routes.backends.get(server));
    store.subscribe((event) => this.#hear(event));
    for (const backend of this.#routes.backends.values()) {
      backend.lists.awaitStart();
      backend.warmUp();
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

  /** Whether `/mcp` lists only the gateway's own tools, in place of the servers'. */
  get replacesList(): boolean {
    return this.#ownTools.some((tools) => tools.replaceList?.(undefined));
  }

  get ownTools(): readonly OwnTools[] {
    return this.#ownTools;
  }

  /** Takes what the features give, before the first call. */
  extend(guards: readonly Guard[], tools: readonly OwnTools[], delivery?: Delivery): void {
    for (const guard of guards) this.#guards.add(guard);
    this.#ownTools.push(...tools);
    this.#delivery = this.#guards.lastScreen = delivery;
  }

  status(): (UpstreamStatus & Pick<Backend, "refusedQuestions">)[] {
    const backends = [...this.#routes.backends.values()];
    return backends.map(({ upstream, refusedQuestions }) => ({ ...upstream.status(), refusedQuestions }));
  }

  /** Tries the servers that have long failed to start, so that one which has been mended is not reported as failing. */
  async retryServers(): Promise<void> {
    await Promise.all([...this.#routes.backends.values()].map(({ upstream }) => upstream.retry()));
  }

  /** What every seal that a client holds is bound to. */
  binding({ principal }: Caller, endpoint: string | undefined): string[] {
    return [principal, this.parts.address.binding, endpoint === undefined ? "" : `/servers/${endpoint}`];
  }

  /** Where a client's request comes in. For `subscriptions/listen`, `listening` gets the listener once it is acknowledged. */
  serve(request: Call, listening?: (listener: Listener) => void): Promise<Reply> {
    this.observers.started(request);
    const view = this.#routes.viewOf(request.endpoint);
    // One of the gateway's own tools may stand for a call of another.
    const call = this.#ownToolsFor(request, view)?.unwrap?.(request) ?? request;
    return this.#delivery?.deliver(call, view) ?? this.dispatch(call, listening);
  }

  /** Takes a call through every check, in order, and to its server. The first check that fails gives the answer. */
  async dispatch(call: Call, listening?: (listener: Listener) => void): Promise<Reply> {
    const routes = this.#routes;
    const { limits } = routes;
    const { principal } = call.caller;
    const view = routes.viewOf(call.endpoint);

    // Locate, and ask the policy.
    const own = this.#ownToolsFor(call, view);
    const route = own ? undefined : routeOf(call, this.#continuations);
    if (route) call.record.routedAt = performance.now();
    const located = route && (route.task ? taskTarget(route.task, view) : view.locate(call, route.kind, route.name));
    if (located) routes.authorize(call, route.kind, located);

    // Quota.
    const quota = own?.quota ?? (call.method === "subscriptions/listen" ? "streams" : "calls");
    if (limits.requestsPerMinute !== undefined && quota !== "none")
      await requireRate(this.parts.store, principal, call.record, limits.requestsPerMinute);
    this.#concurrency[quota]?.acquire(principal, limits);
    const serial = ++this.#lastSerial;
    if (quota !== "streams") this.running.add(serial, call);
    try {
      if (own) return await own.run(call, view);
      if (!route) return routes.scoped(call, await this.#answer(call, routes, listening));

      // Where only a server knows the name, the first two steps have had to wait for the quota.
      const target = located ?? routes.authorize(call, route.kind, await view.lookUp(call, route.kind, route.name));

      // So has the part of the policy that needs the tool's definition.
      const use = route.kind === "tools" ? new ToolUse(route, target, this) : undefined;
      if (use && routes.policy.inspects(call.caller, target.backend.name)) await routes.authorizeTool(use);

      if (use && route.task) call.onUse?.(use.judged);

      // The guards: markers, pins, the tool's definition, validation and approval. Nothing has reached the server before this.
      const reply = await (use && !route.task ? this.#callTool(use) : this.#forward(route, target));
      return routes.scoped(call, await view.present(call, target.backend, reply));
    } catch (error) {
      if (error instanceof ServerError) return error.reply;
      throw error;
    } finally {
      this.running.take(serial);
      this.#concurrency[quota]?.release(principal);
    }
  }

  /** What takes another replica's request for a worker of this one, or with no server, for a result that it keeps. */
  holderOf(server: string, worker: string): ((call: Call) => Promise<Reply>) | undefined {
    if (server === "") return this.#delivery?.holderOf(worker);
    const backend = this.#routes.backends.get(server);
    return backend?.upstream.holds(worker) ? async (call) => (await backend.send(call, worker)).reply : undefined;
  }

  /** A replica that is stopping still takes such a call, or the result that it waits for would be lost. */
  collects(call: Call): boolean {
    return this.#ownToolsFor(call, this.#routes.viewOf(call.endpoint))?.collects?.(call) ?? false;
  }

  ticketIn({ call, backend }: ToolUse): string | undefined {
    return this.#continuations.ticketIn(call, backend);
  }

  async recheck({ route, target, backend }: ToolUse): Promise<boolean> {
    const routes = this.#routes;
    const { settings } = backend;
    if (routes.backends.get(backend.name) !== backend) return false;
    const again = new ToolUse(route, routes.authorize(route.call, route.kind, target), this);
    await routes.authorizeTool(again);
    again.decision = ALLOWED;
    const passed = ownResult();
    if ((await this.#guards.run(again, async () => passed)) !== passed) return false;
    const unchanged = routes === this.#routes && isDeepStrictEqual(settings, backend.settings);
    return this.parts.confirm(route.call.caller) && unchanged;
  }

  /** Servers whose settings are the same keep their workers, and running calls finish where they are. */
  reconfigure(settings: Settings): void {
    const old = this.#routes;
    const backendFor = (server: ServerSettings): Backend =>
      old.backends.get(server.name) ?? this.#createBackend(server);
    const backends = new Map(settings.servers.map((server) => [server.name, backendFor(server)]));
    this.#routes = new RoutingTable(settings, backends);
    for (const server of settings.servers) {
      const backend = backends.get(server.name) as Backend;
      const added = old.backends.get(server.name) !== backend;
      if (added) this.#watches.renew(server.name);
      const listed = listedPart(backend);
      const restarted = added || backend.reconfigure(server);
      if (added) backend.warmUp();
      if (restarted || !isDeepStrictEqual(listed, listedPart(backend))) this.#announceLists(server.name);
    }
    for (const backend of old.backends.values()) if (backends.get(backend.name) !== backend) this.#remove(backend);
    if (!isDeepStrictEqual(old.settings.policy, settings.policy)) this.#announceLists(undefined);
  }

  /** A feature now screens a server's tools differently, or with no `server`, lists other tools of its own. */
  announceTools(server?: string): void {
    // Otherwise the policy would judge the next call by the hints that the tool had before.
    if (server !== undefined) this.#routes.backends.get(server)?.lists.outdate("tools", undefined);
    this.#announceLists(server, ["tools"]);
  }

  /** Ends every `subscriptions/listen` with a result, which tells its client that nothing was lost. */
  endListeners(): void {
    for (const listener of this.#listeners) listener.end();
  }

  /** Ends every call that waits for the owner as pending, so that its client sends it again. */
  endWaits(): void {
    this.#guards.endWaits();
  }

  async close(): Promise<void> {
    this.endListeners();
    this.endWaits();
    this.#watches.close();
    await Promise.all([...this.#routes.backends.values(), ...this.#leaving].map(({ upstream }) => upstream.close()));
  }

  #ownToolsFor(call: Call, view: View): OwnTools | undefined {
    if (call.method.startsWith("tasks/"))
      return this.#ownTools.find((tools) => tools.claimTask?.(call.params.string("taskId") ?? ""));
    if (call.method !== "tools/call") return undefined;
    const name = call.params.string("name") as string;
    const own = this.#ownTools.find((tools) => tools.claim(name, call, view));
    if (own) call.record.calledAs = call.record.name = name;
    return own;
  }

  #callTool(use: ToolUse): Promise<Reply> {
    if (use.decision.asks && !this.#guards.has("approval"))
      throw new GatewayError("policy_denied", "The call needs the owner's approval, and nothing here can ask for it.");
    const { call, backend } = use;
    call.record.awaitsApproval = use.decision.asks;
    return this.#guards.run(use, () => {
      call.record.awaitsApproval = false;
      call.onUse?.(use.judged);
      return this.#send(call, backend, use.issueTicket);
    });
  }

  async #forward(route: Route, target: Target): Promise<Reply> {
    const { call, task } = route;
    const { backend } = target;
    if (task) return this.#continuations.followTask(call, backend, task);
    if (call.method === "completion/complete") return (await backend.send(withOwnNames(route, target))).reply;
    if (call.method !== "resources/subscribe") return this.#send(withOwnNames(route, target), backend);
    await trySubscription(call, target, this.#watches);
    return ownResult();
  }

  async #send(call: Call, backend: Backend, issueTicket?: () => Promise<string>): Promise<Reply> {
    const served = await (isRetry(call) ? this.#continuations.retry(call, backend) : backend.send(call));
    return continues(served.reply) ? this.#continuations.carryOn(call, backend, served, issueTicket) : served.reply;
  }

  /** Answers a call that is about a whole endpoint, and not about one tool, prompt or resource. */
  async #answer(call: Call, routes: RoutingTable, listening?: (listener: Listener) => void): Promise<Reply> {
    const view = routes.viewOf(call.endpoint);
    const listing = METHODS.get(call.method)?.listing;
    if (listing) return listing === TOOLS ? listTools(call, view, this.#ownTools) : view.list(call, listing);
    if (call.method === "subscriptions/listen") return this.#listen(call, listening);
    // The rest but discovery are a client's own business, such as a ping, and only count against the quota.
    if (call.method !== "server/discover") return ownResult();
    const versions = encode(supportedVersions(routes.settings.modernOnly));
    const discovery = (await view.discover(call)).with("supportedVersions", versions);
    return resultOf(this.#delivery?.makesTasks(view) ? withTasksExtension(discovery) : discovery);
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
    const { store, log, createUpstream } = this.parts;
    const server = settings.name;
    return new Backend(settings, () => this.#routes.limits, log.child({ server }), this.#guards, createUpstream, {
      changed: ({ params, ...change }) => store.publish({ type: "change", server, ...change, params: params.toJson() }),
      announce: (kinds, owner) => this.#announceLists(server, kinds, owner),
    });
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
    for (const listener of uri === undefined ? this.#listeners : this.#watches.followersOf(server, uri))
      listener.hear(server, change);
  }
}
