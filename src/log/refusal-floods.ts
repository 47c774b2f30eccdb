import type { Call, Observer } from "../protocol/call.js";
import type { RequestRecord } from "../protocol/request-record.js";

const WINDOW_MS = 60_000;
const SUMMARY_MS = 5_000;
/** How many refusals of one reason and caller are written whole in a window. */
const WHOLE = 30;
/** A stranger can have any number of addresses, so strangers also share this many for each reason. */
const WHOLE_FOR_STRANGERS = 200;
const MAX_CALLERS = 10_000;

/** The refusals that were not written whole. With no subject and no address, they are those of many callers. */
export interface RefusalSummary {
  readonly reason: string | undefined;
  readonly issuer?: string | undefined;
  readonly subject?: string | undefined;
  /** For a caller with a token, the address of the first. */
  readonly address?: string | undefined;
  readonly count: number;
}

export interface RefusalWriter extends Observer {
  summarized(summary: RefusalSummary): void;
  flush?(): void;
}

interface Tally {
  readonly about: Omit<RefusalSummary, "count">;
  whole: number;
  summed: number;
}

/** Stands before the log and the audit log, so that a flood of refusals can neither fill a disk nor bury the rest. */
export class RefusalFloods implements Observer {
  readonly #tallies = new Map<string, Tally>();
  #windowEnds = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(readonly writers: readonly RefusalWriter[]) {}

  started(call: Call): void {
    for (const writer of this.writers) writer.started?.(call);
  }

  finished(record: RequestRecord): void {
    if (record.outcome === "refused" && this.#sums(record)) return;
    for (const writer of this.writers) writer.finished(record);
  }

  /** It also runs as the process exits, when it is too late for a writer to wait for a timer. */
  readonly close = (): void => {
    this.#summarize();
    for (const writer of this.writers) writer.flush?.();
  };

  #summarize(): void {
    process.off("exit", this.close);
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const tally of this.#tallies.values()) {
      if (tally.summed === 0) continue;
      for (const writer of this.writers) writer.summarized({ ...tally.about, count: tally.summed });
      tally.summed = 0;
    }
  }

  #sums(record: RequestRecord): boolean {
    if (performance.now() >= this.#windowEnds) {
      this.#summarize();
      this.#tallies.clear();
      this.#windowEnds = performance.now() + WINDOW_MS;
    }
    const { reason, caller, address, error } = record;
    // An expired or revoked token has a verified subject too.
    const subject = caller?.subject ?? error?.details.subject;
    const anybody = this.#tallyOf(`${reason}`, { reason });
    const key = JSON.stringify([reason, caller?.issuer, subject, subject === undefined && address]);
    const crowded = subject === undefined ? anybody.whole >= WHOLE_FOR_STRANGERS : this.#tallies.size >= MAX_CALLERS;
    const about = { reason, issuer: caller?.issuer, subject, address };
    const tally = crowded && !this.#tallies.has(key) ? anybody : this.#tallyOf(key, about);
    if (tally !== anybody && tally.whole < WHOLE && !(crowded && subject === undefined)) {
      tally.whole++;
      if (subject === undefined) anybody.whole++;
      return false;
    }
    tally.summed++;
    if (!this.#timer) process.on("exit", this.close);
    this.#timer ??= setTimeout(() => this.#summarize(), SUMMARY_MS).unref();
    return true;
  }

  #tallyOf(key: string, about: Tally["about"]): Tally {
    const tally = this.#tallies.get(key) ?? { about, whole: 0, summed: 0 };
    this.#tallies.set(key, tally);
    return tally;
  }
}
