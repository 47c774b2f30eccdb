const BURST = 50;
const PER_SECOND = 10;
const MAX_WAITING = 10_000;
/** How long an attempt waits for its place while none succeeds. */
const PATIENCE_MS = 5_000;

/** Limits attempts that fail. One that succeeds gives its place back, so good tokens are never rationed. */
export class TokenBucket {
  /** In the order in which they came. */
  readonly #waiting = new Set<{ readonly since: number; admit(admitted: boolean): void }>();
  #running = 0;
  #places = BURST;
  #countedAt = performance.now();
  #succeededAt = 0;

  /** Gives undefined, without running the attempt, when the budget is spent. */
  async run<T>(attempt: () => Promise<T>): Promise<T | undefined> {
    if (this.#waiting.size >= MAX_WAITING) return undefined;
    const admitted = await new Promise<boolean>((admit) => {
      this.#waiting.add({ since: performance.now(), admit });
      this.#admit();
    });
    if (!admitted) return undefined;
    try {
      const result = await attempt();
      this.#places++;
      this.#succeededAt = performance.now();
      return result;
    } finally {
      this.#running--;
      this.#admit();
    }
  }

  #admit(): void {
    const now = performance.now();
    this.#places = Math.min(BURST, this.#places + ((now - this.#countedAt) / 1000) * PER_SECOND);
    this.#countedAt = now;
    for (const waiter of this.#waiting) {
      const free = this.#places >= 1;
      if (!free && this.#running > 0 && now - Math.max(waiter.since, this.#succeededAt) < PATIENCE_MS) return;
      this.#waiting.delete(waiter);
      waiter.admit(free);
      if (!free) continue;
      this.#places--;
      this.#running++;
    }
  }
}
