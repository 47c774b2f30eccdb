import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import type { LookupFunction } from "node:net";
import { isLoopback, readTrustedUrl } from "../../../config/addresses.js";
import { isPublicAddress } from "../../../config/ip-ranges.js";
import { agentFor } from "../../../config/proxy-agent.js";
import { parseObject } from "../../../json/parse-object.js";
import { messageOf, quote, SetupError } from "../../../protocol/errors.js";
import { USER_AGENT } from "../http/endpoint.js";

const CONNECT_MS = 4000;
/** Long, because a refresh that is given up may still spend its token. */
const RESPONSE_MS = 10_000;
const RESPONSE_BYTES = 1024 * 1024;

/** A URL, and whether whoever named it may name a private address: the owner may, and so may a private host. */
export interface Named {
  readonly url: string;
  readonly allowPrivate: boolean;
}

export interface Sending {
  readonly method: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string | URLSearchParams | undefined;
}

export interface Answer {
  readonly status: number;
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  /** The body, if it is a JSON object. */
  readonly json: Record<string, unknown> | undefined;
  /** Whether it came from a private address, so that the URLs in it may lead to others. */
  readonly fromPrivate: boolean;
}

/** Refuses a URL that a server may not send the gateway or the owner to. Gives the addresses at which to reach it. */
export async function requireAllowed({ url, allowPrivate }: Named): Promise<LookupAddress[]> {
  if (!readTrustedUrl(url)) throw new SetupError(`${quote(url)} is neither HTTPS nor on loopback.`);
  const { hostname } = new URL(url);
  const found = await addressesOf(hostname);
  if (allowPrivate) return found;
  const allowed = found.filter(({ address }) => isPublicAddress(address));
  if (allowed.length > 0 || (found.length === 0 && !isLoopback(hostname))) return allowed;
  throw new SetupError(
    `${quote(url)} is at a private address, and a public server named it. If you trust it, name its issuer as oauth.issuer in the server's entry.`,
  );
}

/** Sends a request to a URL that a server named. It follows no redirect. */
export async function fetchNamed(named: Named, sending: Sending): Promise<Answer> {
  return send(named.url, await requireAllowed(named), sending, true);
}

/** Sends a request to the URL of a server's entry, and reads only the head of the response. */
export async function fetchHead(url: string, sending: Sending): Promise<Answer> {
  return send(url, await addressesOf(new URL(url).hostname), sending, false);
}

/** None for a name that is unknown here, which a proxy may still know. */
function addressesOf(hostname: string): Promise<LookupAddress[]> {
  return lookup(hostname.replace(/^\[|\]$/g, ""), { all: true }).catch(() => []);
}

async function send(url: string, addresses: LookupAddress[], sending: Sending, readBody: boolean): Promise<Answer> {
  const target = new URL(url);
  // The socket connects to what was checked, so a name cannot resolve one way for the check and another way for use.
  const pinned: LookupFunction = (hostname, { all }, done) => {
    const [first] = addresses;
    if (first) done(null, all ? addresses : first.address, first.family);
    else done(new Error(`the name ${hostname} was not found`), []);
  };
  let agent: ReturnType<typeof agentFor> | undefined;
  try {
    agent = agentFor(target, { connect: { lookup: pinned, timeout: CONNECT_MS }, maxResponseSize: RESPONSE_BYTES });
    const { statusCode, headers, body } = await agent.request({
      origin: target.origin,
      path: target.pathname + target.search,
      method: sending.method,
      headers: { accept: "application/json", ...sending.headers, "user-agent": USER_AGENT },
      body: sending.body?.toString() ?? null,
      signal: AbortSignal.timeout(RESPONSE_MS),
    });
    body.on("error", () => {});
    const fromPrivate = addresses.length > 0 && !addresses.some(({ address }) => isPublicAddress(address));
    return { status: statusCode, headers, json: readBody ? parseObject(await body.text()) : undefined, fromPrivate };
  } catch (error) {
    const cause = messageOf(error) || (error as NodeJS.ErrnoException).code;
    throw new SetupError(`${target.origin} could not be reached (${cause}).`);
  } finally {
    await agent?.destroy();
  }
}
