import { once } from "node:events";
import { Cluster } from "ioredis";
import { messageOf } from "../protocol/errors.js";
import type { Log } from "../protocol/log.js";
import {
  connectToCluster,
  connectToServer,
  inTime,
  RETRY_MS,
  type RedisAddress,
  type RedisClient,
} from "./redis-clients.js";

const FIRST_CONNECTION_MS = 2000;

/** A cluster sends a plain PUBLISH to any of its nodes, so that one event could overtake another. */
const PUBLISH = `return redis.call("PUBLISH", KEYS[1], ARGV[1])`;

export interface LinkEvents {
  message(text: string): void;
  /** The link is up, for the first time or again. Messages may have been missed. */
  joined(): void;
}

/** A connection for commands and one for a channel. Once either fails, nobody waits for Redis until it is back. */
export class RedisLink {
  outages = 0;
  #commands: RedisClient;
  #listening: RedisClient;
  #retries: NodeJS.Timeout | undefined;
  #state: "new" | "up" | "away" | "closed" = "new";
  /** Why it is not up: Redis's latest refusal, or else the failure with which the outage began. */
  #cause = { text: "", refused: false };
  #joining: Promise<void> | undefined;

  constructor(
    address: RedisAddress,
    readonly channel: string,
    readonly log: Log,
    readonly events: LinkEvents,
  ) {
    this.#commands = this.#adopt(connectToServer(address));
    this.#listening = this.#adopt(connectToServer(address));
  }

  get journalKey(): string {
    return `${this.channel}:journal`;
  }

  /** Whether Redis answers, and takes writes. */
  get up(): boolean {
    return this.#state === "up";
  }

  /** What to tell the owner while it is not up. */
  get problem(): string {
    const { text, refused } = this.#cause;
    if (text.includes("READONLY"))
      return "Redis is read-only, so the ledger cannot be written. Try again when it has a primary.";
    return refused
      ? `Redis refuses to keep the ledger (${text}). Check --redis-url, and Redis itself.`
      : `Redis is away (${text}), and the ledger with it. Try again when it is back.`;
  }

  /** Settles once Redis has answered, or has had its time. */
  async open(): Promise<void> {
    await this.#connecting();
    await this.#join();
    if (!this.up) this.#lose("it did not answer in time");
  }

  /** Gives undefined while Redis is away. */
  async attempt<T>(command: (redis: RedisClient) => Promise<T>): Promise<T | undefined> {
    if (this.#state !== "up") return undefined;
    try {
      return await inTime(command(this.#commands));
    } catch (error) {
      this.#lose(error);
      return undefined;
    }
  }

  /** Nobody waits for this, so it is tried even when Redis has only been slow. */
  send(text: string): void {
    const redis = this.#commands;
    const sent =
      redis instanceof Cluster ? redis.eval(PUBLISH, 1, this.channel, text) : redis.publish(this.channel, text);
    sent.catch((error: unknown) => this.#lose(error));
  }

  close(): void {
    this.#state = "closed";
    clearInterval(this.#retries);
    this.#commands.disconnect();
    this.#listening.disconnect();
  }

  #adopt(client: RedisClient): RedisClient {
    const lose = (cause: unknown): unknown => [this.#commands, this.#listening].includes(client) && this.#lose(cause);
    client.on("error", lose);
    client.on("close", () => lose("the connection closed"));
    client.on("message", (_channel: string, text: string) => this.events.message(text));
    return client;
  }

  #connecting(): Promise<unknown> {
    const signal = AbortSignal.timeout(FIRST_CONNECTION_MS);
    return Promise.allSettled([this.#commands, this.#listening].map((client) => once(client, "ready", { signal })));
  }

  async #join(): Promise<void> {
    if (this.#state === "up" || !this.#connected) return;
    this.#joining ??= this.#greet()
      .catch((error: unknown) => this.#lose(error))
      .finally(() => {
        this.#joining = undefined;
      });
    await this.#joining;
  }

  async #greet(): Promise<void> {
    if (this.#commands instanceof Cluster) this.#commands.refreshSlotsCache();
    else await this.#moveTo(await connectToCluster(this.#commands));
    // A read-only node would answer a PING. This write changes nothing, and goes to the node that has the ledger.
    await inTime(Promise.all([this.#commands.persist(this.journalKey), this.#listening.subscribe(this.channel)]));
    if (!this.#connected) return;
    if (this.#state === "away") this.log.info({}, "Redis is back");
    clearInterval(this.#retries);
    this.#state = "up";
    this.events.joined();
  }

  /** A cluster's client has a connection of its own for channels. */
  async #moveTo(cluster: Cluster | undefined): Promise<void> {
    if (!cluster) return;
    const replaced = [this.#commands, this.#listening];
    this.#commands = this.#listening = this.#adopt(cluster);
    for (const client of this.#state === "closed" ? [cluster] : replaced) client.disconnect();
    await this.#connecting();
  }

  get #connected(): boolean {
    return this.#state !== "closed" && this.#commands.status === "ready" && this.#listening.status === "ready";
  }

  #lose(error: unknown): void {
    // The error itself stays out of the log: ioredis attaches the failed command, which may hold the password.
    // Redis repeats the arguments of a command that it does not know.
    const cause = messageOf(error).replace(/, with args beginning.*|\.$/s, "");
    const refused = (error as Error).name === "ReplyError";
    if (refused || this.#state !== "away") this.#cause = { text: cause, refused };
    if (this.#state === "away" || this.#state === "closed") return;
    this.#state = "away";
    this.outages++;
    this.#retries = setInterval(() => void this.#join(), RETRY_MS).unref();
    this.log.warn({ cause }, "Redis is away, so this replica goes on with local quotas and state");
  }
}
