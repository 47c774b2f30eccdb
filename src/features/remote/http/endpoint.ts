import type { Dispatcher } from "undici";
import { agentFor } from "../../../config/proxy-agent.js";
import type { Limits } from "../../../config/settings.js";
import { BYTES } from "../../../json/json-text.js";
import { PRODUCT } from "../../../protocol/product.js";
import type { ReplyBudget } from "./reply-budget.js";

export const USER_AGENT = `gatehouse/${PRODUCT.version}`;

/** 303 is left out, since it says that the request has been acted on. */
const REDIRECTS = new Set([301, 302, 307, 308]);
/** A server's long streams get one part in this many of the gateway's time, after a first burst. */
const TIME_SHARE = 5;
const BURST_MS = 250;

type Handler = Dispatcher.DispatchHandler & { onResponseError(controller: unknown, error: Error): void };

export interface Dispatch {
  readonly method: "POST" | "GET" | "DELETE";
  readonly path: string;
  readonly headers: Record<string, string>;
  /** One byte in each character. */
  readonly text?: string | undefined;
  /** How long the head of the response may take. */
  readonly timeoutMs?: number | undefined;
}

/** A remote server's URL, and the connections to it. */
export class RemoteEndpoint {
  /** With the query. It follows a lasting redirect. */
  path: string;
  readonly #url: URL;
  readonly #origin: string;
  #agent: Dispatcher | undefined;
  #restUntil = 0;

  constructor(
    url: string,
    readonly limits: () => Limits,
    readonly budget: ReplyBudget,
  ) {
    this.#url = new URL(url);
    this.#origin = this.#url.origin;
    this.path = this.#url.pathname + this.#url.search;
  }

  send({ method, path, headers, text, timeoutMs = 0 }: Dispatch, response: Handler): void {
    try {
      this.#agent ??= agentFor(this.#url);
    } catch (error) {
      queueMicrotask(() => response.onResponseError(undefined, error as Error));
      return;
    }
    const body = text === undefined ? null : Buffer.from(text, BYTES);
    this.#agent.dispatch(
      { origin: this.#origin, path, method, headers, body, headersTimeout: timeoutMs, bodyTimeout: 0 },
      response,
    );
  }

  /** Where the response to a request for `path` redirects to, if it does. */
  targetOf(status: number, location: string | string[] | undefined, path: string): URL | undefined {
    const base = this.#origin + path;
    const redirects = REDIRECTS.has(status) && typeof location === "string" && URL.canParse(location, base);
    return redirects ? new URL(location, base) : undefined;
  }

  /** The path to ask next, unless the target is on another origin, which must not be sent the credential. */
  follow(target: URL, status: number): string | undefined {
    // Behind a proxy that ends TLS, a server takes its own scheme for http. The request stays on HTTPS.
    if (target.origin !== this.#origin && target.origin !== `http://${this.#url.host}`) return undefined;
    const path = target.pathname + target.search;
    if (status === 301 || status === 308 || withoutFinalSlash(path) === withoutFinalSlash(this.path)) this.path = path;
    return path;
  }

  /** Counts time that was spent on a long stream, and gives the time for which that stream must now rest. */
  charge(ms: number): number {
    const now = performance.now();
    this.#restUntil = Math.max(this.#restUntil, now - BURST_MS) + ms * TIME_SHARE;
    return this.#restUntil - now;
  }

  async close(): Promise<void> {
    await this.#agent?.destroy();
  }
}

function withoutFinalSlash(path: string): string {
  return path.replace(/\/(?=\?|$)/, "");
}
