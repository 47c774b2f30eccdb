import type { IncomingHttpHeaders } from "node:http";
import { createParser, type EventSourceParser } from "eventsource-parser";
import type { Dispatcher } from "undici";
import type { Limits } from "../../config/limits-schema.js";
import { agentFor } from "../../config/proxy-agent.js";
import { BYTES, onOneLine } from "../../json/json-text.js";
import { ChunkBuffer } from "../../protocol/chunk-buffer.js";
import { messageOf } from "../../protocol/errors.js";

const ERROR_BYTES = 64 * 1024;
/** The parser keeps an object for each line of an event's data, and makes an Error of each line that it cannot read. */
export const EVENT_LINES = 100_000;
const UNREADABLE_LINE_COST = 10;
const DATA_LINE = /^data/gm;
const JSON_TYPE = /^application\/json\s*(;|$)/i;
const STREAM_TYPE = /^text\/event-stream\s*(;|$)/i;
/** An event's id goes back in a header. */
const EVENT_ID = /^[\x20-\x7e]{0,1024}$/;
const ABORTED = new Error("The gateway gave up the request.");

export interface Sending {
  readonly method: "POST" | "GET" | "DELETE";
  readonly headers: Record<string, string>;
  /** One byte in each character. */
  readonly text?: string;
  /** How long the head of the response may take. */
  readonly timeoutMs?: number | undefined;
}

export interface ResponseListener {
  started?(request: HttpRequest): void;
  /** A body or an event of a response with a status of success. */
  message?(bytes: string, request: HttpRequest): void;
  /** Runs once, unless the request is aborted first. */
  ended(request: HttpRequest): void;
}

/** A remote server's URL, and the connections to it. */
export class RemoteEndpoint {
  /** The bytes of messages that are still arriving. */
  held = 0;
  readonly #url: URL;
  readonly #origin: string;
  readonly #path: string;
  #agent: Dispatcher | undefined;

  constructor(
    url: string,
    readonly limits: () => Limits,
  ) {
    this.#url = new URL(url);
    this.#origin = this.#url.origin;
    this.#path = this.#url.pathname + this.#url.search;
  }

  send({ method, headers, text, timeoutMs = 0 }: Sending, request: HttpRequest): void {
    try {
      this.#agent ??= agentFor(this.#url);
    } catch (error) {
      request.onResponseError(undefined, error as Error);
      return;
    }
    const body = text === undefined ? null : Buffer.from(text, BYTES);
    this.#agent.dispatch(
      { origin: this.#origin, path: this.#path, method, headers, body, headersTimeout: timeoutMs, bodyTimeout: 0 },
      request,
    );
  }

  async close(): Promise<void> {
    await this.#agent?.destroy();
  }
}

/** One HTTP request. It cuts the response into messages, which stay bytes, under the limits on their size. */
export class HttpRequest implements Dispatcher.DispatchHandler {
  /** Whether any of it may have left this machine. */
  sent = false;
  status = 0;
  headers: IncomingHttpHeaders = {};
  /** The start of the body that came with a status of failure. */
  errorBody = "";
  /** Why the connection failed, in a word or two. */
  failure: string | undefined;
  /** The limit that the response went past. */
  overflow: "messageBytes" | "bufferedBytes" | "lines" | undefined;
  lastEventId: string | undefined;
  retryMs: number | undefined;
  #controller: Dispatcher.DispatchController | undefined;
  #parser: EventSourceParser | undefined;
  readonly #body = new ChunkBuffer();
  #held = 0;
  /** Since the last event. */
  #lines = 0;
  #over = false;

  constructor(
    readonly endpoint: RemoteEndpoint,
    readonly listener: ResponseListener,
  ) {}

  get succeeded(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  get streams(): boolean {
    return this.#parser !== undefined;
  }

  abort(): void {
    if (this.#over) return;
    this.#over = true;
    this.#release();
    this.#body.clear();
    this.#controller?.abort(ABORTED);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#over) controller.abort(ABORTED);
    else this.sent = true;
  }

  onResponseStart(_: unknown, status: number, headers: IncomingHttpHeaders): void {
    if (status < 200) return;
    this.status = status;
    this.headers = headers;
    if (this.succeeded && STREAM_TYPE.test(String(headers["content-type"]))) this.#parser = this.#createParser();
    this.listener.started?.(this);
    // Such a body is of no use, and may have no end.
    if (status === 401 || status === 403) this.#cutShort();
  }

  onResponseData(_: unknown, chunk: Buffer): void {
    if (this.#over) return;
    const { messageBytes, bufferedBytes } = this.endpoint.limits();
    this.#held += chunk.length;
    this.endpoint.held += chunk.length;
    if (this.#parser) this.#feed(this.#parser, chunk.toString(BYTES));
    else this.#body.add(chunk);
    if (!this.succeeded && this.#body.length > ERROR_BYTES) this.#cutShort();
    else if (this.#body.length > messageBytes) this.#cutShort("messageBytes");
    else if (this.#held > 0 && this.endpoint.held > Math.max(bufferedBytes, messageBytes))
      this.#cutShort("bufferedBytes");
  }

  onResponseEnd(): void {
    if (this.#over) return;
    // The parser holds back a last CR, in case a line feed follows.
    if (this.#held > 0) this.#parser?.feed("\n");
    if (this.#body.length > 0 && JSON_TYPE.test(String(this.headers["content-type"]))) {
      const bytes = this.#body.take();
      if (this.succeeded) this.#deliver(bytes);
      else this.errorBody = bytes;
    }
    this.#end();
  }

  onResponseError(_: unknown, error: Error): void {
    const { code } = error as NodeJS.ErrnoException;
    this.failure = code && !code.startsWith("UND_") ? code : messageOf(error);
    this.#end();
  }

  #feed(parser: EventSourceParser, text: string): void {
    this.#lines += text.match(DATA_LINE)?.length ?? 0;
    parser.feed(text);
    if (this.#lines > EVENT_LINES) this.#cutShort("lines");
  }

  #createParser(): EventSourceParser {
    const { messageBytes } = this.endpoint.limits();
    return createParser({
      maxBufferSize: messageBytes + "data: \r".length,
      onEvent: ({ id, event = "message", data }) => {
        this.#release();
        this.#lines = 0;
        if (id !== undefined) this.lastEventId = EVENT_ID.test(id) ? id : "";
        if (data.length > messageBytes) this.#cutShort("messageBytes");
        else if (event === "message" && data !== "") this.#deliver(data);
      },
      // It may stand between the lines of an event, which are still held.
      onComment: ({ length }) => this.#release(Math.min(length + ": \r\n\r\n".length, this.#held)),
      onRetry: (ms) => {
        this.retryMs = ms;
      },
      onError: ({ type }) => {
        if (type === "max-buffer-size-exceeded") this.#cutShort("messageBytes");
        else this.#lines += UNREADABLE_LINE_COST;
      },
    });
  }

  /** Over stdio a message has no line break, and all that carries one onwards relies on that. */
  #deliver(bytes: string): void {
    if (!this.#over) this.listener.message?.(onOneLine(bytes, " "), this);
  }

  #release(bytes = this.#held): void {
    this.endpoint.held -= bytes;
    this.#held -= bytes;
  }

  #cutShort(overflow?: HttpRequest["overflow"]): void {
    if (this.#over) return;
    this.overflow = overflow;
    this.abort();
    this.listener.ended(this);
  }

  #end(): void {
    if (this.#over) return;
    this.#over = true;
    this.#release();
    this.#body.clear();
    this.listener.ended(this);
  }
}
