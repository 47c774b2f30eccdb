import { SetupError } from "../../protocol/errors.js";

export const LEDGER_VERSION = 1;

/** A kind of record. Its name is part of the stored format, and `T` must survive JSON. */
export type RecordKind<T> = string & { readonly holds?: T };

export interface Entry<T> {
  readonly value: T;
  /** When the record lapses, in milliseconds since 1970. Without it, the record stays. */
  readonly expires?: number | undefined;
}

export type Entries<T> = ReadonlyMap<string, Entry<T>>;

/** Gives the new entry, null to remove the record, or undefined to leave it. If it throws, nothing is written. */
export type Edit<T> = (current: Entry<T> | undefined) => Entry<T> | null | undefined;

/**
 * What must last, or happen once. It holds hashes, never a code or a token.
 * A record that has lapsed is absent. A method that cannot do its work rejects with a LedgerError.
 */
export interface Ledger {
  /** Whether it is in Redis, where replicas on other machines see it. */
  readonly shared: boolean;
  /** The random id, as last seen. A ledger has none until it is written to, and another after it was emptied. */
  readonly id: string | undefined;
  /** Why the last attempt to read it failed, if it did. */
  readonly problem: LedgerError | undefined;
  /** The id as it is now, which is made if there is none. */
  identify(): Promise<string>;
  get<T>(kind: RecordKind<T>, key: string): Promise<Entry<T> | undefined>;
  list<T>(kind: RecordKind<T>): Promise<Entries<T>>;
  /**
   * Changes one record atomically, and gives the entry that `edit` saw: `update(kind, key, () => null)` spends a
   * record, and only one caller gets it. `edit` runs again if another writer came between, and its last run counts.
   */
  update<T>(kind: RecordKind<T>, key: string, edit: Edit<T>): Promise<Entry<T> | undefined>;
  /**
   * Gives `listener` all records of a kind, so that a call can consult a copy in memory: before this settles if they
   * can be read, before an `update` of this process settles, and within a second of any other change. It never rejects.
   */
  watch<T>(kind: RecordKind<T>, listener: (entries: Entries<T>) => void): Promise<void>;
  close(): Promise<void>;
}

/** Its message is for the owner, and may name a path. */
export class LedgerError extends SetupError {
  /** `damaged` tells content that cannot be trusted from a ledger that is only out of reach. */
  constructor(
    message: string,
    readonly damaged = false,
  ) {
    super(message);
  }
}

export function isLive({ expires }: Entry<unknown>): boolean {
  return expires === undefined || expires > Date.now();
}

/** Calls each listener when the records of its kind differ from those that it was last given. */
export class Watchers {
  readonly #all: { kind: string; listener: (entries: Entries<never>) => void; seen?: string }[] = [];

  get kinds(): Set<string> {
    return new Set(this.#all.map(({ kind }) => kind));
  }

  add<T>(kind: RecordKind<T>, listener: (entries: Entries<T>) => void): void {
    this.#all.push({ kind, listener });
  }

  tell(kind: string, entries: Entries<unknown>): void {
    const text = JSON.stringify([...entries]);
    for (const watcher of this.#all) {
      if (watcher.kind !== kind || watcher.seen === text) continue;
      watcher.listener(entries as Entries<never>);
      watcher.seen = text;
    }
  }
}
