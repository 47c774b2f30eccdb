/** For each principal whose interests have changed, the resources that they have gained or lost. */
export type ChangedInterests = ReadonlyMap<string, ReadonlySet<string>>;

/** Which resources each principal listens to. Where a method is given no principal, it speaks of everybody. */
export class Interests {
  readonly #byPrincipal = new Map<string, Map<string, number>>();
  readonly #all = new Map<string, number>();
  #changed = new Map<string, Set<string>>();

  /** `renew` brings the server's subscriptions into line. The changes of one turn of the event loop share one call. */
  constructor(readonly renew: (changed: ChangedInterests) => void) {}

  get principals(): Iterable<string> {
    return this.#byPrincipal.keys();
  }

  /** Gives the function that takes the interest back. */
  add(principal: string, uris: readonly string[]): () => void {
    this.#count(principal, uris, 1);
    return () => this.#count(principal, uris, -1);
  }

  of(principal: string | undefined): ReadonlyMap<string, unknown> {
    return principal === undefined ? this.#all : (this.#byPrincipal.get(principal) ?? NONE);
  }

  #count(principal: string, uris: readonly string[], step: number): void {
    const own = this.#byPrincipal.get(principal) ?? new Map<string, number>();
    for (const uri of uris) {
      if (!addToCount(own, uri, step)) continue;
      addToCount(this.#all, uri, step);
      if (this.#changed.size === 0) setImmediate(() => this.#flush());
      this.#changed.set(principal, (this.#changed.get(principal) ?? new Set<string>()).add(uri));
    }
    if (own.size > 0) this.#byPrincipal.set(principal, own);
    else this.#byPrincipal.delete(principal);
  }

  #flush(): void {
    const changed = this.#changed;
    this.#changed = new Map();
    this.renew(changed);
  }
}

const NONE: ReadonlyMap<string, unknown> = new Map();

/** Adds `step` to a count, and says whether the key has come or gone. */
export function addToCount<Key>(counts: Map<Key, number>, key: Key, step: number): boolean {
  const before = counts.get(key) ?? 0;
  if (before + step > 0) counts.set(key, before + step);
  else counts.delete(key);
  return before === 0 || before + step === 0;
}
