import { isIP } from "node:net";
import { setImmediate as yieldTurn } from "node:timers/promises";
import { Cluster, Redis } from "ioredis";
import { readSentinelUrl } from "../config/redis-url.js";
import { LATE, withTimeout } from "../protocol/with-timeout.js";

export const COMMAND_MS = 500;
export const RETRY_MS = 500;
const DEAD_SOCKET_MS = 5000;

export type RedisClient = Redis | Cluster;

export interface RedisAddress {
  readonly redisUrl: string;
  readonly sentinelPassword?: string | undefined;
}

/** No command waits for a connection, and none is sent twice. */
const NODE_OPTIONS = {
  autoResendUnfulfilledCommands: false,
  maxRetriesPerRequest: 0,
  // Nobody waits this long: see `inTime`.
  commandTimeout: DEAD_SOCKET_MS,
  keepAlive: 10_000,
  // After a failover the old connection may stay open and say nothing.
  socketTimeout: DEAD_SOCKET_MS,
};

const OPTIONS = {
  ...NODE_OPTIONS,
  enableOfflineQueue: false,
  autoResubscribe: false,
  // A connection may lead to a server that has been demoted, while the name leads to the new primary.
  reconnectOnError: ({ message }: Error): boolean => message.includes("READONLY"),
  retryStrategy: (): number => RETRY_MS,
};

/** Rejects if Redis is slow to answer. A process that was busy reads its sockets first, as the answer may be there. */
export async function inTime<T>(reply: Promise<T>): Promise<T> {
  let outcome = await withTimeout(reply, COMMAND_MS);
  if (outcome === LATE) outcome = await Promise.race([reply, yieldTurn<typeof LATE>(LATE)]);
  if (outcome === LATE) throw new Error("it did not answer in time");
  return outcome;
}

/** Connects to the server that the URL names, or that its sentinels do. */
export function connectToServer({ redisUrl, sentinelPassword }: RedisAddress): Redis {
  const sentinel = readSentinelUrl(redisUrl);
  if (!sentinel) {
    const { protocol, hostname } = new URL(redisUrl);
    // Hosted services pick the certificate, or the database, by this name. TLS has no place for an address.
    const named = protocol === "rediss:" && !hostname.startsWith("[") && !isIP(hostname);
    return new Redis(redisUrl, named ? { ...OPTIONS, tls: { servername: hostname } } : OPTIONS);
  }
  const { secure, ...found } = sentinel;
  return new Redis({
    ...OPTIONS,
    ...found,
    ...(secure && { tls: {}, sentinelTLS: {}, enableTLSForSentinelMode: true }),
    sentinelPassword,
    sentinelCommandTimeout: 2 * COMMAND_MS,
    connectTimeout: DEAD_SOCKET_MS,
    sentinelRetryStrategy: () => RETRY_MS,
    // Leaves a primary as soon as the sentinels replace it, even if it still takes writes.
    failoverDetector: true,
  });
}

/** Connects to the cluster that `node` is part of, if it is. */
export async function connectToCluster(node: Redis): Promise<Cluster | undefined> {
  try {
    const slots = await inTime(node.cluster("SLOTS"));
    // A node that has met no other names no address, and a cluster's client would have nowhere to connect.
    if (!slots.some(([, , primary]) => primary?.[0])) return undefined;
  } catch (error) {
    if ((error as Error).name === "ReplyError") return undefined;
    throw error;
  }
  const { host, port, username, password, tls } = node.options;
  return new Cluster([{ host, port }], {
    redisOptions: { ...NODE_OPTIONS, username, password, tls },
    enableOfflineQueue: false,
    clusterRetryStrategy: () => RETRY_MS,
    retryDelayOnFailover: 0,
    retryDelayOnClusterDown: 0,
  });
}
