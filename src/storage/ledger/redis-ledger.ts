import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Redis } from "ioredis";
import { parseObject } from "../../json/parse-object.js";
import type { RedisStore } from "../redis-store.js";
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

/** An event announces each change. This finds what none announces: a lost event, or a Redis that was emptied. */
const POLL_MS = 800;
const ATTEMPTS = 100;
const LONGEST_PAUSE_MS = 50;
const SCAN_COUNT = 500;

/** Writes a record if it still is what the writer read, and drops some that have lapsed. "" stands for no record. */
const SWAP = `
local hash, expiries = KEYS[1], KEYS[2]
local field, old, new, expires, revision, random, version, now = unpack(ARGV)
if (redis.call("HGET", hash, field) or "") ~= old then return 0 end
redis.call("HSETNX", hash, "version", version)
redis.call("HSETNX", hash, "id", random)
redis.call("HSET", hash, revision, random)
if new == "" then redis.call("HDEL", hash, field) else redis.call("HSET", hash, field, new) end
if expires == "" then redis.call("ZREM", expiries, field) else redis.call("ZADD", expiries, expires, field) end
for _, lapsed in ipairs(redis.call("ZRANGEBYSCORE", expiries, "-inf", now, "LIMIT", 0, 100)) do
  redis.call("HDEL", hash, lapsed)
  redis.call("ZREM", expiries, lapsed)
end
return 1`;

/**
 * The ledger of a cluster. It is one hash, so that its id cannot outlast its revocations. The fields are `version`,
 * `id`, `KIND/KEY` for each record, and `revision:KIND`, which changes with each write of that kind.
 */
export class RedisLedger implements Ledger {
  readonly shared = true;
  id: string | undefined;
  problem: LedgerError | undefined;
  readonly #hash: string;
  readonly #watchers = new Watchers();
  /** The revision of each kind that its watchers have. */
  readonly #told = new Map<string, string | null | undefined>();
  readonly #timer = setInterval(() => void this.#refresh(), POLL_MS).unref();
  #refreshing: Promise<void> = Promise.resolve();
  #nextRefresh: Promise<void> | undefined;

  /** It borrows the store's connections. */
  constructor(readonly store: RedisStore) {
    this.#hash = `${store.link.channel}:ledger`;
    store.subscribe(({ type }) => (type === "ledger" || type === "joined") && void this.#refresh());
  }

  async identify(): Promise<string> {
    await this.#fields();
    if (this.id !== undefined) return this.id;
    await this.#run((redis) =>
      Promise.all([redis.hsetnx(this.#hash, "version", LEDGER_VERSION), redis.hsetnx(this.#hash, "id", randomUUID())]),
    );
    this.store.publish({ type: "ledger" });
    return this.identify();
  }

  async get<T>(kind: RecordKind<T>, key: string): Promise<Entry<T> | undefined> {
    const [text] = await this.#fields(`${kind}/${key}`);
    return this.#parse(text);
  }

  async list<T>(kind: RecordKind<T>): Promise<Entries<T>> {
    await this.#fields();
    const entries = new Map<string, Entry<T>>();
    let cursor = "0";
    do {
      const [next, page] = await this.#run((redis) =>
        redis.hscan(this.#hash, cursor, "MATCH", `${kind}/*`, "COUNT", SCAN_COUNT),
      );
      for (let at = 0; at < page.length; at += 2) {
        const entry = this.#parse<T>(page[at + 1]);
        if (entry) entries.set((page[at] as string).slice(kind.length + 1), entry);
      }
      cursor = next;
    } while (cursor !== "0");
    return entries;
  }

  async update<T>(kind: RecordKind<T>, key: string, edit: Edit<T>): Promise<Entry<T> | undefined> {
    const field = `${kind}/${key}`;
    for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
      const [old] = await this.#fields(field);
      const current = this.#parse<T>(old);
      const next = edit(current);
      if (next === undefined || (next === null && !current)) return current;
      const text = next ? JSON.stringify({ value: next.value, expires: next.expires }) : "";
      const values = [field, old ?? "", text, next?.expires ?? "", `revision:${kind}`, randomUUID(), LEDGER_VERSION];
      if (
        await this.#run((redis) => redis.eval(SWAP, 2, this.#hash, `${this.#hash}:expiries`, ...values, Date.now()))
      ) {
        this.store.publish({ type: "ledger" });
        await this.#refresh();
        return current;
      }
      await sleep(Math.random() * Math.min(2 ** attempt, LONGEST_PAUSE_MS));
    }
    throw new LedgerError("Other replicas keep changing this record of the ledger. Try again.");
  }

  watch<T>(kind: RecordKind<T>, listener: (entries: Entries<T>) => void): Promise<void> {
    this.#watchers.add(kind, listener);
    this.#refreshing = this.#refreshing.then(() => void this.#told.delete(kind));
    this.#nextRefresh = undefined;
    return this.#refresh();
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
  }

  /** One refresh runs at a time, and all who ask meanwhile share the next. */
  #refresh(): Promise<void> {
    if (this.#nextRefresh) return this.#nextRefresh;
    this.#refreshing = this.#refreshing.then(async () => {
      this.#nextRefresh = undefined;
      try {
        await this.#tellWatchers();
        this.problem = undefined;
      } catch (error) {
        // A watcher throws when a record is not of its kind's shape.
        const problem = error instanceof LedgerError ? error : this.#damaged();
        // Damage does not go away because Redis has.
        if (problem.damaged || !this.problem?.damaged) this.problem = problem;
      }
    });
    this.#nextRefresh = this.#refreshing;
    return this.#refreshing;
  }

  async #tellWatchers(): Promise<void> {
    const kinds = [...this.#watchers.kinds];
    const revisions = await this.#fields(...kinds.map((kind) => `revision:${kind}`));
    for (const [index, kind] of kinds.entries()) {
      if (this.#told.get(kind) === revisions[index]) continue;
      this.#watchers.tell(kind, await this.list(kind));
      this.#told.set(kind, revisions[index]);
    }
  }

  /** Reads fields, and with them the version and the id. */
  async #fields(...names: string[]): Promise<(string | null)[]> {
    const [version, id, ...values] = await this.#run((redis) => redis.hmget(this.#hash, "version", "id", ...names));
    if (Number(version) > LEDGER_VERSION) {
      throw new LedgerError(`The ledger ${this.#hash} in Redis is from a later release. Upgrade Gatehouse.`, true);
    }
    if (version !== null && Number(version) !== LEDGER_VERSION) throw this.#damaged();
    this.id = id ?? undefined;
    return values;
  }

  #parse<T>(text: string | null | undefined): Entry<T> | undefined {
    if (typeof text !== "string") return undefined;
    const entry = parseObject(text);
    if (!isEntry(entry)) throw this.#damaged();
    return isLive(entry) ? (entry as Entry<T>) : undefined;
  }

  async #run<T>(command: (redis: Redis) => Promise<T>): Promise<T> {
    // A Redis that refuses a command, as one that is full does, is still there for the store.
    const reply = await this.store.link.attempt((redis) =>
      command(redis).catch((error: Error) => (error.name === "ReplyError" ? error : Promise.reject(error))),
    );
    if (reply === undefined) throw new LedgerError("Redis is away, and the ledger with it. Try again when it is back.");
    if (!(reply instanceof Error)) return reply;
    throw reply.message.includes("WRONGTYPE") ? this.#damaged() : new LedgerError(`Redis refused: ${reply.message}`);
  }

  #damaged(): LedgerError {
    return new LedgerError(
      `The ledger ${this.#hash} in Redis is damaged. Restore it from a backup, or delete it, which signs every client out.`,
      true,
    );
  }
}

function isEntry(stored: unknown): stored is Entry<unknown> {
  if (typeof stored !== "object" || stored === null || !("value" in stored)) return false;
  return !("expires" in stored) || typeof stored.expires === "number";
}
