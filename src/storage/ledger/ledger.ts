import { setTimeout as sleep } from "node:timers/promises";
import { KeyedQueue } from "../../protocol/keyed-queue.js";
import { type Changes, type Journal, LedgerError } from "./journal.js";
import { Draft, type Entries, type Entry, type RecordKind, Records, type Watcher } from "./records.js";

export { LedgerError } from "./journal.js";
export { type Draft, type Entries, type Entry, lastingKind, perishableKind, type RecordKind } from "./records.js";

const ATTEMPTS = 100;
const LONGEST_PAUSE_MS = 20;
const RETRY_MS = 1000;
const SWEEP_MS = 60_000;
const ROWS_AT_ONCE = 500;

/** Gives the new entry, null to remove the record, or undefined to leave it. If it throws, nothing is written. */
export type Edit<T> = (current: Entry<T> | undefined) => Entry<T> | null | undefined;

export interface WriteOptions {
  /** For what ends access. Even if the write rejects, it holds in this process, and is stored as soon as it can be. */
  readonly insist?: boolean;
}

/** Records of an earlier format, which the ledger takes in before it is used. */
export interface Import {
  add(draft: Draft): void;
  /** Called once they are stored. */
  done(): Promise<unknown>;
}

/**
 * What must last, or happen once. It holds a code or a token only as a hash, or sealed. A record that has lapsed is absent.
 * A method that cannot do its work rejects with a LedgerError, and a write that rejects has spent nothing.
 */
export class Ledger {
  readonly #journal: Journal;
  readonly #findImport: () => Promise<Import | undefined>;
  readonly #records = new Records();
  /** Each key has one write in the line at a time, so a flood on one key holds up no other. */
  readonly #turns = new KeyedQueue();
  #line: Promise<unknown> = Promise.resolve();
  #nextRead: Promise<void> | undefined;
  /** Writes that were reported as failed, but may have been stored. */
  readonly #doubts = new Set<{ readonly written: Changes; readonly before: Changes }>();
  #import: Import | undefined;
  #ready = false;
  #readProblem: LedgerError | undefined;
  #writeProblem: LedgerError | undefined;
  /** Whether the store has yet to hear of the current epoch. */
  #newEpoch = false;
  #sweptAt = performance.now();
  readonly #stateListeners: (() => void)[] = [];
  #announced: string | undefined;
  #retry: NodeJS.Timeout | undefined;
  #unwatch: (() => void) | undefined;
  #closed = false;

  constructor(journal: Journal, findImport: () => Promise<Import | undefined>) {
    this.#journal = journal;
    this.#findImport = findImport;
  }

  /** Whether it is in Redis, where replicas on other machines see it. */
  get shared(): boolean {
    return this.#journal.shared;
  }

  /** Whether it has been read once. Until then, `peek` knows nothing. */
  get ready(): boolean {
    return this.#ready;
  }

  /** Why it cannot be read or written now, if it cannot. */
  get problem(): LedgerError | undefined {
    return this.#readProblem ?? this.#writeProblem;
  }

  /** Calls `listener` when it becomes ready, and when a problem begins, changes or ends. */
  onState(listener: () => void): void {
    this.#stateListeners.push(listener);
  }

  /** Brings the copy in memory up to date. All who ask while a read waits for its turn share it. */
  refresh(): Promise<void> {
    this.#nextRead ??= this.#inLine(() => {
      this.#nextRead = undefined;
      return this.#catchUp();
    });
    return this.#nextRead;
  }

  /** From now on, keeps the copy in memory up to date with what other processes write. */
  follow(): void {
    this.#unwatch ??= this.#journal.watch(() => this.#refreshQuietly());
  }

  /** Reads the copy in memory, with no I/O. */
  peek<T>(kind: RecordKind<T>, key: string): Entry<T> | undefined {
    return this.#records.get(kind, key);
  }

  peekAll<T>(kind: RecordKind<T>): Entries<T> {
    return this.#records.list(kind);
  }

  async get<T>(kind: RecordKind<T>, key: string): Promise<Entry<T> | undefined> {
    await this.refresh();
    return this.peek(kind, key);
  }

  async list<T>(kind: RecordKind<T>): Promise<Entries<T>> {
    await this.refresh();
    return this.peekAll(kind);
  }

  /**
   * Tells `watcher` of each record of a kind that there is, and then of each change, though not that one has lapsed.
   * It hears of this process's writes before they settle, and must not throw. The result stops it.
   */
  watch<T>(kind: RecordKind<T>, watcher: Watcher<T>): () => void {
    return this.#records.watch(kind, watcher);
  }

  /**
   * Changes one record atomically, and gives the entry that `edit` saw: `update(kind, key, () => null)` spends a
   * record, and only one caller gets it. `edit` runs again if another writer came between, and its last run counts.
   */
  update<T>(kind: RecordKind<T>, key: string, edit: Edit<T>, options?: WriteOptions): Promise<Entry<T> | undefined> {
    const editOne = (draft: Draft): Entry<T> | undefined => {
      const current = draft.get(kind, key);
      const next = edit(current);
      if (next !== undefined) draft.set(kind, key, next);
      return current;
    };
    return this.change(`${kind.name}/${key}`, editOne, options);
  }

  /** The same for several records. Changes with the same `turn` wait for each other. */
  change<R>(turn: string, edit: (draft: Draft) => R, { insist = false }: WriteOptions = {}): Promise<R> {
    const commit = async (): Promise<R> => {
      try {
        return await this.#commit(edit, insist);
      } catch (error) {
        if (insist && error instanceof LedgerError) this.#hold(edit);
        throw error;
      }
    };
    return this.#turns.run(turn, () => {
      // A read that is asked for from now on must see this write.
      this.#nextRead = undefined;
      return this.#inLine(commit);
    });
  }

  /** For after a secret's removal, which would otherwise stay in the file until that is next rewritten. */
  compact(): Promise<void> {
    return this.#inLine(async () => this.#journal.compact?.());
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#unwatch?.();
    clearTimeout(this.#retry);
    for (let line: unknown; line !== this.#line; await line) line = this.#line;
  }

  #inLine<R>(job: () => Promise<R>): Promise<R> {
    const outcome = this.#line.then(job);
    const settled = (): void => this.#afterJob();
    this.#line = outcome.then(settled, settled);
    return outcome;
  }

  #afterJob(): void {
    clearTimeout(this.#retry);
    if (this.#closed) return;
    if (this.problem || this.#records.owed.size > 0)
      this.#retry = setTimeout(() => this.#refreshQuietly(true), RETRY_MS).unref();
    const state = this.problem?.message ?? "";
    if (state === this.#announced) return;
    this.#announced = state;
    for (const listener of this.#stateListeners) listener();
  }

  /** A failure shows as `problem`. */
  #refreshQuietly(probe = false): void {
    this.refresh().catch(() => {});
    // Only a write shows that writes work again.
    if (probe && this.#writeProblem) this.#inLine(() => this.#write(new Map())).catch(() => {});
  }

  async #commit<R>(edit: (draft: Draft) => R, insist: boolean): Promise<R> {
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      await this.#catchUp();
      const draft = new Draft(this.#records);
      const result = edit(draft);
      const { changes, seen } = draft;
      // Success says that the store has all that the edit saw.
      for (const [name, row] of this.#rowsOf([...seen].filter((each) => this.#records.owed.has(each))))
        if (!changes.has(name)) changes.set(name, row);
      if (changes.size === 0) return result;
      try {
        if (await this.#write(changes, seen)) {
          this.#sweep();
          return result;
        }
      } catch (error) {
        if ((error as LedgerError).uncertain && !insist)
          this.#doubts.add({ written: changes, before: this.#rowsOf(changes.keys()) });
        throw error;
      }
      await sleep(Math.random() * Math.min(attempt, LONGEST_PAUSE_MS));
    }
    throw new LedgerError("Other processes keep changing this record of the ledger. Try again.");
  }

  #hold(edit: (draft: Draft) => unknown): void {
    const draft = new Draft(this.#records);
    edit(draft);
    this.#records.apply(draft.changes, { owed: true });
  }

  /** Reads, and then gives the store what it lacks. A store that cannot be written can still be read. */
  async #catchUp(): Promise<void> {
    for (let conflicts = 0; conflicts < ATTEMPTS; conflicts++) {
      await this.#read();
      if (await this.#repair().catch(() => true)) return;
    }
  }

  async #read(): Promise<void> {
    try {
      if (!this.#ready) this.#import = await this.#findImport();
      const news = await this.#journal.read();
      this.#newEpoch ||= this.#ready && news.epoch !== this.#records.epoch;
      this.#records.learn(news);
      if (!this.#ready && this.#import) this.#hold(this.#import.add);
      this.#ready = true;
      this.#readProblem = undefined;
    } catch (error) {
      // Damage does not go away because Redis has.
      if (error instanceof LedgerError && (error.damaged || !this.#readProblem?.damaged)) this.#readProblem = error;
      throw error;
    }
  }

  /** Gives false if another writer came between. */
  async #repair(): Promise<boolean> {
    const records = this.#records;
    for (const doubt of this.#doubts) {
      if (![...doubt.written].every(([name, row]) => records.row(name)?.stamp === row?.stamp)) continue;
      const undone: Changes = new Map();
      for (const [name, row] of doubt.before) {
        const earlier = row && row.born === records.row(name)?.born ? { value: row.value, expires: row.expires } : null;
        undone.set(name, records.successor(name, earlier, records.row(name)?.perishable));
      }
      if (!(await this.#write(undone))) return false;
      this.#doubts.delete(doubt);
    }
    while (records.owed.size > 0 || this.#newEpoch)
      if (!(await this.#write(this.#rowsOf([...records.owed].slice(0, ROWS_AT_ONCE))))) return false;
    await this.#import?.done();
    this.#import = undefined;
    return true;
  }

  async #write(changes: Changes, seen: ReadonlySet<string> = new Set(changes.keys())): Promise<boolean> {
    try {
      if (!(await this.#journal.write(changes, seen))) return false;
    } catch (error) {
      if (error instanceof LedgerError) this.#writeProblem = error;
      throw error;
    }
    this.#writeProblem = undefined;
    this.#newEpoch = false;
    this.#records.apply(changes);
    return true;
  }

  /** Now and then, after a write, frees the room of the rows that no longer count. */
  #sweep(): void {
    if (performance.now() - this.#sweptAt < SWEEP_MS) return;
    this.#sweptAt = performance.now();
    this.#inLine(async () => {
      const stale = this.#records.stale();
      for (let at = 0; at < stale.length; at += ROWS_AT_ONCE)
        await this.#write(new Map(stale.slice(at, at + ROWS_AT_ONCE).map((name) => [name, null])));
    }).catch(() => {});
  }

  #rowsOf(names: Iterable<string>): Changes {
    return new Map([...names].map((name) => [name, this.#records.row(name) ?? null]));
  }
}
