import { unescape as percentDecoded } from "node:querystring";

const SENTINEL_URL = /^redis(s?)\+sentinel:\/\/(?:([^:/]*)(?::([^/]*))?@)?([^/@]+)\/([^/?#]+)$/;
const SENTINEL_ADDRESS = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i;
const SENTINEL_PORT = 26379;

/** A Redis that is found by asking its sentinels. The credentials are those of Redis itself. */
export interface SentinelUrl {
  readonly secure: boolean;
  readonly username: string;
  readonly password: string;
  readonly sentinels: { host: string; port: number }[];
  readonly name: string;
}

/** Reads `redis[s]+sentinel://[USER:PASSWORD@]HOST:PORT,HOST:PORT/NAME`, which is no URL to the standard parser. */
export function readSentinelUrl(text: string): SentinelUrl | undefined {
  const [, secure, username = "", password = "", addresses, name] = SENTINEL_URL.exec(text) ?? [];
  if (!addresses || !name) return undefined;
  const sentinels = [];
  for (const address of addresses.split(",")) {
    const [, ipv6, host = ipv6, port = SENTINEL_PORT] = SENTINEL_ADDRESS.exec(address) ?? [];
    if (!host || Number(port) < 1 || Number(port) > 65535) return undefined;
    sentinels.push({ host, port: Number(port) });
  }
  const credentials = { username: percentDecoded(username), password: percentDecoded(password) };
  return { secure: secure === "s", ...credentials, sentinels, name: percentDecoded(name) };
}

/** A user or password that is not valid percent-encoding was not encoded at all, and is taken as it stands. */
export function readRedisUrl(text: string): string | undefined {
  if (readSentinelUrl(text)) return text;
  const url = /^rediss?:\/\//.test(text) && URL.canParse(text) && new URL(text);
  if (!url) return undefined;
  try {
    decodeURIComponent(`${url.username}:${url.password}`);
    return text;
  } catch {
    return text.replace(/\/\/[^/]*@/, (credentials) => credentials.replaceAll("%", "%25"));
  }
}
