import { LRUCache } from "lru-cache";
import type { MemoryStore } from "./memory-store.js";
import type { RedisLink } from "./redis-link.js";
import { type ClusterEvent, type SessionFields, sessionSize } from "./store.js";

const SESSION_SECONDS = 7 * 24 * 60 * 60;
const MIRRORED_SESSIONS = 10_000;
const UNSENT_CHARACTERS = 16 * 1024 * 1024;
/** Redis drops an empty hash. This field tells a session that was emptied from one that Redis has lost. */
const MARK = "";

/** Null removes a field. */
type Changes = ReadonlyMap<string, string | null>;

/** Keeps legacy sessions' fields in Redis and in a local copy, and brings the two together after an outage. */
export class RedisSessions {
  /** How often the link has come up. */
  #epoch = 0;
  /** The epoch in which each session was fetched. Until the next, events keep its local copy current. */
  readonly #mirrored = new LRUCache<string, number>({ max: MIRRORED_SESSIONS });
  readonly #loading = new Map<string, Promise<void>>();
  /** What was written while Redis was away. */
  readonly #unsent = new LRUCache<string, Changes>({
    maxSize: UNSENT_CHARACTERS,
    sizeCalculation: sessionSize,
  });

  constructor(
    readonly link: RedisLink,
    readonly local: MemoryStore,
    readonly serialize: (event: ClusterEvent) => string,
  ) {}

  async read(session: string): Promise<SessionFields> {
    if (this.#mirrored.get(session) !== this.#epoch) await this.#load(session);
    return this.local.readSession(session);
  }

  async write(session: string, field: string, value: string | null): Promise<void> {
    await this.read(session);
    await this.#save(session, new Map([[field, value]]));
    await this.local.writeSession(session, field, value);
  }

  drop(session: string): void {
    this.local.dropSession(session);
    this.forget(session);
    this.#unsent.delete(session);
    void this.link.attempt((redis) => redis.del(this.#keyOf(session)));
  }

  /** The local copy has been dropped. */
  forget(session: string): void {
    this.#mirrored.delete(session);
  }

  /** Sends what Redis has missed, and fetches what this replica has: an open stream reads only when told to. */
  async catchUp(): Promise<void> {
    this.#epoch++;
    for (const session of new Set([...this.#unsent.keys(), ...this.#mirrored.keys()])) await this.read(session);
  }

  #load(session: string): Promise<void> {
    const loading = this.#loading.get(session) ?? this.#fetch(session).finally(() => this.#loading.delete(session));
    this.#loading.set(session, loading);
    return loading;
  }

  async #fetch(session: string): Promise<void> {
    const epoch = this.#epoch;
    const known = await this.local.readSession(session);
    const key = this.#keyOf(session);
    const found = await this.link.attempt((redis) =>
      Promise.all([redis.hgetall(key), redis.expire(key, SESSION_SECONDS)]),
    );
    // An event comes on another connection, and may overtake an older reply.
    if (found && (await this.local.readSession(session)) !== known) return this.#fetch(session);
    // If Redis is away, the next epoch will fetch it.
    this.#mirrored.set(session, epoch);
    if (!found) return;
    const stored = new Map(Object.entries(found[0]));
    const owed = new Map([...(stored.delete(MARK) ? [] : known), ...(this.#unsent.get(session) ?? [])]);
    for (const [field, value] of owed) {
      if (value === null) stored.delete(field);
      else stored.set(field, value);
    }
    this.local.restoreSession(session, stored);
    if (owed.size > 0) await this.#save(session, owed);
  }

  async #save(session: string, latest: Changes): Promise<void> {
    const changes = new Map([...(this.#unsent.get(session) ?? []), ...latest]);
    this.#unsent.delete(session);
    const key = this.#keyOf(session);
    const saved = await this.link.attempt((redis) => {
      const batch = redis.multi().hset(key, MARK, "");
      for (const [field, value] of changes) {
        if (value === null) batch.hdel(key, field);
        else batch.hset(key, field, value);
        batch.publish(this.link.channel, this.serialize({ type: "session", session, field, value }));
      }
      return batch.expire(key, SESSION_SECONDS).exec();
    });
    if (!saved) this.#unsent.set(session, new Map([...changes, ...(this.#unsent.get(session) ?? [])]));
  }

  #keyOf(session: string): string {
    return `${this.link.channel}:session:${session}`;
  }
}
