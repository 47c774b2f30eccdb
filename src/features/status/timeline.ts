import type { RequestRecord } from "../../protocol/request-record.js";
import type { Point } from "./format.js";

const STEP_MS = 2000;
export const WINDOW_MS = 5 * 60_000;

// Durations are kept in bins that each are 9% wider than the last, from 1/32 ms to over an hour.
const BINS_PER_DOUBLING = 8;
const LOWEST_DOUBLING = -5;
const BINS = 27 * BINS_PER_DOUBLING;

/** The rate and latency of the last few minutes, in constant memory. A step is closed by the next call, not by a timer. */
export class Timeline {
  readonly #points: Point[] = [];
  readonly #bins = new Uint32Array(BINS);
  #endsAt = 0;
  #calls = 0;
  #problems = 0;

  get points(): Point[] {
    const since = Date.now() - WINDOW_MS;
    return [...this.#points, this.#current()].filter(({ time }) => time > since);
  }

  add({ outcome, method, durationMs, approvalMs = 0 }: RequestRecord, problem: boolean): void {
    const endsAt = (Math.floor(Date.now() / STEP_MS) + 1) * STEP_MS;
    if (endsAt !== this.#endsAt) this.#advance(endsAt);
    this.#calls++;
    if (problem) this.#problems++;
    // A listener lasts as long as its client likes, and neither a refusal nor the owner's delay shows a server's speed.
    if (outcome === "refused" || method === "subscriptions/listen") return;
    const place = Math.floor((Math.log2(Math.max(0, durationMs - approvalMs)) - LOWEST_DOUBLING) * BINS_PER_DOUBLING);
    const bin = Math.min(BINS - 1, Math.max(0, place));
    this.#bins[bin] = (this.#bins[bin] as number) + 1;
  }

  #advance(endsAt: number): void {
    if (this.#points.push(this.#current()) > WINDOW_MS / STEP_MS) this.#points.shift();
    this.#bins.fill(0);
    this.#endsAt = endsAt;
    this.#calls = 0;
    this.#problems = 0;
  }

  #current(): Point {
    const timed = this.#bins.reduce((sum, count) => sum + count, 0);
    const latency = timed > 0 && { medianMs: this.#durationAt(0.5 * timed), p99Ms: this.#durationAt(0.99 * timed) };
    return { time: this.#endsAt, spanMs: STEP_MS, calls: this.#calls, problems: this.#problems, ...latency };
  }

  /** How long the call took that has this rank, counted from the quickest. */
  #durationAt(rank: number): number {
    let left = rank;
    const bin = this.#bins.findIndex((count) => {
      left -= count;
      return left <= 0;
    });
    return Number((2 ** ((bin + 0.5) / BINS_PER_DOUBLING + LOWEST_DOUBLING)).toPrecision(3));
  }
}
