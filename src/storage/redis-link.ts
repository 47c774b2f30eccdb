import { once } from "node:events";
import { isIP } from "node:net";
import { Redis } from "ioredis";
import { messageOf } from "../protocol/errors.js";
import type { Log } from "../protocol/log.js";

const COMMAND_MS = 500;
const FIRST_CONNECTION_MS = 2000;
const RETRY_MS = 500;
const DEAD_SOCKET_MS = 5000;

const OPTIONS = {
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  autoResubscribe: false,
  maxRetriesPerRequest: 0,
  commandTimeout: COMMAND_MS,
  keepAlive: 10_000,
  // After a failover the old connection may stay open and say nothing.
  socketTimeout: DEAD_SOCKET_MS,
  // Or it leads to a server that has been demoted, while the name leads to the new primary.
  reconnectOnError: ({ message }: Error): boolean => message.includes("READONLY"),
  retryStrategy: (): number => RETRY_MS,
};

export interface LinkEvents {
  message(text: string): void;
  /** The link is up, for the first time or again. Messages may have been missed. */
  joined(): void;
}

/** A connection for commands and one for a channel. Once either fails, nobody waits for Redis until it is back. */
export class RedisLink {
  outages = 0;
  readonly #commands: Redis;
  readonly #listening: Redis;
  readonly #retries = setInterval(() => void this.#join(), RETRY_MS).unref();
  #state: "new" | "up" | "away" | "closed" = "new";
  #joining: Promise<void> | undefined;

  constructor(
    url: string,
    readonly channel: string,
    readonly log: Log,
    readonly events: LinkEvents,
  ) {
    const { protocol, hostname } = new URL(url);
    // Hosted services pick the certificate, or the database, by this name. TLS has no place for an address.
    const named = protocol === "rediss:" && !hostname.startsWith("[") && !isIP(hostname);
    const options = named ? { ...OPTIONS, tls: { servername: hostname } } : OPTIONS;
    this.#commands = new Redis(url, options);
    this.#listening = new Redis(url, options);
    for (const client of [this.#commands, this.#listening]) {
      client.on("error", (error) => this.#lose(error));
      client.on("close", () => this.#lose("the connection closed"));
    }
    this.#listening.on("message", (_channel: string, text: string) => events.message(text));
  }

  get up(): boolean {
    return this.#state === "up";
  }

  /** Settles once Redis has answered, or has had its time. */
  async open(): Promise<void> {
    const signal = AbortSignal.timeout(FIRST_CONNECTION_MS);
    await Promise.allSettled([this.#commands, this.#listening].map((client) => once(client, "ready", { signal })));
    await this.#join();
  }

  /** Gives undefined while Redis is away. */
  async attempt<T>(command: (redis: Redis) => Promise<T>): Promise<T | undefined> {
    if (this.#state !== "up") return undefined;
    try {
      return await command(this.#commands);
    } catch (error) {
      this.#lose(error);
      return undefined;
    }
  }

  /** Nobody waits for this, so it is tried even when Redis has only been slow. */
  send(text: string): void {
    this.#commands.publish(this.channel, text).catch((error: unknown) => this.#lose(error));
  }

  close(): void {
    this.#state = "closed";
    clearInterval(this.#retries);
    this.#commands.disconnect();
    this.#listening.disconnect();
  }

  async #join(): Promise<void> {
    if (this.#state === "up" || !this.#connected) return;
    this.#joining ??= Promise.all([this.#commands.ping(), this.#listening.subscribe(this.channel)])
      .then(
        () => this.#regain(),
        (error: unknown) => this.#lose(error),
      )
      .finally(() => {
        this.#joining = undefined;
      });
    await this.#joining;
  }

  get #connected(): boolean {
    return this.#state !== "closed" && this.#commands.status === "ready" && this.#listening.status === "ready";
  }

  #regain(): void {
    if (!this.#connected) return;
    if (this.#state === "away") this.log.info({}, "Redis is back");
    this.#state = "up";
    this.events.joined();
  }

  #lose(error: unknown): void {
    if (this.#state === "away" || this.#state === "closed") return;
    this.#state = "away";
    this.outages++;
    // The error itself stays out of the log: ioredis attaches the failed command, which may hold the password.
    this.log.warn({ cause: messageOf(error) }, "Redis is away, so this replica goes on with local quotas and state");
  }
}
