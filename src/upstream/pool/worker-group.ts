import type { Caller } from "../../protocol/caller.js";
import type { ServerFault } from "../connector.js";
import type { Worker } from "./worker.js";

const CRASH_DELAY_MS = 100;
const START_DELAY_MS = 250;
const LONGEST_DELAY_MS = 10_000;
/** While nobody asks for it, a server that will not run rests for this share of the time that it has been failing. */
const REST_SHARE = 0.1;
const LONGEST_REST_MS = 5 * 60_000;
/** A worker that has lived this long was not part of a crash loop. */
const STABLE_MS = 30_000;
/** This many failures beside a healthy worker show that the server will not run once more. */
const EXTRA_ATTEMPTS = 5;
/** A process that fails beside another principal's is tried rarely, since it will most likely fail again. */
const RIVAL_DELAY_MS = 5000;
export const LONGEST_RIVAL_DELAY_MS = 60_000;

/** The workers that may stand in for each other: one principal's, or those that belong to nobody. */
export class WorkerGroup {
  /** Those that are starting or take new calls. Only the Supervisor sets it. */
  workers: readonly Worker[] = [];
  /** Why the last start failed, until one succeeds. */
  fault: ServerFault | undefined;
  /** No worker starts before this time. */
  backoffUntil = 0;
  /** Nor before this one, unless somebody asks for the server. */
  retryAt = 0;
  /** Who has used it last. */
  caller: Caller | undefined;
  /** How many processes the server can run at once, as far as is known. Some hold a lock or a port. */
  capacity = Number.POSITIVE_INFINITY;
  failures = 0;
  /** Starts that have failed while another worker was running. */
  extraFailures = 0;
  #turn = 0;
  #failingSince = 0;

  constructor(readonly owner: string | undefined) {}

  get starting(): boolean {
    return this.workers.some(({ state }) => state === "starting");
  }

  get ready(): boolean {
    return this.workers.some(({ available }) => available);
  }

  /** The least busy worker. Ties rotate. */
  pick(): Worker | undefined {
    const { workers } = this;
    let best: Worker | undefined;
    let bestIndex = this.#turn;
    for (let step = 1; step <= workers.length; step++) {
      const index = (this.#turn + step) % workers.length;
      const worker = workers[index] as Worker;
      if (!worker.available || (best && best.load <= worker.load)) continue;
      best = worker;
      bestIndex = index;
    }
    this.#turn = bestIndex;
    return best;
  }

  started(): void {
    this.fault = undefined;
    this.retryAt = this.backoffUntil;
  }

  /** With no `fault`, calls wait for the next attempt. */
  failedToStart(fault: ServerFault | undefined, longestMs = LONGEST_DELAY_MS): void {
    this.#setFault(fault);
    this.#backOff(START_DELAY_MS * 2 ** this.failures++, longestMs);
  }

  /** Counts a worker that could not run beside the group's others. It gives true when the group settles for those. */
  extraFailed(): boolean {
    this.failedToStart(undefined);
    if (++this.extraFailures >= EXTRA_ATTEMPTS) this.capacity = this.workers.length;
    return this.extraFailures === EXTRA_ATTEMPTS;
  }

  /** Counts a worker that could not run beside another principal's. */
  rivalFailed(fault: ServerFault): void {
    this.#setFault(fault);
    this.#backOff(RIVAL_DELAY_MS * 2 ** this.extraFailures++, LONGEST_RIVAL_DELAY_MS);
  }

  /** The worker that held a lock or a port may have gone, or there was none. */
  forgetExtraFailures(): void {
    if (this.extraFailures === 0) return;
    this.capacity = Number.POSITIVE_INFINITY;
    this.extraFailures = this.backoffUntil = this.retryAt = 0;
    this.fault = undefined;
  }

  /** A worker that had done some work is replaced at once; one that had not may be in a loop. */
  crashed(worker: Worker): void {
    const now = performance.now();
    if (this.failures === 0) this.#failingSince = now;
    if (worker.proven || now - worker.lastUsedAt > STABLE_MS) this.failures = this.backoffUntil = this.retryAt = 0;
    else this.#backOff(CRASH_DELAY_MS * 2 ** this.failures++, LONGEST_DELAY_MS);
  }

  #setFault(fault: ServerFault | undefined): void {
    if (!this.fault) this.#failingSince = performance.now();
    this.fault = fault;
  }

  #backOff(delayMs: number, longestMs: number): void {
    const now = performance.now();
    const restMs = Math.min((now - this.#failingSince) * REST_SHARE, LONGEST_REST_MS);
    this.backoffUntil = now + Math.min(delayMs, longestMs);
    this.retryAt = Math.max(this.backoffUntil, now + restMs);
  }
}
