import type { Dispatcher } from "undici";
import { readTrustedUrl } from "../../config/addresses.js";
import { agentFor } from "../../config/proxy-agent.js";
import { parseObject } from "../../json/parse-object.js";
import { messageOf, quote } from "../../protocol/errors.js";

const TIMEOUT_MS = 5_000;
export const RESPONSE_BYTES = 1024 * 1024;
/** A request's time runs while it waits for a connection, and a thousand tokens may fall due together. */
const CONNECTIONS = 256;

export type JsonDocument = Record<string, unknown>;

/** The issuer answered, but not with a JSON object. */
export class UnusableReply extends Error {
  constructor(
    message: string,
    readonly status: number,
    /** What came with a status of failure, such as an OAuth error. */
    readonly body?: JsonDocument,
  ) {
    super(message);
  }
}

/** All HTTP to issuers: bounded in time and size, never redirected, and never in the clear beyond loopback. */
export class IssuerClient {
  /** By origin. */
  readonly #agents = new Map<string, Dispatcher>();
  #closed = false;

  get(url: string): Promise<JsonDocument> {
    return this.#send(url, "GET", {}, null);
  }

  post(url: string, authorization: string, form: URLSearchParams): Promise<JsonDocument> {
    return this.#send(url, "POST", { authorization, "content-type": "application/x-www-form-urlencoded" }, `${form}`);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#agents.values()].map((agent) => agent.destroy()));
  }

  async #send(
    url: string,
    method: string,
    headers: Record<string, string>,
    body: string | null,
  ): Promise<JsonDocument> {
    if (!readTrustedUrl(url)) throw new Error(`${quote(url)} is neither HTTPS nor on loopback.`);
    const { origin, pathname, search } = new URL(url);
    const agent = this.#agentFor(new URL(origin));
    let status: number;
    let text: string;
    try {
      const reply = await agent.request({
        origin,
        path: pathname + search,
        method,
        headers: { accept: "application/json", "user-agent": "gatehouse", ...headers },
        body,
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      status = reply.statusCode;
      text = await reply.body.text();
    } catch (error) {
      throw new Error(`${origin}${pathname} failed: ${messageOf(error) || (error as NodeJS.ErrnoException).code}.`);
    }
    const value = parseObject(text);
    if (value && status === 200) return value;
    throw new UnusableReply(
      `${origin}${pathname} answered ${status === 200 ? "with no JSON object" : status}.`,
      status,
      value,
    );
  }

  #agentFor(url: URL): Dispatcher {
    if (this.#closed) throw new Error("The gateway is shutting down.");
    const limits = { connections: CONNECTIONS, maxResponseSize: RESPONSE_BYTES, connect: { timeout: TIMEOUT_MS } };
    const agent = this.#agents.get(url.origin) ?? agentFor(url, limits);
    this.#agents.set(url.origin, agent);
    return agent;
  }
}

/** A client's credentials, as RFC 6749 has them encoded. */
export function basicAuthorization(clientId: string, clientSecret: string): string {
  return `Basic ${btoa(`${encodeURIComponent(clientId)}:${encodeURIComponent(clientSecret)}`)}`;
}
