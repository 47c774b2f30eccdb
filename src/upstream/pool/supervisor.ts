import { GatewayError, quote } from "../../protocol/errors.js";
import type { Connector, ServerFault } from "../connector.js";
import type { PeerSettings } from "../dialects/connection.js";
import type { DialectHint, Handshake } from "../dialects/handshake.js";
import { isPooledNexus } from "../dialects/nexus.js";
import { RECENT_MS, startFault } from "../health.js";
import type { Profile } from "../profile.js";
import type { Ending } from "../transport.js";
import type { EvictionReason } from "../upstream.js";
import type { PoolContext } from "./pool-context.js";
import { Worker, type WorkerEvents } from "./worker.js";
import { LONGEST_RIVAL_DELAY_MS, WorkerGroup } from "./worker-group.js";

/** With those that only finish their calls, a server has at most this many times its limit of workers. */
const DRAINING_FACTOR = 3;
/** A worker that ends this soon, with no call, has failed to start even if it greeted first. */
const STARTING_MS = 5000;
/** A handshake may ask for a fresh start, and a dialect that was known may prove wrong. */
const GREETINGS = 4;
/** A session costs little to try, and its server should be found soon after it is back. */
const LONGEST_SESSION_DELAY_MS = 4000;
const RUNS_ONCE = "is in use by one caller, and may be able to run only once";
const SHARE_IT = 'If it holds a lock or a port, set its "isolation": "shared", and all callers will use one process.';
const EVICTIONS: Readonly<Record<EvictionReason, string>> = {
  room: "an idle worker is evicted to make room for another principal's; what it kept in memory is lost",
  idle: "a worker is evicted after its idle time; what it kept in memory is lost",
  revoked: "a worker is evicted, since its principal's access was revoked",
};

/** Starts, retires and stops the workers of one connector, and learns from how they fare. */
export class Supervisor {
  /** The workers that belong to nobody: those that all callers share, or else the one that is still unused. */
  readonly common = new WorkerGroup(undefined);
  /** What the last worker to come up has said. */
  profile: Profile | undefined;
  /** The workers that are starting or take new calls, each with its group. */
  readonly serving = new Map<Worker, WorkerGroup>();
  /** Those that finish their calls, or are being stopped. */
  readonly leaving = new Set<Worker>();
  #hint: DialectHint | undefined;
  /** Whether a failure has been put down to an old worker since a worker last came up. */
  #excused = false;

  /** `ready` runs for each worker that comes up. */
  constructor(
    readonly pool: PoolContext,
    readonly connector: Connector,
    readonly ready: (worker: Worker) => void,
  ) {}

  get limit(): number {
    return this.pool.limits()[this.connector.opens === "process" ? "workersPerServer" : "sessionsPerServer"];
  }

  /** Workers that are on their way out leave their room to others, up to a point. */
  get crowded(): boolean {
    return this.pool.workers.size >= DRAINING_FACTOR * this.limit;
  }

  get hasRoom(): boolean {
    return this.serving.size < this.limit && !this.crowded;
  }

  get anyReady(): boolean {
    for (const worker of this.serving.keys()) if (worker.available) return true;
    return false;
  }

  /** The group that remembers a failed start. One that does not depend on the caller would fail for all. */
  backoffOf(group: WorkerGroup): WorkerGroup {
    return this.connector.personal ? group : this.common;
  }

  /** `guess` is a dialect to try on this worker alone. */
  spawn(group: WorkerGroup, guess?: DialectHint, greetings = 1): void {
    const { pool, connector } = this;
    const { limits, log, server } = pool;
    const caller = connector.personal ? group.caller : undefined;
    const worker = new Worker({
      server: this.#peerSettings(group),
      connector,
      caller,
      limits,
      log,
      events: this.#events,
    });
    const besideOld = [...pool.workers.values()].some((old) => !this.serving.has(old) && mayHoldLock(old));
    pool.workers.set(worker.id, worker);
    this.assign(worker, group);
    const known = guess ?? this.#hint;
    void worker.start(known ?? (server.dialect && { dialect: server.dialect })).then((handshake) => {
      if (!this.serving.has(worker)) return;
      if (handshake.outcome === "ready") this.#started(worker, group, handshake);
      else {
        // Stopping it brings out a last line that has no end, such as a prompt.
        void this.stop(worker);
        // The server may have been upgraded to another dialect.
        const stale = known && !guess && !server.dialect && connector.opens === "session";
        if (handshake.outcome === "failed") this.#hint = handshake.hint;
        if (handshake.outcome === "failed" && !stale) this.#failed(worker, group, handshake, besideOld);
        else if (greetings < GREETINGS) this.spawn(group, handshake.hint, greetings + 1);
        else this.#failed(worker, group, worker.explain({ problem: "did not finish the handshake" }), besideOld);
      }
      pool.wake();
    });
  }

  assign(worker: Worker, group: WorkerGroup): void {
    this.#leaveGroup(worker);
    this.serving.set(worker, group);
    group.workers = [...group.workers, worker];
    worker.owner = group.owner;
  }

  /** The worker takes no new request, not even a retry or a task's poll, and stops when those that it has are over. */
  retire(worker: Worker): void {
    this.#withdraw(worker);
    if (worker.load === 0) void this.stop(worker);
  }

  retireAll(): void {
    for (const worker of [...this.serving.keys()]) this.retire(worker);
  }

  /** Retires a healthy worker, and says why. */
  evict(worker: Worker, reason: EvictionReason): void {
    this.pool.evictions[reason]++;
    const level = reason === "room" && worker.holdsState ? "warn" : "info";
    this.pool.log[level]({ worker: worker.id, owner: worker.owner, reason }, EVICTIONS[reason]);
    this.retire(worker);
  }

  /** Stops a worker now, whatever it is doing. */
  async stop(worker: Worker, ending?: Ending): Promise<void> {
    this.#withdraw(worker);
    await worker.stop(ending);
    this.pool.workers.delete(worker.id);
    if (this.leaving.delete(worker)) this.pool.wake();
  }

  /** What a worker's connection reads of the settings, as they are at that moment. */
  #peerSettings({ owner }: WorkerGroup): PeerSettings {
    const { pool } = this;
    const { name, allowRoots, clientName } = pool.server;
    return {
      name,
      allowRoots,
      clientName,
      agent: this.profile?.nexus ? owner : undefined,
      get timeoutMs() {
        return pool.server.timeoutMs;
      },
    };
  }

  #leaveGroup(worker: Worker): void {
    const group = this.serving.get(worker);
    if (group) group.workers = group.workers.filter((other) => other !== worker);
  }

  #withdraw(worker: Worker): void {
    const group = this.serving.get(worker);
    if (!group) return;
    this.#leaveGroup(worker);
    this.serving.delete(worker);
    this.leaving.add(worker);
    if (!worker.profile) return;
    const { notices, events } = this.pool;
    if (worker.holdsState) notices.add(worker.owner as string);
    events.lost(worker.owner);
    if (this.#neverRan(worker)) return;
    group.forgetExtraFailures();
    this.common.forgetExtraFailures();
    this.pool.health.set("capacity", undefined);
  }

  /** Whether it has ended by itself so soon that it may have met a lock or a taken port. */
  #neverRan(worker: Worker): boolean {
    return worker.ending?.cause === "exit" && worker.unused && performance.now() - worker.startedAt < STARTING_MS;
  }

  #started(worker: Worker, group: WorkerGroup, { profile, lateProbe }: Handshake & { outcome: "ready" }): void {
    const { log, health, events } = this.pool;
    // Who shares a worker may depend on what the server has turned out to be.
    const kind = (of: Profile): boolean =>
      this.connector.opens === "session" ? of.dialect === "legacy" : isPooledNexus(of);
    if (this.profile && kind(this.profile) !== kind(profile))
      for (const other of [...this.serving.keys()]) if (other !== worker) this.retire(other);
    this.#hint = this.profile = profile;
    this.backoffOf(group).started();
    this.#excused = false;
    health.started();
    const { dialect, version } = profile;
    log.info({ worker: worker.id, workerPid: worker.pid, owner: worker.owner, dialect, version }, "worker ready");
    this.ready(worker);
    events.ready();
    health.changed();
    void lateProbe?.then((modern) => {
      if (!modern || !this.serving.has(worker)) return;
      this.#hint = modern;
      this.retireAll();
      this.pool.wake();
    });
  }

  /** `besideOld` is true if a worker that was on its way out may have held a lock or a port. */
  #failed(worker: Worker, group: WorkerGroup, fault: ServerFault, besideOld: boolean): void {
    if (this.#failedBesideOthers(worker, group, fault.problem)) return;
    const { pool, connector } = this;
    const backoff = this.backoffOf(group);
    const process = connector.opens === "process";
    const repeated = backoff.fault?.problem === fault.problem;
    // Calls then wait for one attempt without that worker.
    const excused = process && besideOld && !this.#excused;
    backoff.failedToStart(excused ? undefined : fault, process ? undefined : LONGEST_SESSION_DELAY_MS);
    const stderr = worker.output.lastStderr;
    pool.lastStderr = stderr;
    if (process || !repeated)
      pool.log.error(
        { worker: worker.id, owner: worker.owner, stderr, remedy: fault.remedy },
        `the server failed to start: it ${fault.problem}`,
      );
    if (excused) this.#excused = true;
    else if (connector.personal || (process && this.anyReady))
      pool.health.set("start", { ...startFault(fault, "failed to start for a caller"), stderr }, RECENT_MS);
    else pool.health.changed();
  }

  /** Some servers can run only once. Says whether this failure looks like that, and has been dealt with. */
  #failedBesideOthers(worker: Worker, group: WorkerGroup, problem: string): boolean {
    const { log, health, server } = this.pool;
    const fields = { worker: worker.id, stderr: worker.output.lastStderr };
    if (group.ready) {
      log.info(fields, `another worker failed to start: it ${problem}`);
      if (group.extraFailed())
        log.warn(
          fields,
          `the server stays at ${group.capacity} worker(s), since each further one ${problem}. ` +
            `If it can run no more at once, set its workers to ${group.capacity}.`,
        );
      return true;
    }
    if (this.connector.personal || this.connector.opens === "session" || !this.anyReady) return false;
    // A command that could not be run at all has met no lock.
    if (worker.pid === undefined) return false;
    const rivalry = `${RUNS_ONCE}: one more process ${problem}`;
    const error = new GatewayError("server_unavailable", `The server ${quote(server.name)} ${rivalry}.`, {
      remedy: 'Nothing ran. Try again later, or ask the owner to give it "isolation": "shared".',
      retryAfterSeconds: LONGEST_RIVAL_DELAY_MS / 1000,
    });
    if (this.common.extraFailures === 0) log.warn(fields, `the server ${rivalry}. ${SHARE_IT}`);
    this.common.rivalFailed({ problem: rivalry, error });
    const cause = `One more process ${problem}.`;
    health.set("capacity", { problem: RUNS_ONCE, cause, remedy: SHARE_IT, stderr: fields.stderr }, RECENT_MS);
    return true;
  }

  #ended(worker: Worker, { cause, description }: Ending): void {
    const { pool } = this;
    const group = this.serving.get(worker);
    void this.stop(worker);
    if (cause !== "stop") {
      pool.restarts++;
      pool.lastStderr = worker.output.lastStderr;
      pool.log.warn({ worker: worker.id, stderr: pool.lastStderr }, `a worker crashed: it ${description}`);
      if (group && !(this.#neverRan(worker) && this.#failedBesideOthers(worker, group, description)))
        group.crashed(worker);
      if (group) pool.health.crashed(description, pool.lastStderr, group.retryAt - group.backoffUntil);
    }
    pool.wake();
  }

  readonly #events: WorkerEvents = {
    ended: (worker, ending) => this.#ended(worker, ending),
    freed: (worker) => {
      if (worker.load === 0 && this.leaving.has(worker)) void this.stop(worker);
      this.pool.freed();
    },
    stalled: () => this.pool.health.changed(),
    questionRefused: () => this.pool.events.questionRefused(),
    changed: ({ owner }, change) => this.pool.events.changed({ ...change, owner }),
    interrupted: ({ owner }) => this.pool.events.lost(owner),
    outdated: (worker) => {
      // A server that turns every session down at once must not be asked in a loop.
      if (!worker.proven) this.serving.get(worker)?.crashed(worker);
      this.retire(worker);
      this.pool.wake();
    },
    // A new handshake shows whether the server is down. Principals keep their sessions, which may hold their work.
    unreachable: () => {
      const { common, connector } = this;
      if (connector.personal || common.starting || common.fault || this.serving.size === 0) return;
      for (const worker of common.workers) this.retire(worker);
      if (this.hasRoom) this.spawn(common);
    },
  };
}

/** One that exited in its handshake holds none, so a server that cannot start is not tried again on its account. */
function mayHoldLock({ profile, ending }: Worker): boolean {
  return profile !== undefined || ending?.cause !== "exit";
}
