interface Closable {
  close?(): unknown;
}

/** Closes the things that it was given, the last one first. */
export class Lifetime {
  readonly #owned: (Closable | undefined)[] = [];
  #closing: Promise<void> | undefined;

  own<Thing extends Closable | undefined>(thing: Thing): Thing {
    this.#owned.unshift(thing);
    return thing;
  }

  /** It may be called again. */
  readonly close = (): Promise<void> => {
    this.#closing ??= (async () => {
      for (const thing of this.#owned) await thing?.close?.();
    })();
    return this.#closing;
  };
}
