import type { Call, Observer } from "./call.js";
import type { Log } from "./log.js";
import type { RequestRecord } from "./request-record.js";

/** Tells every observer of each request. None of them can fail a call. */
export class Observers {
  readonly #all: Observer[] = [];
  readonly #failed = new Set<Observer>();

  constructor(readonly log: Log) {}

  add(...observers: Observer[]): void {
    this.#all.push(...observers);
  }

  started(call: Call): void {
    for (const observer of this.#all) {
      try {
        observer.started?.(call);
      } catch (error) {
        this.#report(observer, error);
      }
    }
  }

  /** They hear of it when the last of the record's holders has called this. */
  finished(record: RequestRecord): void {
    if (--record.holders > 0) return;
    record.durationMs = performance.now() - record.startedAt;
    for (const observer of this.#all) {
      try {
        observer.finished(record);
      } catch (error) {
        this.#report(observer, error);
      }
    }
  }

  /** An observer that fails once tends to fail for every request, so the log hears of each one once. */
  #report(observer: Observer, error: unknown): void {
    if (this.#failed.has(observer)) return;
    this.#failed.add(observer);
    const stack = error instanceof Error ? error.stack : String(error);
    try {
      this.log.error({ observer: observer.constructor.name, stack }, "a request could not be recorded");
    } catch {
      // The log itself may be what has failed.
    }
  }
}
