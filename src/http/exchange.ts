import { isUtf8 } from "node:buffer";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Limits } from "../config/settings.js";
import { SESSION_HEADER } from "../edge/legacy/sessions.js";
import type { Responder } from "../edge/responder.js";
import type { JsonObject } from "../json/json-object.js";
import { BYTES, type Json } from "../json/json-text.js";
import { Cancellation } from "../protocol/cancellation.js";
import { ChunkBuffer } from "../protocol/chunk-buffer.js";
import { notificationText, paramsPayload, requestText, responseParts, responseText } from "../protocol/envelope.js";
import { GatewayError } from "../protocol/errors.js";
import type { InFlight } from "../protocol/in-flight.js";
import { LOG_MESSAGE, PROGRESS } from "../protocol/methods.js";
import { errorReply, type Reply } from "../protocol/reply.js";
import type { RequestRecord } from "../protocol/request-record.js";
import { Account, type ByteBudget, budgetExhausted } from "./byte-budget.js";
import { RESPONSES } from "./connections.js";
import { EventStream, type Rank } from "./event-stream.js";
import { noteError, noteReply, statusOfError, statusOfReply } from "./outcome.js";
import { type Accepted, ANYTHING, JSON_TYPE, readAccept, STREAM_TYPE } from "./request-headers.js";

export const STREAM_AFTER_MS = 10_000;
const KEEP_ALIVE_MS = 15_000;
/** A reply of this size may not fit in the socket's buffer, and so may stay with us. */
const LARGE_REPLY_BYTES = 64 * 1024;
/** How long a refused client may go on sending, so that it gets to read the refusal. */
const LINGER_MS = 3000;

const RANKS: Readonly<Record<string, Rank>> = { [PROGRESS]: "progress", [LOG_MESSAGE]: "log" };

/** What all the exchanges of a replica share. */
export interface ExchangeHost {
  readonly replica: string;
  readonly open: InFlight<Exchange>;
  readonly budget: ByteBudget;
  readonly draining: boolean;
  limits(): Limits;
}

let lastSerial = 0;

/** One HTTP request and its one response, which is JSON until something has to be streamed. */
export class Exchange implements Responder {
  readonly cancellation = new Cancellation();
  /** Names and values in turn, for whichever response there will be. */
  readonly headers: string[] = [];
  readonly budget: Account;
  id: Json | undefined;
  accepts: Accepted = ANYTHING;
  /** Set when a result may be compressed. It gives undefined, now or later, for one that is to go as it is. */
  gzip: ((text: string) => Promise<string | undefined> | undefined) | undefined;
  readonly #serial = ++lastSerial;
  #phase: "upload" | "work" | "done" = "upload";
  #dueAt: number;
  #stream: EventStream | undefined;

  constructor(
    readonly request: IncomingMessage,
    readonly response: ServerResponse,
    readonly host: ExchangeHost,
    readonly record: RequestRecord,
  ) {
    this.budget = new Account(host.budget, record);
    this.#dueAt = record.startedAt + host.limits().uploadTimeoutMs;
    host.open.add(this.#serial, this);
    // A response that is queued behind another on its connection hears nothing of that connection's end.
    if (response.socket) RESPONSES.set(request.socket, response);
    else {
      request.socket.setMaxListeners(0).once("close", this.#closed);
      response.once("socket", () => RESPONSES.set(request.socket.off("close", this.#closed), response));
    }
    response.on("close", this.#closed);
  }

  get streaming(): boolean {
    return this.#stream !== undefined && this.#phase !== "done";
  }

  get canStream(): boolean {
    return this.accepts.stream;
  }

  /**
   * Gives the body's bytes, one in each character. They count against the budget as they arrive, so a client cannot
   * reserve what it does not send. A body that comes in one piece is always read, so that a refusal can name its id.
   */
  readBody(maxBytes: number): Promise<string> {
    const { request, response, cancellation, budget } = this;
    const { requestBytes } = this.host.limits();
    const declared = Number(request.headers["content-length"] ?? 0);
    return new Promise((resolve, reject) => {
      const body = new ChunkBuffer();
      const refuse = (error: GatewayError): void => {
        request.off("data", take).off("end", finish);
        body.clear();
        budget.clear();
        // The rest of the body may never come, and the client's next request would be taken for it.
        response.shouldKeepAlive = false;
        reject(error);
      };
      const take = (chunk: Buffer): void => {
        const length = body.length + chunk.length;
        // A replica's sealed request is larger than the one in it, and must fit wherever that one does.
        const toCome = Math.max(0, Math.min(Math.max(declared, length), requestBytes) - body.length);
        if (length > maxBytes) refuse(tooLarge(maxBytes));
        else if (chunk.length !== declared && !budget.hasRoomFor(toCome)) refuse(budgetExhausted());
        else {
          budget.hold(Math.min(chunk.length, toCome));
          body.add(chunk);
        }
      };
      const finish = (): void => {
        stopListening();
        // The listeners would keep the body in memory for as long as the reply goes unread.
        request.off("data", take).off("end", finish);
        this.uploaded();
        const bytes = body.view();
        if (isUtf8(bytes)) resolve(bytes.toString(BYTES));
        else reject(new GatewayError("json_invalid", "The body is not UTF-8."));
        body.clear();
      };
      if (declared > maxBytes) return refuse(tooLarge(maxBytes));
      request.on("data", take).on("end", finish);
      const stopListening = cancellation.onCancel(refuse);
    });
  }

  /** Takes a GET for the request of a legacy session's own stream. */
  expectSessionStream(): void {
    this.record.era = "legacy";
    this.record.method = "subscriptions/listen";
    if (!readAccept(this.request.headers.accept).stream)
      throw new GatewayError("not_acceptable", "GET is answered with an event stream.");
    this.accepts = { json: false, stream: true };
    this.uploaded();
  }

  /** The request has been read, and from now on a long wait turns the response into a stream. */
  uploaded(): void {
    this.#phase = "work";
    this.#dueAt = performance.now() + STREAM_AFTER_MS;
  }

  /** One clock for all exchanges calls this, which is cheaper than timers for each. It gives the next time due. */
  tick(now: number): number {
    if (now < this.#dueAt) return this.#dueAt;
    this.#dueAt = now + KEEP_ALIVE_MS;
    if (this.#phase === "upload")
      this.cancellation.cancel(new GatewayError("upload_timeout", "The body took too long to arrive."));
    else if (this.#phase === "work") this.beginStream();
    return this.#dueAt;
  }

  beginSession(id: string): void {
    this.headers.push(SESSION_HEADER, id);
  }

  beginStream(): void {
    this.#openStream()?.keepAlive();
  }

  /** Gives undefined if the client takes JSON only, or it is too late. */
  #openStream(): EventStream | undefined {
    if (this.#phase === "done" || !this.accepts.stream) return undefined;
    if (this.#stream) return this.#stream;
    this.#writeHead(200, [
      "content-type",
      STREAM_TYPE,
      "cache-control",
      "no-cache, no-transform",
      "x-accel-buffering",
      "no",
    ]);
    this.#stream = new EventStream(this.response, this.host.limits().unsentBytes, this.budget);
    this.#dueAt = performance.now() + KEEP_ALIVE_MS;
    return this.#stream;
  }

  readonly notify = (method: string, params: JsonObject): void => {
    if (!this.cancellation.reason) this.send(notificationText(method, params), RANKS[method]);
  };

  ask(id: Json, method: string, params: JsonObject): void {
    if (!this.cancellation.reason) this.send(requestText(id, method, paramsPayload(params)), "essential");
  }

  /** Sends an event, which makes the response a stream. */
  send(data: string, rank?: Rank, event?: string): void {
    if (this.#openStream()?.send(data, rank, event) !== false) return;
    this.cancellation.cancel(new GatewayError("slow_reader", "The client fell too far behind in reading its stream."));
  }

  requireRoomFor(reply: string): void {
    if (reply.length <= LARGE_REPLY_BYTES || !this.budget.overdrawn) return;
    const remedy = "The call has run. Read replies as they arrive, or raise limits.bufferedBytes.";
    throw new GatewayError("slow_reader", "Too many earlier replies are still unread to hold this one.", { remedy });
  }

  reply(reply: Reply): void {
    const text = responseText(this.id, reply);
    this.requireRoomFor(text);
    noteReply(this.record, reply);
    if (this.gzip && this.#finishCompressed(text)) return;
    const parts = text.length > LARGE_REPLY_BYTES ? responseParts(this.id, reply) : undefined;
    this.#finish(statusOfReply(reply, this.record.era), text, parts);
  }

  #finishCompressed(text: string): boolean {
    const compressing = this.record.outcome === "ok" && this.accepts.json && !this.#stream && this.gzip?.(text);
    if (!compressing) return false;
    // Meanwhile the record goes to its listeners, and no stream may begin.
    this.record.status = 200;
    this.accepts = { json: true, stream: false };
    void compressing.then((compressed) => {
      if (compressed) this.headers.push("content-encoding", "gzip");
      this.#finish(200, compressed ?? text);
    });
    return true;
  }

  /** `status` takes the place of the error's own. */
  fail(error: GatewayError, status = statusOfError(error, this.record.era)): void {
    noteError(this.record, error);
    if (error.status === 429 || error.status === 503)
      this.headers.push("retry-after", String(Math.max(1, error.details.retryAfterSeconds ?? 1)));
    // Whoever cancels a call expects no response to it, which only a stream can give.
    const silent = error.reason === "cancelled" && this.#openStream();
    this.#finish(status, silent ? undefined : responseText(this.id, errorReply(error, this.record.requestId)));
  }

  /** Ends the response with a message that is no outcome of a call. */
  respond(status: number, reply: Reply): void {
    this.#finish(status, responseText(this.id, reply));
  }

  /** Ends the response with no message. */
  acknowledge(status = this.request.method === "GET" ? 200 : 202): void {
    this.#finish(status, undefined);
  }

  /** `parts` make up `text`, and are written in its place where they can be. */
  #finish(status: number, text: string | undefined, parts?: readonly string[]): void {
    if (this.#phase === "done") return;
    const stream = this.#stream ?? (status === 200 && !this.accepts.json ? this.#openStream() : undefined);
    this.#phase = "done";
    this.budget.clear();
    if (!this.host.open.get(this.#serial)) return;
    if (!stream) this.#writeJson(status, text, parts);
    // The specification forbids a response on a GET stream.
    else if (this.request.method === "GET") stream.endWithComment(text);
    else stream.end(text);
    const unread = this.response.writableLength;
    if (unread === 0) return;
    // What a stranger leaves unread must not take the callers' room.
    if (this.record.caller) this.budget.hold(unread);
    this.response.setTimeout(this.host.limits().uploadTimeoutMs, () => this.response.destroy());
  }

  #writeJson(status: number, text: string | undefined, parts?: readonly string[]): void {
    const { request, response } = this;
    const length = status === 204 ? [] : ["content-length", String(text?.length ?? 0)];
    this.#writeHead(status, text === undefined ? length : ["content-type", JSON_TYPE, ...length]);
    if (request.complete || text === undefined) {
      for (const part of parts ?? []) response.write(part, BYTES);
      response.end(parts ? undefined : text, BYTES);
      return;
    }
    // Closing a socket with unread bytes resets it, and a client that is still sending would never see this reply.
    response.write(text, BYTES);
    const patience = setTimeout(() => response.destroy(), LINGER_MS);
    response.once("close", () => clearTimeout(patience));
    request.resume().once("end", () => {
      clearTimeout(patience);
      response.end();
    });
  }

  #writeHead(status: number, own: string[]): void {
    const { requestId, replica = this.host.replica, worker } = this.record;
    this.record.status = status;
    own.push(
      "x-request-id",
      requestId,
      "gatehouse-served-by",
      worker ? `${replica}/${worker}` : replica,
      ...this.headers,
    );
    if (this.host.draining) own.push("connection", "close");
    this.response.writeHead(status, own);
  }

  readonly #closed = (): void => {
    this.host.open.take(this.#serial);
    if (RESPONSES.get(this.request.socket) === this.response) RESPONSES.set(this.request.socket, undefined);
    this.budget.clear();
    if (this.#phase !== "done") this.cancellation.cancel(new GatewayError("cancelled", "The client hung up."));
  };
}

function tooLarge(maxBytes: number): GatewayError {
  return new GatewayError("body_too_large", `The body is larger than ${maxBytes} bytes.`);
}
