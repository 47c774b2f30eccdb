import { createHash, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseObject } from "../../json/parse-object.js";
import { messageOf } from "../../protocol/errors.js";
import {
  type Edit,
  type Entries,
  type Entry,
  isLive,
  LEDGER_VERSION,
  type Ledger,
  LedgerError,
  type RecordKind,
  Watchers,
} from "./ledger.js";
import { ABSENT, replaceLocked, stampOf } from "./locked-file.js";

// Polled, because file events miss a folder that does not exist yet, and volumes that are shared.
const POLL_MS = 250;
const MAX_CHARACTERS = 16 * 1024 * 1024;

type Row = Entry<unknown> & { readonly kind: string; readonly key: string };

interface Content {
  readonly id: string | undefined;
  readonly rows: readonly Row[];
}

export function ledgerFile(home: string): string {
  return join(home, "ledger.json");
}

/** The ledger of one machine: a file that each write replaces whole, without the records that have lapsed. */
export class FileLedger implements Ledger {
  readonly shared = false;
  problem: LedgerError | undefined;
  readonly #file: string;
  readonly #watchers = new Watchers();
  #content: Content = { id: undefined, rows: [] };
  #stamp: string | undefined;
  #timer: NodeJS.Timeout | undefined;
  #writes: Promise<unknown> = Promise.resolve();

  constructor(home: string) {
    this.#file = ledgerFile(home);
    this.#poll();
  }

  get id(): string | undefined {
    return this.#content.id;
  }

  async identify(): Promise<string> {
    if (this.#read().id === undefined) await this.#write(({ id, rows }) => (id === undefined ? rows : undefined));
    return this.id ?? this.identify();
  }

  async get<T>(kind: RecordKind<T>, key: string): Promise<Entry<T> | undefined> {
    return entriesOf(this.#read(), kind).get(key);
  }

  async list<T>(kind: RecordKind<T>): Promise<Entries<T>> {
    return entriesOf(this.#read(), kind);
  }

  async update<T>(kind: RecordKind<T>, key: string, edit: Edit<T>): Promise<Entry<T> | undefined> {
    // Anyone can send a wrong code, and that must not cost a turn at the lock.
    let current = entriesOf(this.#read(), kind).get(key);
    const first = edit(current);
    if (first === undefined || (first === null && !current)) return current;
    await this.#write((content) => {
      current = entriesOf(content, kind).get(key);
      const next = edit(current);
      if (next === undefined) return undefined;
      const others = content.rows.filter((row) => row.kind !== kind || row.key !== key);
      return next ? [...others, { kind, key, value: next.value, expires: next.expires }] : others;
    });
    return current;
  }

  async watch<T>(kind: RecordKind<T>, listener: (entries: Entries<T>) => void): Promise<void> {
    this.#watchers.add(kind, listener);
    this.#timer ??= setInterval(() => this.#poll(), POLL_MS).unref();
    this.#poll();
    if (!this.problem) this.#watchers.tell(kind, entriesOf(this.#content, kind));
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.#writes;
  }

  #poll(): void {
    try {
      this.#read();
    } catch (error) {
      if (error !== this.problem) throw error;
    }
  }

  #read(): Content {
    try {
      const stamp = stampOf(this.#file);
      if (stamp === this.#stamp) return this.#content;
      this.#content = stamp === ABSENT ? { id: undefined, rows: [] } : parse(readFileSync(this.#file));
      this.#stamp = stamp;
      this.problem = undefined;
    } catch (error) {
      this.#stamp = undefined;
      this.problem = new LedgerError(`The ledger ${this.#file} cannot be read: ${messageOf(error)}`, true);
      throw this.problem;
    }
    for (const kind of this.#watchers.kinds) this.#watchers.tell(kind, entriesOf(this.#content, kind));
    return this.#content;
  }

  /** Writes of one process take turns here, and not at the lock. */
  #write(change: (content: Content) => readonly Row[] | undefined): Promise<void> {
    const written = this.#writes.then(async () => {
      try {
        await replaceLocked(this.#file, () => {
          // Two files may share a stamp where the clock is coarse, and a write must start from the truth.
          this.#stamp = undefined;
          const content = this.#read();
          const rows = change(content);
          return rows && this.#format(content, rows.filter(isLive));
        });
      } catch (error) {
        if (!(error instanceof Error && "syscall" in error)) throw error;
        throw new LedgerError(
          `The ledger ${this.#file} cannot be written (${error.message}). Point GATEHOUSE_HOME at a writable folder.`,
        );
      }
      this.#stamp = undefined;
      this.#read();
    });
    this.#writes = written.catch(() => {});
    return written;
  }

  #format({ id = randomUUID(), rows: before }: Content, rows: readonly Row[]): string {
    const lines = rows.map((row) => JSON.stringify(row)).join(",\n");
    if (lines.length > MAX_CHARACTERS && rows.length > before.length) {
      throw new LedgerError(`The ledger ${this.#file} is full. Revoke what is not in use, or use --redis-url.`);
    }
    const head = `"version":${LEDGER_VERSION},"id":${JSON.stringify(id)},"sha256":"${digestOf(id, rows)}"`;
    return `{${head},"records":[\n${lines}\n]}\n`;
  }
}

function entriesOf<T>({ rows }: Content, kind: RecordKind<T>): Entries<T> {
  const live = rows.filter((row) => row.kind === kind && isLive(row));
  return new Map(live.map(({ key, value, expires }) => [key, { value: value as T, expires }]));
}

function parse(bytes: Buffer): Content {
  const { version, id, sha256, records } = parseObject(new TextDecoder().decode(bytes)) ?? {};
  if (typeof version === "number" && version > LEDGER_VERSION) {
    throw new Error(`it has format ${version}, from a later release. Upgrade Gatehouse.`);
  }
  if (
    version !== LEDGER_VERSION ||
    typeof id !== "string" ||
    !Array.isArray(records) ||
    sha256 !== digestOf(id, records)
  ) {
    throw new Error("it is damaged. Restore it from a backup, or delete it, which signs every client out.");
  }
  return { id, rows: records };
}

/** One changed character in a revoked id would leave the file valid JSON, and the token good again. */
function digestOf(id: string, rows: readonly Row[]): string {
  return createHash("sha256")
    .update(JSON.stringify([id, rows]))
    .digest("hex");
}
