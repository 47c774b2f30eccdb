import type { IncomingHttpHeaders } from "node:http";
import type { Transform } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import type { Dispatcher } from "undici";
import { onOneLine } from "../../../json/json-text.js";
import { ChunkBuffer } from "../../../protocol/chunk-buffer.js";
import { messageOf, quote } from "../../../protocol/errors.js";
import type { RemoteEndpoint } from "./endpoint.js";
import { EventReader } from "./event-reader.js";

const ERROR_BYTES = 64 * 1024;
/** An answer and a few notifications take fewer lines than this. A stream that has had more is paced. */
const UNPACED_LINES = 64;
const JSON_TYPE = /^application\/json\s*(;|$)/i;
const STREAM_TYPE = /^text\/event-stream\s*(;|$)/i;
const ABORTED = new Error("The gateway gave up the request.");
const DECODERS = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["x-gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

export interface ResponseListener {
  started(): void;
  /** A body or an event of a response with a status of success. */
  message(bytes: string): void;
  /** Runs once, unless the response is aborted first. */
  ended(): void;
}

/** One HTTP response, cut into messages, which stay bytes. The limits apply to what it expands to. */
export class HttpResponse implements Dispatcher.DispatchHandler {
  /** Whether any of the request may have left this machine. */
  sent = false;
  status = 0;
  headers: IncomingHttpHeaders = {};
  /** What came with a status of failure, whatever its type is said to be. */
  errorBody = "";
  /** Why the connection failed, in a word or two. */
  failure: string | undefined;
  /** The limit that the response went past. */
  overflow: "messageBytes" | "bufferedBytes" | undefined;
  /** Whether it opened as a stream of the HTTP+SSE transport does. */
  namesEndpoint = false;
  /** Present if it is an event stream. */
  events: EventReader | undefined;
  #controller: Dispatcher.DispatchController | undefined;
  #decoder: Transform | undefined;
  readonly #body = new ChunkBuffer();
  #held = 0;
  #resting: NodeJS.Timeout | undefined;
  #over = false;

  constructor(
    readonly endpoint: RemoteEndpoint,
    readonly listener: ResponseListener,
  ) {}

  get succeeded(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  get refused(): boolean {
    return this.status === 401 || this.status === 403;
  }

  abort(): void {
    if (this.#release()) this.#controller?.abort(ABORTED);
  }

  cutShort(overflow?: HttpResponse["overflow"]): void {
    if (this.#over) return;
    this.overflow = overflow;
    this.abort();
    this.listener.ended();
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
    if (this.succeeded && STREAM_TYPE.test(String(headers["content-type"])))
      this.events = new EventReader((type, data) => this.#event(type, data));
    this.listener.started();
    // Such a body is of no use, and may have no end.
    if (this.refused) this.cutShort();
    else if (headers["content-encoding"]) this.#decode(String(headers["content-encoding"]).toLowerCase());
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    if (this.#over) return;
    if (!this.#decoder) this.#take(chunk, controller);
    else if (!this.#decoder.write(chunk)) controller.pause();
  }

  onResponseEnd(): void {
    if (this.#over) return;
    if (this.#decoder) this.#decoder.end();
    else this.#finish();
  }

  onResponseError(_: unknown, error: Error): void {
    if (this.#over) return;
    const { code } = error as NodeJS.ErrnoException;
    this.failure = code && !code.startsWith("UND_") ? code : messageOf(error);
    // What has arrived may hold the answer, or the id from which to resume.
    this.onResponseEnd();
  }

  #decode(coding: string): void {
    if (coding === "identity") return;
    const fail = (failure: string): void => {
      this.failure ??= failure;
      this.cutShort();
    };
    const decoder = DECODERS.get(coding)?.();
    this.#decoder = decoder
      ?.on("data", (chunk: Buffer) => this.#take(chunk, decoder))
      .on("drain", () => this.#controller?.resume())
      .on("end", () => this.#finish())
      .on("error", () => fail(`its ${coding} is damaged`));
    if (!decoder) fail(`its Content-Encoding ${quote(coding)} is not known`);
  }

  #take(chunk: Buffer, source: { pause(): void; resume(): void }): void {
    const { events, endpoint } = this;
    const began = events ? performance.now() : 0;
    if (events) events.feed(chunk);
    else this.#body.add(chunk);
    if (this.#over) return;
    const held = events?.held ?? this.#body.length;
    if (!this.succeeded && held > ERROR_BYTES) this.cutShort();
    else if (held > endpoint.limits().messageBytes) this.cutShort("messageBytes");
    // Most bodies come in one chunk, and are gone before another is read.
    else if (held > chunk.length || this.#held > 0) this.#hold(held);
    if (!events || events.lines <= UNPACED_LINES || this.#over) return;
    const restMs = endpoint.charge(performance.now() - began);
    if (restMs <= 0) return;
    source.pause();
    clearTimeout(this.#resting);
    this.#resting = setTimeout(() => source.resume(), restMs);
  }

  #event(type: string, data: string): void {
    if (this.#over) return;
    if (data.length > this.endpoint.limits().messageBytes) this.cutShort("messageBytes");
    else if (type === "message") this.listener.message(data);
    else if (type === "endpoint") {
      this.namesEndpoint = true;
      this.cutShort();
    }
  }

  #finish(): void {
    const whole = this.failure === undefined && !this.#over;
    if (whole) this.events?.end();
    if (whole && this.#body.length > 0) {
      // Over stdio a message has no line break, and all that carries one onwards relies on that.
      const bytes = onOneLine(this.#body.take(), " ");
      if (!this.succeeded) this.errorBody = bytes;
      else if (JSON_TYPE.test(String(this.headers["content-type"]))) this.listener.message(bytes);
    }
    if (this.#release()) this.listener.ended();
  }

  #hold(bytes: number): void {
    this.#held = bytes;
    this.endpoint.budget.hold(this, bytes);
  }

  /** Says whether this is the first time. */
  #release(): boolean {
    if (this.#over) return false;
    this.#over = true;
    if (this.#held > 0) this.#hold(0);
    this.#body.clear();
    this.events?.clear();
    this.#decoder?.destroy();
    clearTimeout(this.#resting);
    return true;
  }
}
