import { randomUUID } from "node:crypto";
import { sha256 } from "../platform/sha256.js";
import type { Log } from "../protocol/log.js";
import { MemoryStore } from "./memory-store.js";
import type { RedisAddress } from "./redis-clients.js";
import { RedisLink } from "./redis-link.js";
import { RedisSessions } from "./redis-sessions.js";
import type { ClusterEvent, SessionFields, Store, Tally } from "./store.js";

/** Redis disconnects a subscriber that has 8 MiB unread, so one huge event would cut off every replica. */
const EVENT_CHARACTERS = 2 * 1024 * 1024;

const COUNT = `
local count = redis.call("INCR", KEYS[1])
if count == 1 then redis.call("PEXPIRE", KEYS[1], ARGV[1]) end
return {count, redis.call("PTTL", KEYS[1])}`;

function digest(text: string): string {
  return sha256(text).slice(0, 22);
}

/** Shares a store through Redis or Valkey. Everything also goes to a local one, which serves while Redis is away. */
export class RedisStore implements Store {
  readonly shared = true;
  readonly link: RedisLink;
  readonly #local: MemoryStore = new MemoryStore((session) => this.#sessions.forget(session));
  readonly #sender = randomUUID();
  readonly #sessions: RedisSessions;

  private constructor(
    address: RedisAddress,
    deployment: string,
    readonly log: Log,
  ) {
    this.link = new RedisLink(address, `gatehouse:1:${digest(deployment)}`, log, {
      message: (text) => this.#hear(text),
      joined: () => {
        this.publish({ type: "joined" });
        void this.#sessions.catchUp();
      },
    });
    this.#sessions = new RedisSessions(this.link, this.#local, (event) => this.serialize(event));
  }

  /** `deployment` keeps apart gateways that use one Redis but are not replicas of each other. */
  static async connect(address: RedisAddress, deployment: string, log: Log): Promise<RedisStore> {
    const store = new RedisStore(address, deployment, log);
    await store.link.open();
    return store;
  }

  async count(key: string, windowMs: number): Promise<Tally> {
    const local = await this.#local.count(key, windowMs);
    const tally = await this.link.attempt((redis) =>
      redis.eval(COUNT, 1, `${this.link.channel}:count:${digest(key)}`, windowMs),
    );
    if (!tally) return local;
    const [count, resetsInMs] = tally as [number, number];
    return { count, resetsInMs };
  }

  readSession(session: string): Promise<SessionFields> {
    return this.#sessions.read(session);
  }

  writeSession(session: string, field: string, value: string | null): Promise<void> {
    return this.#sessions.write(session, field, value);
  }

  dropSession(session: string): void {
    this.#sessions.drop(session);
  }

  publish(event: ClusterEvent): void {
    // Sent first, so that what a subscriber publishes in turn follows it everywhere.
    const text = this.serialize(event);
    if (text.length <= EVENT_CHARACTERS) this.link.send(text);
    else this.log.warn({ type: event.type }, "an event was too large to share with other replicas");
    this.#local.publish(event);
  }

  subscribe(listener: (event: ClusterEvent) => void): void {
    this.#local.subscribe(listener);
  }

  async close(): Promise<void> {
    this.link.close();
    await this.#local.close();
  }

  /** An event as it travels on the channel. */
  serialize(event: ClusterEvent): string {
    return JSON.stringify({ sender: this.#sender, event });
  }

  #hear(text: string): void {
    try {
      const { sender, event } = JSON.parse(text);
      if (sender !== this.#sender) this.#local.publish(event);
    } catch {
      this.log.warn({}, "a message on the Redis channel could not be read");
    }
  }
}
