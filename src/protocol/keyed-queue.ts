/** Runs the jobs of each key one at a time, in the order in which they came. */
export class KeyedQueue {
  readonly #latest = new Map<string, Promise<unknown>>();

  /** Settles when the jobs that a key has so far have ended. Gives undefined if there are none. */
  backlogOf(key: string): Promise<void> | undefined {
    return this.#latest.get(key)?.then(ignore, ignore);
  }

  async run<T>(key: string, job: () => Promise<T>): Promise<T> {
    const outcome = this.#latest.get(key)?.then(job, job) ?? job();
    this.#latest.set(key, outcome);
    try {
      return await outcome;
    } finally {
      if (this.#latest.get(key) === outcome) this.#latest.delete(key);
    }
  }
}

function ignore(): void {}
