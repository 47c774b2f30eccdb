import { isDeepStrictEqual } from "node:util";
import type { ServerSettings } from "../../config/settings.js";
import { JsonObject } from "../../json/json-object.js";
import { KINDS } from "../../protocol/methods.js";
import type { Connector } from "../connector.js";
import type { PoolContext } from "./pool-context.js";
import { Scheduler } from "./scheduler.js";
import type { Worker } from "./worker.js";

const NEVER = Number.POSITIVE_INFINITY;

/** Takes a server through reloads. A change of what starts or confines its workers begins a new generation of them. */
export class Generations {
  current: Scheduler;
  /** The one before, while its workers take calls in place of a successor that is starting. */
  predecessor: Scheduler | undefined;
  /** All the earlier ones, until their workers have gone. */
  readonly #former = new Set<Scheduler>();
  #handoverEndsAt = NEVER;

  constructor(
    readonly pool: PoolContext,
    connector: Connector,
  ) {
    this.current = new Scheduler(pool, connector);
  }

  get all(): Scheduler[] {
    return [this.current, ...this.#former];
  }

  /** During a hand-over, the old workers still speak for the server. */
  get speaking(): Scheduler {
    return this.predecessor ?? this.current;
  }

  /** Whether a worker takes requests. One that has been retired only finishes those that it has. */
  serves(worker: Worker): boolean {
    return this.current.supervisor.serving.has(worker) || this.speaking.supervisor.serving.has(worker);
  }

  /** Says whether the workers are replaced. */
  reconfigure(server: ServerSettings, connector: Connector): boolean {
    const { pool, current: old } = this;
    const [startBefore, safeguardsBefore] = [this.#start(old.connector), this.#safeguards(old.connector)];
    pool.server = server;
    const guardedAlike = isDeepStrictEqual(safeguardsBefore, this.#safeguards(connector));
    if (guardedAlike && isDeepStrictEqual(startBefore, this.#start(connector))) {
      void connector.close?.();
      return false;
    }
    this.current = new Scheduler(pool, connector);
    this.current.inherit(old);
    this.#former.add(old);
    pool.health.clear();

    const { anyReady, serving } = old.supervisor;
    if (anyReady || !guardedAlike) this.#endHandover();
    // A session's credential is for one address, and a personal worker has no successor until its caller comes.
    const handsOver = anyReady && guardedAlike && connector.opens === "process" && !connector.personal;
    for (const worker of [...serving.keys()]) if (!handsOver || !worker.available) old.supervisor.retire(worker);
    if (handsOver) this.predecessor = old;
    if (this.predecessor) this.current.warm = true;
    this.#handoverEndsAt = NEVER;
    return true;
  }

  /** The old workers go once a successor is ready, has failed or has had its time, or to make room for it. */
  reviewHandover(now: number): void {
    if (!this.predecessor) return;
    const { profile, common, crowded, serving } = this.current.supervisor;
    const formers = [...this.predecessor.supervisor.serving.keys()];
    // To retire busy workers would make no room, and leave their callers with nothing.
    const inTheWay = crowded && serving.size === 0 && formers.every(({ load }) => load === 0);
    if (profile || common.failures > 0 || formers.length === 0 || inTheWay || this.#handoverEndsAt <= now)
      this.#endHandover();
  }

  /** As the scheduler's, and lets go of the generations that have no worker left. */
  maintain(now: number): number {
    const due = this.current.maintain(now);
    if (this.predecessor && this.#handoverEndsAt === NEVER && this.current.supervisor.serving.size > 0)
      this.#handoverEndsAt = now + this.pool.limits().listTimeoutMs;
    for (const former of this.#former) {
      const { serving, leaving } = former.supervisor;
      if (serving.size + leaving.size === 0 && this.#former.delete(former)) void former.connector.close?.();
    }
    return Math.min(due, this.#handoverEndsAt);
  }

  #start({ identity }: Connector): unknown {
    const { dialect, clientName } = this.pool.server;
    return [identity, dialect, clientName];
  }

  /** Where these differ, an old worker must not take one more call. */
  #safeguards({ opens, personal, confinement }: Connector): unknown {
    const { allowRoots, isolation } = this.pool.server;
    const { supervisor, separate } = this.current;
    return [opens, personal, confinement, allowRoots, supervisor.profile ? separate : isolation];
  }

  #endHandover(): void {
    if (!this.predecessor) return;
    this.predecessor.supervisor.retireAll();
    this.predecessor = undefined;
    this.#handoverEndsAt = NEVER;
    for (const kind of KINDS) this.pool.events.changed({ kind, params: JsonObject.EMPTY });
  }
}
