import { setImmediate as nextTurn } from "node:timers/promises";
import type { Limits, ServerSettings } from "../../config/settings.js";
import { JsonObject } from "../../json/json-object.js";
import type { Call } from "../../protocol/call.js";
import type { Caller } from "../../protocol/caller.js";
import { GatewayError } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import { KINDS, METHODS } from "../../protocol/methods.js";
import { LATE, withTimeout } from "../../protocol/with-timeout.js";
import { type Connector, type ConnectorHost, NoAnswerError, NotRunError } from "../connector.js";
import { tooManyCalls, unavailable } from "../errors.js";
import { FULL_MS, Health } from "../health.js";
import { Interests } from "../interests.js";
import type { Profile } from "../profile.js";
import { REVOKED } from "../transport.js";
import type { Served, Upstream, UpstreamEvents, UpstreamState, UpstreamStatus } from "../upstream.js";
import { Generations } from "./generations.js";
import type { PoolContext } from "./pool-context.js";
import { statusOf } from "./pool-status.js";
import type { RestartNotices } from "./restart-notices.js";
import type { Scheduler } from "./scheduler.js";
import type { Answer, Worker } from "./worker.js";

/** Reconciling looks at every waiting call, so calls that arrive or end together share one pass. */
const GATHER_MS = 10;
/** Node runs a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const NEVER = Number.POSITIVE_INFINITY;

export interface PoolOptions {
  readonly server: ServerSettings;
  readonly limits: () => Limits;
  readonly log: Log;
  readonly events: UpstreamEvents;
  readonly notices: RestartNotices;
  connectorFor(server: ServerSettings, host: ConnectorHost): Connector;
  /** The server's state, or a fault of it, has changed. */
  healthChanged(): void;
  /** Runs `start` when it is this server's turn. */
  queue(start: () => Promise<void>): void;
  closed(): void;
}

interface Waiter {
  readonly call: Call;
  readonly since: number;
  /** Settles the wait if there is a worker now, and says whether there was. */
  attempt(): boolean;
  reject(error: unknown): void;
}

/** Hands each call for one server to a worker, or holds it until there is one. */
export class Pool implements Upstream {
  readonly health: Health;
  queued = false;
  readonly #options: PoolOptions;
  readonly #context: PoolContext;
  readonly #waiters = new Set<Waiter>();
  /** The workers that may hold parked calls, so that a call need not look at all of them. */
  readonly #parking = new Set<Worker>();
  readonly #generations: Generations;
  #calls = 0;
  #timer: NodeJS.Timeout | undefined;
  #timerDueAt = NEVER;
  #awake = false;
  readonly #settling: (() => void)[] = [];
  #closed: Promise<void> | undefined;
  #emptied: (() => void) | undefined;

  constructor(options: PoolOptions) {
    const { server, limits, log, events, notices, healthChanged } = options;
    this.#options = options;
    this.health = new Health(healthChanged);
    this.#context = {
      ...{ server, limits, log, events, notices, health: this.health },
      interests: new Interests((changed) => {
        this.#scheduler.renew(changed);
        this.#generations.predecessor?.renew(changed);
        this.#wake();
      }),
      workers: new Map(),
      evictions: { room: 0, idle: 0, revoked: 0 },
      restarts: 0,
      lastStderr: [],
      wake: this.#wake,
      freed: () => (this.#waiters.size > 0 || this.#generations.predecessor) && this.#reconcileShortly(),
    };
    this.#generations = new Generations(this.#context, this.#connectorFor(server));
  }

  get server(): ServerSettings {
    return this.#context.server;
  }

  get connector(): Connector {
    return this.#scheduler.connector;
  }

  get opens(): Connector["opens"] {
    return this.connector.opens;
  }

  get profile(): Profile | undefined {
    return this.#generations.speaking.supervisor.profile;
  }

  get discovery(): JsonObject | undefined {
    return this.profile?.discovery;
  }

  get separate(): boolean {
    return this.#generations.speaking.separate;
  }

  get personal(): boolean {
    return this.#scheduler.connector.personal;
  }

  get state(): UpstreamState {
    return this.#generations.predecessor?.supervisor.anyReady ? "ready" : this.#scheduler.state;
  }

  status(): UpstreamStatus {
    const calls = { calls: this.#calls, queued: this.#waiters.size, parked: this.#parked };
    return { ...statusOf(this, this.#context, this.#scheduler), ...calls };
  }

  keyOf(caller: Caller): string {
    return this.#generations.speaking.keyOf(caller);
  }

  warmUp(): void {
    if (this.#scheduler.warm || this.personal) return;
    this.#scheduler.warm = this.queued = true;
    this.#options.queue(() => {
      this.queued = false;
      this.#wake();
      return this.settled();
    });
  }

  get retryPatienceMs(): number {
    return this.#closed ? 0 : this.#scheduler.retryPatienceMs;
  }

  async retry(): Promise<void> {
    const { retryPatienceMs } = this;
    if (retryPatienceMs > 0) await withTimeout(this.settled(), retryPatienceMs);
  }

  /** Settles when the server is not starting. One that rests is tried first, since it may have been mended. */
  async settled(): Promise<void> {
    if (!this.#unsettled) return;
    this.#scheduler.retry();
    await new Promise<void>((resolve) => this.#settling.push(resolve));
  }

  reconfigure(server: ServerSettings): boolean {
    const replaced = this.#generations.reconfigure(server, this.#connectorFor(server));
    this.#wake();
    return replaced;
  }

  holds(id: string): boolean {
    return id === this.#scheduler.connector.anywhere || this.#holder(id) !== undefined;
  }

  async send(call: Call, preferred?: string): Promise<Served> {
    const { server, limits, notices } = this.#context;
    const { callsPerServer } = limits();
    // A retry is what ends a parked call, so those must not keep it out.
    if (this.#calls + (preferred === undefined ? this.#parked : 0) >= callsPerServer) {
      this.health.set("calls", { problem: "turns calls away (limits.callsPerServer)" }, FULL_MS);
      throw tooManyCalls(server, callsPerServer);
    }
    const since = performance.now();
    const idempotent = METHODS.get(call.method)?.idempotent === true;
    this.#calls++;
    try {
      for (let resends = 0; ; ) {
        const scheduler = this.#scheduler;
        if (scheduler.connector.admit) {
          await scheduler.connector.admit(call);
          // A token that was revoked meanwhile must not open a session.
          if (call.cancellation.reason) throw call.cancellation.reason;
          if (scheduler !== this.#scheduler) continue;
        }
        let answer: Answer;
        try {
          const holder = preferred === undefined ? undefined : this.#holder(preferred);
          answer = await (holder?.serve(call) ?? this.#dispatch(call) ?? this.#wait(call, () => this.#dispatch(call)));
        } catch (error) {
          if (resends++ < resendsAfter(error, idempotent)) continue;
          throw error;
        }
        // The spare may have gone to another principal while it was making this list.
        if (idempotent && !this.#scheduler.listed(call, answer)) continue;
        const { reply, worker, by } = answer;
        this.health.answered(call, reply);
        if (idempotent && by?.owner === undefined && this.separate) return { reply, worker, borrowed: true };
        if (reply.parked && by) this.#parking.add(by);
        // A call that ends in the worker that is being replaced has lost nothing yet.
        const tells =
          notices.owes(call.caller.principal) && call.method === "tools/call" && by && this.#generations.serves(by);
        return tells ? { reply: notices.deliver(call.caller.principal, reply), worker } : answer;
      }
    } catch (error) {
      // Whoever gives up on a server that cannot start says nothing new.
      if (this.#scheduler.state !== "failing") this.health.failed(call, error, since);
      throw error;
    } finally {
      this.#calls--;
    }
  }

  async exchangeToken(caller: Caller): Promise<string | undefined> {
    const { connector } = this.#scheduler;
    if (connector.exchangeToken) this.keyOf(caller);
    return connector.exchangeToken?.(caller);
  }

  watch(principal: string, uris: readonly string[]): () => void {
    return this.#context.interests.add(principal, uris);
  }

  async refusals(call: Call, uris: readonly string[]): Promise<ReadonlySet<string>> {
    const own = { ...call, method: "resources/subscribe" };
    const place = (): Worker | undefined => this.#generations.predecessor?.readyFor(own) ?? this.#scheduler.place(own);
    const ask = async (): Promise<string[]> => {
      // The subscription goes out in the next turn.
      await nextTurn();
      return (place() ?? (await this.#wait(own, place))).refusals(uris);
    };
    const refused = await withTimeout(
      ask().catch(() => []),
      this.#context.limits().listTimeoutMs,
    );
    return new Set(refused === LATE ? [] : refused);
  }

  evict(matches: (principal: string) => boolean): void {
    for (const { supervisor } of this.#generations.all) {
      for (const worker of [...supervisor.serving.keys(), ...supervisor.leaving]) {
        if (worker.owner === undefined || worker.state === "ended" || !matches(worker.owner)) continue;
        supervisor.evict(worker, "revoked");
        void supervisor.stop(worker, REVOKED);
      }
    }
  }

  close({ drain } = { drain: false }): Promise<void> {
    this.#closed ??= new Promise<void>((resolve) => {
      this.#emptied = resolve;
    }).then(async () => void (await Promise.all(this.#generations.all.map(({ connector }) => connector.close?.()))));
    this.#options.closed();
    for (const { supervisor } of this.#generations.all) {
      supervisor.retireAll();
      if (!drain) for (const worker of supervisor.leaving) void supervisor.stop(worker);
    }
    this.#wake();
    return this.#closed;
  }

  get #scheduler(): Scheduler {
    return this.#generations.current;
  }

  get #unsettled(): boolean {
    return !this.#closed && (this.state === "starting" || this.retryPatienceMs > 0);
  }

  /** Calls that wait inside a worker for a client's answer. */
  get #parked(): number {
    let parked = 0;
    for (const worker of this.#parking) {
      parked += worker.parked;
      if (worker.parked === 0) this.#parking.delete(worker);
    }
    return parked;
  }

  #connectorFor(server: ServerSettings): Connector {
    const { log, limits, events, connectorFor } = this.#options;
    const connector = connectorFor(server, {
      ...{ log, limits, mirroredParams: events.mirroredParams },
      report: (fault) => this.#generations?.current.connector === connector && this.health.set("connector", fault),
      reset: () => {
        if (this.#scheduler.connector !== connector) return;
        this.#scheduler.reset();
        this.health.clear();
        for (const kind of KINDS) events.changed({ kind, params: JsonObject.EMPTY });
        this.#wake();
      },
    });
    return connector;
  }

  #holder(id: string): Worker | undefined {
    const worker = this.#context.workers.get(id);
    return worker?.alive && !worker.outdated && this.#generations.serves(worker) ? worker : undefined;
  }

  #dispatch(call: Call): Promise<Answer> | undefined {
    if (this.#closed) throw unavailable(this.#context.server, "has been stopped");
    this.queued = false;
    return this.#generations.predecessor?.readyFor(call)?.serve(call) ?? this.#scheduler.dispatch(call);
  }

  /** Settles with what `attempt` gives once it gives something. */
  #wait<T>(call: Call, attempt: () => T | Promise<T> | undefined): Promise<T> {
    return new Promise((resolve, reject) => {
      const settle = (): boolean => {
        const outcome = attempt();
        if (outcome) resolve(outcome);
        return outcome !== undefined;
      };
      const waiter = { call, since: performance.now(), attempt: settle, reject };
      this.#waiters.add(waiter);
      call.cancellation.onCancel((reason) => this.#waiters.delete(waiter) && reject(reason));
      this.#reconcileShortly();
    });
  }

  readonly #wake = (): void => {
    if (this.#awake) return;
    this.#awake = true;
    queueMicrotask(() => this.#reconcile());
  };

  #reconcileShortly(): void {
    const due = performance.now() + GATHER_MS;
    if (this.#timerDueAt > due) this.#reconcileAt(due);
  }

  /** The one place that looks at waiting calls and at the workers' number. Events and deadlines both lead here. */
  #reconcile(): void {
    this.#awake = false;
    const now = performance.now();
    this.#generations.reviewHandover(now);
    let due = NEVER;
    for (const waiter of this.#waiters) due = Math.min(due, this.#attend(waiter, now));
    if (!this.#unsettled) for (const resolve of this.#settling.splice(0)) resolve();
    if (this.#closed) {
      clearTimeout(this.#timer);
      if (this.#context.workers.size === 0) this.#emptied?.();
      return;
    }
    this.#reconcileAt(this.queued ? due : Math.min(due, this.#generations.maintain(now)));
  }

  #reconcileAt(due: number): void {
    clearTimeout(this.#timer);
    this.#timerDueAt = due;
    const delayMs = Math.min(Math.max(1, Math.ceil(due - performance.now())), LONGEST_TIMER_MS);
    if (due !== NEVER) this.#timer = setTimeout(() => this.#reconcile(), delayMs).unref();
  }

  /** Gives the time at which the call should be looked at again. */
  #attend(waiter: Waiter, now: number): number {
    try {
      if (this.#closed) throw unavailable(this.#context.server, "has been stopped");
      if (!waiter.attempt()) return this.#scheduler.nextLook(waiter.call, waiter.since, now);
    } catch (error) {
      waiter.reject(error);
    }
    this.#waiters.delete(waiter);
    return NEVER;
  }
}

/** How many times a call that has met an error may be sent again. Only a list is, if it may have run. */
function resendsAfter(error: unknown, idempotent: boolean): number {
  if (error instanceof NotRunError) return 1;
  if (!idempotent || !(error instanceof GatewayError)) return 0;
  return error.reason === "worker_crashed" ? 2 : Number(error instanceof NoAnswerError);
}
