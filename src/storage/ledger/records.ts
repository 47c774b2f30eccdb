import { randomBytes } from "node:crypto";
import type { Changes, News, Row } from "./journal.js";

/** A kind of record. Its name is part of the stored format, and `T` must survive JSON. */
export interface RecordKind<T> {
  readonly name: string;
  readonly perishable?: true;
  readonly holds?: T;
}

/** For what must never be unlearned. If the store loses a record, or its removal, a running process writes it back. */
export function lastingKind<T>(name: string): RecordKind<T> {
  return { name };
}

/** For what may be used only once. All such records are void when the store may have lost writes. */
export function perishableKind<T>(name: string): RecordKind<T> {
  return { name, perishable: true };
}

export interface Entry<T> {
  readonly value: T;
  /** When the record lapses, in milliseconds since 1970. Without it, the record stays. */
  readonly expires?: number | undefined;
}

export type Entries<T> = ReadonlyMap<string, Entry<T>>;

/** Gets a record's key and its new entry, which is undefined if it is gone. */
export type Watcher<T> = (key: string, entry: Entry<T> | undefined) => void;

/** A process's copy of the ledger, which knows where it is ahead of the store. */
export class Records {
  /** The names of the rows that the store has lost, or has not taken yet. */
  readonly owed = new Set<string>();
  readonly #kinds = new Map<string, Map<string, Row>>();
  readonly #watchers = new Map<string, Set<Watcher<never>>>();
  #epoch = 0;

  get epoch(): number {
    return this.#epoch;
  }

  get<T>(kind: RecordKind<T>, key: string): Entry<T> | undefined {
    return entryOf(this.#kinds.get(kind.name)?.get(key), this.#epoch);
  }

  list<T>(kind: RecordKind<T>): Entries<T> {
    const entries = new Map<string, Entry<T>>();
    for (const [key, row] of this.#kinds.get(kind.name) ?? []) {
      const entry = entryOf<T>(row, this.#epoch);
      if (entry) entries.set(key, entry);
    }
    return entries;
  }

  row(name: string): Row | undefined {
    const [kind, key] = split(name);
    return this.#kinds.get(kind)?.get(key);
  }

  /** The row that would follow the one with this name. */
  successor(name: string, entry: Entry<unknown> | null, perishable: true | undefined): Row {
    const last = this.row(name);
    const continued = last && !isVoid(last, this.#epoch);
    return {
      value: entry?.value,
      expires: (entry ?? last)?.expires,
      stamp: randomBytes(9).toString("base64url"),
      born: continued ? last.born : this.#epoch,
      edits: continued ? last.edits + 1 : 0,
      perishable,
    };
  }

  /** The names of the rows that no longer count. */
  stale(): string[] {
    return this.#names().filter((name) => !counts(this.row(name), this.#epoch));
  }

  watch<T>(kind: RecordKind<T>, watcher: Watcher<T>): () => void {
    const watchers = this.#watchers.get(kind.name) ?? new Set();
    this.#watchers.set(kind.name, watchers.add(watcher));
    for (const [key, entry] of this.list(kind)) watcher(key, entry);
    return () => void watchers.delete(watcher);
  }

  /** Takes in what the store holds, except where this copy knows better. */
  learn({ epoch, whole, changes }: News): void {
    const accepted: Changes = new Map();
    for (const name of whole ? new Set([...this.#names(), ...changes.keys()]) : changes.keys()) {
      const stored = changes.get(name) ?? null;
      // A process whose clock is ahead sweeps away rows that still count.
      if ((whole || !stored || this.owed.has(name)) && outranks(this.row(name), stored, epoch)) this.owed.add(name);
      else accepted.set(name, stored);
    }
    this.apply(accepted, { epoch });
  }

  /** Watchers hear of the changes once all are in place. */
  apply(changes: Changes, { epoch = this.#epoch, owed = false } = {}): void {
    const changed: [kind: string, key: string, entry: Entry<never> | undefined][] = [];
    for (const [name, row] of changes) {
      const [kind, key] = split(name);
      const rows = this.#kinds.get(kind) ?? new Map<string, Row>();
      this.#kinds.set(kind, rows);
      const last = rows.get(key);
      const [before, after] = [entryOf(last, this.#epoch), entryOf<never>(row, epoch)];
      if (before && after ? last?.stamp !== row?.stamp : before !== after) changed.push([kind, key, after]);
      if (row) rows.set(key, row);
      else rows.delete(key);
      if (owed) this.owed.add(name);
      else this.owed.delete(name);
    }
    this.#epoch = epoch;
    for (const [kind, key, entry] of changed) for (const watcher of this.#watchers.get(kind) ?? []) watcher(key, entry);
  }

  #names(): string[] {
    return [...this.#kinds].flatMap(([kind, rows]) => [...rows.keys()].map((key) => `${kind}/${key}`));
  }
}

/** Changes to several records, of which all are written or none. */
export class Draft {
  readonly changes: Changes = new Map();
  /** The names of the rows that the changes rest on. */
  readonly seen = new Set<string>();
  readonly #records: Records;

  constructor(records: Records) {
    this.#records = records;
  }

  get<T>(kind: RecordKind<T>, key: string): Entry<T> | undefined {
    const name = `${kind.name}/${key}`;
    this.seen.add(name);
    return entryOf(this.changes.get(name) ?? this.#records.row(name), this.#records.epoch);
  }

  /** Null removes the record. */
  set<T>(kind: RecordKind<T>, key: string, entry: Entry<T> | null): void {
    const name = `${kind.name}/${key}`;
    if (this.get(kind, key) || entry) this.changes.set(name, this.#records.successor(name, entry, kind.perishable));
  }
}

function split(name: string): [kind: string, key: string] {
  const slash = name.indexOf("/");
  return [name.slice(0, slash), name.slice(slash + 1)];
}

function isVoid({ perishable, born }: Row, epoch: number): boolean {
  return perishable === true && born !== epoch;
}

function counts(row: Row | null | undefined, epoch: number): row is Row {
  return !!row && !isVoid(row, epoch) && (row.expires === undefined || row.expires > Date.now());
}

function entryOf<T>(row: Row | null | undefined, epoch: number): Entry<T> | undefined {
  return counts(row, epoch) && row.value !== undefined ? { value: row.value as T, expires: row.expires } : undefined;
}

/** Of two records with one name, the later was made on an emptied store, by a process that never saw the earlier. */
function outranks(known: Row | undefined, stored: Row | null, epoch: number): boolean {
  if (!counts(known, epoch)) return false;
  if (stored?.born === known.born) return known.edits > stored.edits;
  return !counts(stored, epoch) || known.born < stored.born;
}
