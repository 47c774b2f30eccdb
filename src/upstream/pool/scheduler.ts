import type { Call } from "../../protocol/call.js";
import { type Caller, NOBODY } from "../../protocol/caller.js";
import { METHODS } from "../../protocol/methods.js";
import { requireIssuer } from "../caller-values.js";
import type { Connector } from "../connector.js";
import { isPooledNexus, NEXUS_WORKERS } from "../dialects/nexus.js";
import { failedToStart, noRoom, overloaded, unavailable } from "../errors.js";
import { FULL_MS, RECENT_MS } from "../health.js";
import type { ChangedInterests } from "../interests.js";
import type { UpstreamState } from "../upstream.js";
import { KeptLists } from "./kept-lists.js";
import type { PoolContext } from "./pool-context.js";
import { Supervisor } from "./supervisor.js";
import type { Answer, Worker } from "./worker.js";
import { WorkerGroup } from "./worker-group.js";

const HOUR_MS = 60 * 60_000;
/** How long a principal's own worker may be idle, if it holds their state and if it does not. */
const STATE_IDLE_MS = 24 * HOUR_MS;
const STATELESS_IDLE_MS = 10 * 60_000;
/** The same when a newcomer needs its room. A call often follows a list, and its worker must outlast the gap. */
const STATE_GRACE_MS = HOUR_MS;
const STATELESS_GRACE_MS = 250;
/** How long a group with no workers is remembered after its back-off, so that the next one is longer. */
const MEMORY_MS = 60_000;
/** How often a caller's own secret is read again while a subscription of theirs depends on it. */
const SECRET_CHECK_MS = 2000;
/** Time enough for most servers to start, and little to lose on one that still hangs. */
const RETRY_WAIT_MS = 2000;
const NEVER = Number.POSITIVE_INFINITY;
const SHARED = "";

/**
 * Decides which worker takes a call, and how many there are. It lasts as long as its connector.
 *
 * Where each principal has their own, one unused worker, the spare, answers the lists of all who have none.
 * The first of them to make a call gets it.
 */
export class Scheduler {
  readonly supervisor: Supervisor;
  /** Whether workers are started with no call waiting for them. */
  warm = false;
  /** Each principal's own, by `keyOf`. */
  readonly #groups = new Map<string, WorkerGroup>();
  #lists = new KeptLists();
  #secretsCheckedAt = 0;

  constructor(
    readonly pool: PoolContext,
    readonly connector: Connector,
  ) {
    this.supervisor = new Supervisor(pool, connector, (worker) => this.#subscribe(worker));
  }

  /** Whether each principal has workers of their own. */
  get separate(): boolean {
    const { isolation } = this.pool.server;
    const { profile } = this.supervisor;
    if (this.connector.personal || isolation === "principal") return true;
    if (this.connector.opens === "session") return profile?.dialect === "legacy";
    return isolation !== "shared" && !isPooledNexus(profile);
  }

  get state(): UpstreamState {
    const { common, anyReady, serving } = this.supervisor;
    // A session that is open says nothing about a server that has since gone away.
    if (common.fault && (!anyReady || this.connector.opens === "session")) return "failing";
    if (anyReady) return "ready";
    // One caller's identity may be all that is wrong, and that must not take the replica out of service for the others.
    return !this.connector.personal && (this.warm || serving.size > 0) ? "starting" : "dormant";
  }

  get retryPatienceMs(): number {
    const { fault, backoffUntil, retryAt } = this.supervisor.common;
    if (retryAt === backoffUntil || fault?.needsOwner || this.state === "ready" || this.state === "dormant") return 0;
    const now = performance.now();
    return backoffUntil > now ? 0 : Math.max(0, (this.#attempt?.startedAt ?? now) + RETRY_WAIT_MS - now);
  }

  /** Ends the rest of a server that has long failed. Its back-off still holds. */
  retry(): void {
    if (this.retryPatienceMs > 0 && !this.#attempt) this.#grow(this.supervisor.common, false);
  }

  /** Equal for callers who share workers. It throws for a caller who can have none. */
  keyOf(caller: Caller): string {
    if (caller !== NOBODY) requireIssuer(this.pool.server, caller);
    if (this.connector.personal) return caller.principal + this.connector.identityOf(caller);
    return this.separate ? caller.principal : SHARED;
  }

  /** Sends the call, or gives undefined if it should wait. It throws if waiting would be of no use. */
  dispatch(call: Call): Promise<Answer> | undefined {
    const group = this.#groupFor(call);
    const { common, profile } = this.supervisor;
    if (group === common && this.#keepsLists && profile && !this.#pick(common)) {
      const reply = this.#lists.get(call, profile);
      // The owner's page looks on nobody's behalf, and that starts nothing.
      if (reply && !common.fault && call.caller !== NOBODY) this.#grow(common, false);
      else if (reply) this.retry();
      if (reply) return Promise.resolve({ reply, worker: "" });
    }
    return this.#placeIn(group)?.serve(call);
  }

  /** Says whether a list's answer may be given to its caller, and keeps a copy of one that others may have too. */
  listed(call: Call, { reply, by }: Answer): boolean {
    if (by?.owner !== undefined) return by.owner === call.caller.principal;
    if (by && this.supervisor.serving.has(by) && this.#keepsLists) this.#lists.keep(call, reply);
    return true;
  }

  /** A worker that could take the call as things are. It starts none. */
  readyFor(call: Call): Worker | undefined {
    const worker = this.#pick(this.#groupFor(call));
    return worker?.backpressured ? undefined : worker;
  }

  /** The group that takes a principal's calls, and follows their resources. */
  #groupOf(caller: Caller): WorkerGroup {
    const key = this.keyOf(caller);
    if (key === SHARED) return this.supervisor.common;
    const group = this.#own(key, caller.principal);
    group.caller = caller;
    return group;
  }

  /** As `dispatch`, for a caller who wants the worker itself. */
  place(call: Call): Worker | undefined {
    return this.#placeIn(this.#groupFor(call));
  }

  #placeIn(group: WorkerGroup): Worker | undefined {
    this.warm = true;
    let worker = this.#pick(group);
    if (!worker || worker.load > 0) this.#provide(group, !worker);
    worker ??= this.#pick(group);
    if (worker) return worker.backpressured ? this.#leastBusyReader(group) : worker;
    const { fault, backoffUntil, workers } = this.supervisor.backoffOf(group);
    const backoffMs = backoffUntil - performance.now();
    // With its back-off over, the group only waits for room to try again.
    if (!fault || backoffMs <= 0 || workers.length + group.workers.length > 0) return undefined;
    throw fault.error ?? failedToStart(this.pool.server, fault, this.connector, Math.ceil(backoffMs / 1000));
  }

  /** When a waiting call should be looked at again. It throws once its wait has run out. */
  nextLook(call: Call, since: number, now: number): number {
    const { server, limits } = this.pool;
    const group = this.#groupFor(call);
    const sources = [group, this.supervisor.backoffOf(group)];
    const backoffUntil = Math.max(...sources.map((source) => source.backoffUntil));
    const lacksRoom = backoffUntil <= now && sources.every(({ workers }) => workers.length === 0);
    // A short timeout alone would run out while a hung worker is being replaced, or while the probe waits.
    const waitMs = limits().workerWaitMs + (lacksRoom ? 0 : server.timeoutMs);
    const deadline = since + waitMs;
    if (deadline > now)
      return Math.min(deadline, lacksRoom ? now + STATELESS_GRACE_MS : backoffUntil > now ? backoffUntil : NEVER);
    if (lacksRoom) {
      const { fault, error } = noRoom(server, this.connector, this.supervisor.limit);
      this.pool.health.set("capacity", fault, RECENT_MS);
      throw error;
    }
    throw unavailable(server, `had no worker ready within ${waitMs / 1000} s (its timeout and limits.workerWait)`);
  }

  /** A principal who only listens makes no call that would give them a worker after a reload. */
  inherit(from: Scheduler): void {
    this.warm = from.warm;
    for (const { caller } of from.#groups.values()) this.#carryOver(caller);
  }

  /** Replaces every worker, and forgets their lists and the failures so far. */
  reset(): void {
    this.#lists = new KeptLists();
    this.supervisor.retireAll();
    for (const group of [this.supervisor.common, ...this.#groups.values()]) {
      group.fault = undefined;
      group.failures = group.backoffUntil = group.retryAt = 0;
    }
  }

  /** Replaces lost workers and ends idle ones. Gives the time at which there may be more to do. */
  maintain(now: number): number {
    const { interests, server } = this.pool;
    const { common, serving } = this.supervisor;
    const { personal } = this.connector;
    let due = NEVER;
    if (personal && now - this.#secretsCheckedAt >= SECRET_CHECK_MS) this.#checkSecrets(now);
    // A listener may have come through another replica. Without their token, their issuer cannot be checked.
    if (this.separate && !personal && server.issuer === undefined)
      for (const principal of interests.principals) this.#own(principal, principal);
    for (const [key, group] of this.#groups) {
      const listenedTo = this.separate && interests.of(group.owner).size > 0;
      if (!listenedTo) due = Math.min(due, this.#endIdle(group, now));
      else if (personal) due = Math.min(due, this.#secretsCheckedAt + SECRET_CHECK_MS);
      if (group.workers.length > 0) continue;
      const { fault, retryAt } = this.supervisor.backoffOf(group);
      // Listeners take no room from callers, or they would displace each other for ever.
      if (listenedTo && !fault?.needsOwner && retryAt <= now) this.#provide(group, false);
      if (listenedTo && group.retryAt > now) due = Math.min(due, group.retryAt);
      if (!listenedTo && (group.backoffUntil === 0 || group.backoffUntil + MEMORY_MS < now)) this.#groups.delete(key);
    }
    if (personal || common.fault?.needsOwner) return due;
    if (this.separate || interests.of(undefined).size === 0) due = Math.min(due, this.#endIdle(common, now));
    // A balancer sends no call to a server that fails, so it must be tried again without one.
    const needed = this.state === "failing" || (this.warm && (!this.separate || serving.size === 0));
    for (const surplus of common.workers.slice(this.#size(common))) this.supervisor.retire(surplus);
    if (common.retryAt > now) return Math.min(due, common.retryAt);
    while (needed && common.workers.length < this.#size(common) && this.supervisor.hasRoom)
      this.supervisor.spawn(common);
    return due;
  }

  /** Has the workers follow what their principals have begun to listen to, and no longer what they have stopped. */
  renew(changed: ChangedInterests): void {
    const { interests } = this.pool;
    const follow = ({ owner, workers }: WorkerGroup, uris: Iterable<string>, principals: string[]): void => {
      const wanted = interests.of(owner);
      const [added, removed] = [true, false].map((is) => [...uris].filter((uri) => wanted.has(uri) === is));
      const listening = principals.filter((principal) => interests.of(principal).size > 0);
      for (const worker of workers) worker.watch(added as string[], removed as string[], listening);
    };
    if (!this.separate) {
      follow(this.supervisor.common, new Set([...changed.values()].flatMap((uris) => [...uris])), [...changed.keys()]);
      return;
    }
    for (const group of this.#groups.values()) {
      const uris = changed.get(group.owner as string);
      if (uris) follow(group, uris, [group.owner as string]);
    }
  }

  get #attempt(): Worker | undefined {
    return [...this.supervisor.serving.keys()].find(({ state }) => state === "starting");
  }

  /** Whether a copy of a list can stand in for the spare. NEXUS's lists are live, and others may depend on who asks. */
  get #keepsLists(): boolean {
    return this.separate && !this.pool.server.forwardCaller && !this.supervisor.profile?.nexus;
  }

  #groupFor({ caller, method, needsOwnWorker }: Call): WorkerGroup {
    const { common } = this.supervisor;
    if (this.connector.personal || needsOwnWorker || !METHODS.get(method)?.idempotent) return this.#groupOf(caller);
    const own = this.#groups.get(this.keyOf(caller));
    return own?.workers.length ? own : common;
  }

  #own(key: string, principal: string): WorkerGroup {
    let group = this.#groups.get(key);
    if (!group) {
      group = new WorkerGroup(principal);
      this.#groups.set(key, group);
    }
    return group;
  }

  /** Retires the workers that it meets whose sandbox no longer holds. */
  #pick(group: WorkerGroup): Worker | undefined {
    for (;;) {
      const worker = group.pick();
      if (!worker?.outdated) return worker;
      this.pool.log.info({ worker: worker.id }, "a file that the sandbox hides was replaced, so the worker is too");
      this.supervisor.retire(worker);
    }
  }

  /** A worker that reads nothing looks the least busy once its callers have given up. */
  #leastBusyReader({ workers }: WorkerGroup): Worker {
    const [other] = workers
      .filter(({ available, backpressured, outdated }) => available && !backpressured && !outdated)
      .sort((a, b) => a.load - b.load);
    if (other) return other;
    const problem = "has stopped reading its input (limits.bufferedBytes)";
    this.pool.health.set("calls", { problem }, FULL_MS);
    throw overloaded(this.pool.server, problem);
  }

  /** Gets a group one more worker. A principal's first is the spare, if there is one or its lists are still needed. */
  #provide(group: WorkerGroup, urgent: boolean): void {
    const { common, profile } = this.supervisor;
    // A legacy NEXUS learns its agent's name in the handshake.
    const bornOwned = this.connector.personal || (profile?.nexus && profile.dialect === "legacy");
    const lacksLists = this.#keepsLists && !this.#lists.filled;
    const takesSpare = group !== common && group.workers.length === 0 && !bornOwned;
    if (!takesSpare || (profile && common.workers.length === 0 && !lacksLists)) {
      this.#grow(group, urgent);
      return;
    }
    const spare = this.#pick(common);
    if (!spare) this.#grow(common, urgent);
    else if (lacksLists) this.#lists.fill(spare, this.pool.wake);
    else if (group.backoffUntil <= performance.now()) {
      this.supervisor.assign(spare, group);
      common.failures = 0;
      this.#subscribe(spare);
      this.pool.wake();
    }
  }

  /** Starts a worker if the group may have one more. Only an `urgent` one may take the place of another group's. */
  #grow(group: WorkerGroup, urgent: boolean): void {
    const { supervisor } = this;
    if (group.workers.length >= this.#size(group) || group.starting) return;
    if (Math.max(group.backoffUntil, supervisor.backoffOf(group).backoffUntil) > performance.now()) return;
    if (urgent && group.workers.length === 0 && !supervisor.hasRoom && !supervisor.crowded) this.#makeRoom();
    if (supervisor.hasRoom) supervisor.spawn(group);
  }

  /** One worker finds out the dialect, and the others follow. */
  #size(group: WorkerGroup): number {
    const { profile } = this.supervisor;
    if (!profile || this.connector.opens === "session" || (this.separate && group.owner === undefined)) return 1;
    const usual = !this.separate && isPooledNexus(profile) ? NEXUS_WORKERS : 1;
    return Math.min(group.capacity, this.pool.server.workers ?? usual);
  }

  #makeRoom(): void {
    const freeAt = (worker: Worker): number =>
      worker.lastUsedAt + (worker.holdsState ? STATE_GRACE_MS : STATELESS_GRACE_MS);
    const now = performance.now();
    const [first] = [...this.supervisor.serving.keys()]
      .filter((worker) => freeAt(worker) <= now && worker.idle)
      .sort((a, b) => Number(a.holdsState) - Number(b.holdsState) || a.lastUsedAt - b.lastUsedAt);
    if (first) this.supervisor.evict(first, "room");
  }

  #endIdle({ owner, workers }: WorkerGroup, now: number): number {
    const usual = workers.some(({ holdsState }) => holdsState) ? STATE_IDLE_MS : STATELESS_IDLE_MS;
    const idleMs = this.pool.server.idleMs ?? (owner === undefined ? NEVER : usual);
    if (workers.length === 0) return NEVER;
    const due = Math.max(...workers.map((worker) => (worker.idle ? worker.lastUsedAt : now))) + idleMs;
    if (due > now) return due;
    this.warm = false;
    for (const worker of workers) this.supervisor.evict(worker, "idle");
    return NEVER;
  }

  /** Retires the workers whose caller's secret has changed or gone. */
  #checkSecrets(now: number): void {
    this.#secretsCheckedAt = now;
    for (const [key, { caller, workers }] of this.#groups) {
      if (!caller || this.#tryKeyOf(caller) === key) continue;
      for (const worker of workers) this.supervisor.retire(worker);
      this.#groups.delete(key);
      this.#carryOver(caller);
    }
  }

  #carryOver(caller: Caller | undefined): void {
    if (caller && this.pool.interests.of(caller.principal).size > 0 && this.#tryKeyOf(caller)) this.#groupOf(caller);
  }

  #tryKeyOf(caller: Caller): string | undefined {
    try {
      return this.keyOf(caller);
    } catch {
      // Their next call is told what they lack.
      return undefined;
    }
  }

  /** Has a worker follow all that its group's principals listen to. The spare follows only the lists. */
  #subscribe(worker: Worker): void {
    const { interests } = this.pool;
    const { owner } = worker;
    const uris = owner === undefined && this.separate ? [] : [...interests.of(owner).keys()];
    worker.watch(uris, [], uris.length === 0 ? [] : owner === undefined ? interests.principals : [owner]);
  }
}
