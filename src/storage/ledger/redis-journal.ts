import { setTimeout as sleep } from "node:timers/promises";
import { parseObject } from "../../json/parse-object.js";
import { COMMAND_MS, type RedisClient } from "../redis-clients.js";
import type { RedisStore } from "../redis-store.js";
import { type Changes, type Journal, LEDGER_VERSION, LedgerError, type News, type Row } from "./journal.js";

/** An event announces each write. Nothing announces that Redis was emptied, was demoted or has gone silent. */
const HEARTBEAT_MS = 1000;
/** How long the running replicas get to write back what was lost, before a newcomer trusts what it finds. */
const SETTLE_MS = 400;
const SCAN_COUNT = 500;
/** A replica that is more writes behind than this reads everything again. */
const LOGGED_WRITES = 1000;

/**
 * Begins a new epoch if writes may have been lost: the hash is new, was last written by another Redis process, or is
 * behind what the caller has read. `behind` is the names written since that, or nil if the log does not tell.
 */
const PRELUDE = `
local hash, channel, event = KEYS[1], ARGV[1], ARGV[2]
local readEpoch, readSeq = tonumber(ARGV[3]), tonumber(ARGV[4])
local version, epoch, seq, server = unpack(redis.call("HMGET", hash, "version", "epoch", "seq", "server"))
if version and version ~= "${LEDGER_VERSION}" then return redis.error_reply("FORMAT " .. version) end
epoch, seq = tonumber(epoch) or 0, tonumber(seq) or 0
local time, info = redis.call("TIME"), redis.pcall("INFO", "server")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local running = type(info) == "string" and info:match("run_id:(%x+)") or ""
if server ~= running or epoch < readEpoch or (epoch == readEpoch and seq < readSeq) then
  epoch = math.max(now, epoch + 1, readEpoch + 1)
  redis.call("HSET", hash, "version", ${LEDGER_VERSION}, "epoch", epoch, "server", running)
  redis.call("PUBLISH", channel, event)
end
local behind = nil
if epoch == readEpoch and seq - readSeq <= ${LOGGED_WRITES} then
  behind = {}
  for at = readSeq + 1, seq do
    for _, name in ipairs(cjson.decode(redis.call("HGET", hash, "log:" .. at))) do behind[name] = true end
  end
end`;

/** The HDEL changes nothing, but a node that cannot be written refuses it. */
const READ = `${PRELUDE}
redis.call("HDEL", hash, "probe")
local rows = {}
for name in pairs(behind or {}) do
  rows[#rows + 1] = {name, redis.call("HGET", hash, name) or ""}
end
return {epoch, seq, now, behind and 0 or 1, rows}`;

/** A write that comes after its deadline has been reported as failed already, and must not happen. */
const WRITE = `${PRELUDE}
local deadline, seen = tonumber(ARGV[5]), tonumber(ARGV[6])
if now > deadline or not behind then return 0 end
for at = 7, 6 + seen do if behind[ARGV[at]] then return 0 end end
local names = {}
for at = 7 + seen, #ARGV, 2 do names[#names + 1] = ARGV[at] end
redis.call("HSET", hash, "seq", seq + 1, "log:" .. seq + 1, cjson.encode(names))
redis.call("HDEL", hash, "log:" .. seq + 1 - ${LOGGED_WRITES})
for at = 7 + seen, #ARGV, 2 do
  if ARGV[at + 1] == "" then redis.call("HDEL", hash, ARGV[at]) else redis.call("HSET", hash, ARGV[at], ARGV[at + 1]) end
end
redis.call("PUBLISH", channel, event)
return seq + 1`;

interface Position {
  readonly epoch: number;
  readonly seq: number;
}

/**
 * The journal of a deployment. It is one hash, so that no part of it outlasts another, and a cluster keeps it on one
 * node. A row's field is its name in JSON, and `log:N` lists the fields of the Nth write.
 */
export class RedisJournal implements Journal {
  readonly shared = true;
  readonly #store: RedisStore;
  readonly #hash: string;
  #position: Position = { epoch: 0, seq: 0 };
  /** Redis's time less `performance.now()`. It errs on the early side. */
  #clockOffset = 0;

  /** It borrows the store's connections. */
  constructor(store: RedisStore) {
    this.#store = store;
    this.#hash = store.link.journalKey;
  }

  async read(): Promise<News> {
    let position = this.#position;
    let all: Changes | undefined;
    for (;;) {
      const reply = await this.#script(READ, position, []);
      const [epoch, seq, now, tooFarBehind, rows] = reply as [number, number, number, number, [string, string][]];
      this.#clockOffset = now - performance.now();
      position = { epoch, seq };
      if (!tooFarBehind) {
        const changes = this.#addRows(all ?? new Map(), rows);
        this.#position = position;
        return { epoch, whole: all !== undefined, changes };
      }
      if (this.#position.epoch === 0 && now - epoch < SETTLE_MS) await sleep(SETTLE_MS);
      // A scan is no snapshot, so the next round adds what was written during it.
      all = this.#addRows(new Map(), await this.scan(this.#hash, '"*'));
    }
  }

  async write(changes: Changes, seen: ReadonlySet<string>): Promise<boolean> {
    const fields = [...seen].map((name) => JSON.stringify(name));
    const rows = [...changes].flatMap(([name, row]) => [JSON.stringify(name), row ? JSON.stringify(row) : ""]);
    const deadline = Math.floor(performance.now() + this.#clockOffset + COMMAND_MS);
    const seq = await this.#script(WRITE, this.#position, [deadline, fields.length, ...fields, ...rows]);
    if (seq === this.#position.seq + 1) this.#position = { ...this.#position, seq };
    return seq !== 0;
  }

  watch(onNews: () => void): () => void {
    let watching = true;
    const heartbeat = setInterval(onNews, HEARTBEAT_MS).unref();
    this.#store.subscribe(({ type }) => watching && (type === "ledger" || type === "joined") && onNews());
    return () => {
      watching = false;
      clearInterval(heartbeat);
    };
  }

  /** Gives a reply of Redis, and throws a LedgerError in place of any failure. */
  async run<T>(command: (redis: RedisClient) => Promise<T>, writes = false): Promise<T> {
    const { link } = this.#store;
    const uncertain = writes && link.up;
    const reply = await link.attempt((redis) =>
      command(redis).catch((error: Error) => (isRefusal(error) ? error : Promise.reject(error))),
    );
    if (reply === undefined) throw new LedgerError(link.problem, { uncertain });
    if (!(reply instanceof Error)) return reply;
    if (Number(/FORMAT (\d+)/.exec(reply.message)?.[1]) > LEDGER_VERSION) {
      const problem = `The ledger ${this.#hash} in Redis is from a later release. Upgrade Gatehouse.`;
      throw new LedgerError(problem, { damaged: true });
    }
    throw /WRONGTYPE|FORMAT/.test(reply.message) ? this.#damage() : new LedgerError(`Redis refused: ${reply.message}`);
  }

  /** Reads the fields of a hash that match a pattern, a page at a time. */
  async scan(hash: string, pattern: string): Promise<Map<string, string>> {
    const fields = new Map<string, string>();
    let cursor = "0";
    do {
      const [next, page] = await this.run((redis) => redis.hscan(hash, cursor, "MATCH", pattern, "COUNT", SCAN_COUNT));
      for (let at = 0; at < page.length; at += 2) fields.set(page[at] as string, page[at + 1] as string);
      cursor = next;
    } while (cursor !== "0");
    return fields;
  }

  #script(script: string, { epoch, seq }: Position, rest: readonly (string | number)[]): Promise<unknown> {
    const words = [
      this.#hash,
      this.#store.link.channel,
      this.#store.serialize({ type: "ledger" }),
      epoch,
      seq,
      ...rest,
    ];
    return this.run((redis) => redis.eval(script, 1, ...words), script === WRITE);
  }

  #addRows(changes: Changes, fields: Iterable<readonly [string, string]>): Changes {
    for (const [field, text] of fields) {
      const row = text === "" ? null : parseObject(text);
      if (row !== null && typeof row?.stamp !== "string") throw this.#damage();
      changes.set(JSON.parse(field), row as Row | null);
    }
    return changes;
  }

  #damage(): LedgerError {
    const remedy = "Restore it from a backup, or delete it, which may sign every client out.";
    return new LedgerError(`The ledger ${this.#hash} in Redis is damaged. ${remedy}`, { damaged: true });
  }
}

/** A Redis that refuses a command, as one that is full does, is still there for the store. A demoted one is not. */
function isRefusal({ name, message }: Error): boolean {
  return name === "ReplyError" && !/READONLY|CLUSTERDOWN|LOADING|MOVED/.test(message);
}
