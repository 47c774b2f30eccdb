import { createParser } from "eventsource-parser";
import { Agent, fetch, type Response } from "undici";
import { STREAM_TYPE } from "../../../http/request-headers.js";
import { FLAT, type JsonObject, parseMessage } from "../../../json/json-object.js";
import { BYTES } from "../../../json/json-text.js";
import { messageOf } from "../../../protocol/errors.js";
import type { SeenReplica } from "../report.js";

const MAX_MESSAGE_BYTES = 64 * 1024 * 1024;
const SERVED_BY = /^([\w-]{1,64})(?:\/([\w-]{1,64}))?$/;

export interface Request {
  /** Undefined leaves out a header that would be sent, `authorization` too. */
  readonly headers: Readonly<Record<string, string | undefined>>;
  readonly body: string;
  readonly signal?: AbortSignal;
  /** Says whether a message is the one that is waited for. */
  readonly isLast?: (message: JsonObject) => boolean;
}

export interface HttpReply {
  readonly status: number;
  readonly isStream: boolean;
  readonly challenge: string;
  readonly worker: string | undefined;
  readonly message: JsonObject | undefined;
}

export class Silence extends Error {}

/** HTTP to one endpoint. The token goes nowhere else, and is blanked out of whatever comes back. */
export class Deployment {
  readonly #served = new Map<string, { answers: number; workers: Set<string> }>();
  /** A connection for each request, so that a balancer of connections spreads them too. */
  readonly #agent = new Agent({ pipelining: 0, headersTimeout: 0, bodyTimeout: 0 });
  readonly #token: string | undefined;

  constructor(
    readonly url: URL,
    token: string | undefined,
    readonly timeoutMs: number,
  ) {
    this.#token = token;
  }

  get replicas(): SeenReplica[] {
    return [...this.#served].map(([id, { answers, workers }]) => ({ id, answers, workers: [...workers] }));
  }

  /** Rejects with `Silence` if no message comes for `patienceMs`. */
  async post({ headers, body, signal, isLast = isResponse }: Request, patienceMs = this.timeoutMs): Promise<HttpReply> {
    const controller = new AbortController();
    const silence = new Silence(`Nothing came for ${patienceMs / 1000} s. If it needs longer, raise --timeout.`);
    const timer = setTimeout(() => controller.abort(silence), patienceMs);
    signal?.addEventListener("abort", () => controller.abort(signal.reason));
    const all = {
      authorization: this.#token && `Bearer ${this.#token}`,
      "content-type": "application/json",
      accept: `application/json, ${STREAM_TYPE}`,
      ...headers,
    };
    try {
      // Like most clients, fetch accepts compression, which is what makes some proxies buffer.
      const response = await fetch(this.url, {
        method: "POST",
        headers: Object.entries(all).filter((entry): entry is [string, string] => entry[1] !== undefined),
        body: Buffer.from(body, BYTES),
        redirect: "manual",
        dispatcher: this.#agent,
        signal: controller.signal,
      });
      const header = (name: string): string => this.#blanked(response.headers.get(name) ?? "");
      const isStream = header("content-type").startsWith(STREAM_TYPE);
      const worker = this.#count(header("gatehouse-served-by"));
      const message = await this.#read(response, isStream, (each) => Boolean(timer.refresh()) && isLast(each));
      return { status: response.status, isStream, challenge: header("www-authenticate"), worker, message };
    } catch (error) {
      if (controller.signal.aborted) throw controller.signal.reason;
      const cause = (error as Error).cause ?? error;
      const problem = messageOf(cause) || String((cause as NodeJS.ErrnoException).code);
      throw new Error(`The request failed: ${this.#blanked(problem).trim()}.`);
    } finally {
      clearTimeout(timer);
      controller.abort();
    }
  }

  async #read(
    response: Response,
    isStream: boolean,
    isLast: (message: JsonObject) => boolean,
  ): Promise<JsonObject | undefined> {
    let body = "";
    let last: JsonObject | undefined;
    const overflow = (): never => {
      throw new Error(`a message is larger than ${MAX_MESSAGE_BYTES} bytes`);
    };
    const events = createParser({
      maxBufferSize: MAX_MESSAGE_BYTES,
      onEvent: ({ data }) => {
        const message = this.#parse(data);
        if (message && isLast(message)) last ??= message;
      },
      onError: ({ type }) => type === "max-buffer-size-exceeded" && overflow(),
    });
    for await (const chunk of response.body ?? []) {
      const bytes = Buffer.from(chunk).toString(BYTES);
      if (isStream) events.feed(bytes);
      else body += bytes;
      if (body.length > MAX_MESSAGE_BYTES) overflow();
      if (last) return last;
    }
    return this.#parse(body);
  }

  #parse(bytes: string): JsonObject | undefined {
    try {
      return parseMessage(this.#blanked(bytes), FLAT);
    } catch {
      return undefined;
    }
  }

  /** JSON can spell a character in several ways, so the escapes that a token's characters may have are undone first. */
  #blanked(text: string): string {
    if (!this.#token) return text;
    const plain = text.replace(/\\(?:u00([2-7][\da-f])|(\/)|.)/gi, (spelling, code?: string, slash?: string) => {
      const character = code ? String.fromCharCode(Number.parseInt(code, 16)) : slash;
      return character && !'"\\'.includes(character) ? character : spelling;
    });
    return plain.replaceAll(this.#token, "[token]");
  }

  /** Gives the worker's full name, if one served. */
  #count(servedBy: string): string | undefined {
    const [, replica, worker] = SERVED_BY.exec(servedBy) ?? [];
    if (replica === undefined) return undefined;
    const served = this.#served.get(replica) ?? { answers: 0, workers: new Set() };
    served.answers++;
    if (worker) served.workers.add(worker);
    this.#served.set(replica, served);
    return servedBy;
  }
}

function isResponse(message: JsonObject): boolean {
  return !message.has("method");
}
