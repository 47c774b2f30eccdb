import type { Point } from "../../owner/status-format.js";
import type { RequestRecord } from "../../protocol/request-record.js";

export const STEP_MS = 2000;
export const WINDOW_MS = 5 * 60_000;

// Durations are kept in bins that each are 9% wider than the last, from 1/32 ms to over an hour.
const BINS_PER_DOUBLING = 8;
const LOWEST_DOUBLING = -5;
const BINS = 27 * BINS_PER_DOUBLING;

/** The rate and latency of the last few minutes, in constant memory. */
export class Timeline {
  readonly #points: Point[] = [];
  readonly #bins = new Uint32Array(BINS);
  #since = performance.now();
  #calls = 0;
  #problems = 0;

  get points(): Point[] {
    return [...this.#points, this.#current()];
  }

  add({ outcome, method, durationMs, approvalMs = 0 }: RequestRecord, problem: boolean): void {
    this.#calls++;
    if (problem) this.#problems++;
    // A listener lasts as long as its client likes, and neither a refusal nor the owner's delay shows a server's speed.
    if (outcome === "refused" || method === "subscriptions/listen") return;
    const place = Math.floor((Math.log2(Math.max(0, durationMs - approvalMs)) - LOWEST_DOUBLING) * BINS_PER_DOUBLING);
    const bin = Math.min(BINS - 1, Math.max(0, place));
    this.#bins[bin] = (this.#bins[bin] as number) + 1;
  }

  /** Ends the current step. */
  advance(): void {
    if (this.#points.push(this.#current()) > WINDOW_MS / STEP_MS) this.#points.shift();
    this.#bins.fill(0);
    this.#since = performance.now();
    this.#calls = 0;
    this.#problems = 0;
  }

  #current(): Point {
    return {
      time: Date.now(),
      spanMs: Math.round(performance.now() - this.#since),
      calls: this.#calls,
      problems: this.#problems,
      medianMs: this.#quantile(0.5),
      p99Ms: this.#quantile(0.99),
    };
  }

  #quantile(share: number): number | undefined {
    let left = share * this.#bins.reduce((sum, count) => sum + count, 0);
    if (left === 0) return undefined;
    const bin = this.#bins.findIndex((count) => {
      left -= count;
      return left <= 0;
    });
    return Number((2 ** ((bin + 0.5) / BINS_PER_DOUBLING + LOWEST_DOUBLING)).toPrecision(3));
  }
}
