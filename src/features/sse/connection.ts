import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { VerifiedToken } from "../../auth/tokens/verified-token.js";
import type { Edge } from "../../edge/edge.js";
import { SESSION_HEADER } from "../../edge/legacy/sessions.js";
import type { RequestContext, Responder } from "../../edge/responder.js";
import type { AdmittedRequest } from "../../http/admission.js";
import { Account } from "../../http/byte-budget.js";
import type { Exchange } from "../../http/exchange.js";
import { noteError, noteReply } from "../../http/outcome.js";
import { readBodyMessage } from "../../http/read-message.js";
import type { RequestTracker } from "../../http/request-tracker.js";
import type { JsonObject } from "../../json/json-object.js";
import type { Json } from "../../json/json-text.js";
import type { Caller } from "../../protocol/caller.js";
import { Cancellation } from "../../protocol/cancellation.js";
import type { ClientMessage } from "../../protocol/client-message.js";
import { responseText } from "../../protocol/envelope.js";
import type { GatewayError } from "../../protocol/errors.js";
import { errorReply, type Reply } from "../../protocol/reply.js";
import type { RequestRecord } from "../../protocol/request-record.js";

/** What a client of the 2024 transport has posted, for the replica that holds its stream. */
export interface PostedMessage {
  readonly connection: string;
  readonly caller: Caller;
  readonly tokenExpiresAt: number | undefined;
  readonly address: string | undefined;
  readonly trace: Record<"traceparent" | "tracestate", string | undefined>;
  /** Its bytes, one in each character. */
  readonly body: string;
}

/** Answers one posted message, or the GET itself, on the stream that they all share. */
class StreamResponder implements Responder {
  readonly cancellation = new Cancellation();
  readonly canStream = true;
  readonly budget: Account;
  id: Json | undefined;

  constructor(
    readonly stream: Exchange,
    readonly headers: Map<string, string>,
    readonly record: RequestRecord,
  ) {
    this.budget = new Account(stream.host.budget, record);
  }

  /** The stream is open before `initialize`, and the client expects nothing on it until then. */
  readonly notify = (method: string, params: JsonObject): void => {
    if (this.headers.has(SESSION_HEADER)) this.stream.notify(method, params);
  };

  ask(id: Json, method: string, params: JsonObject): void {
    this.stream.ask(id, method, params);
  }

  beginStream(): void {}

  /** These clients carry no session id, so their connection does. */
  beginSession(id: string): void {
    this.headers.set(SESSION_HEADER, id);
  }

  reply(reply: Reply): void {
    const text = responseText(this.id, reply);
    this.stream.requireRoomFor(text);
    noteReply(this.record, reply);
    this.record.status = 200;
    this.stream.send(text, "essential");
  }

  acknowledge(): void {
    this.record.status ||= 202;
  }

  fail(error: GatewayError): void {
    noteError(this.record, error);
    this.record.status = 200;
    if (this.id === undefined || error.reason === "cancelled") return;
    this.stream.send(responseText(this.id, errorReply(error, this.record.requestId)), "essential");
  }
}

/** One stream of the 2024 transport, which is one session, and the calls that run on it. */
export class SseConnection {
  readonly id = randomUUID();
  readonly #headers = new Map<string, string>();
  readonly #running = new Map<Cancellation, Promise<void>>();
  #closing = false;

  constructor(
    readonly opener: AdmittedRequest,
    readonly edge: Edge,
    readonly tracker: RequestTracker,
  ) {}

  /**
   * Sends `address` and then notifications, until the client leaves, its token ends or the replica stops.
   * The stream stays open for the replies of calls that are running then, unless the token has been revoked.
   */
  async run(address: string): Promise<void> {
    const { opener } = this;
    const { exchange } = opener;
    const listener = new StreamResponder(exchange, this.#headers, exchange.record);
    listener.beginStream = () => exchange.send(address, "essential", "endpoint");
    const watches = [opener.watch(listener.cancellation, "listener"), opener.watch(exchange.cancellation, "call")];
    exchange.cancellation.onCancel((reason) => {
      for (const each of [listener.cancellation, ...this.#running.keys()]) each.cancel(reason);
    });
    try {
      await this.edge.legacy.get(this.#contextOf(listener, opener.caller));
    } finally {
      this.#closing = true;
      await Promise.all(this.#running.values());
      for (const unwatch of watches) unwatch?.();
    }
    exchange.acknowledge();
  }

  /**
   * Starts to serve a message, and says whether it could. It throws if the body is no message.
   * `poster` is the request that brought it, if that came to this replica.
   */
  take(
    { caller: sender, tokenExpiresAt: expiresAt = 0, address, trace, body }: PostedMessage,
    poster?: AdmittedRequest,
  ): boolean {
    // The hop carries no token, but this replica has checked the same one, and so can exchange it.
    const caller = !poster && isDeepStrictEqual(sender, this.opener.caller) ? this.opener.caller : sender;
    const record = this.tracker.begin({ headers: trace }, address);
    record.caller = caller;
    record.server = this.opener.endpoint;
    const responder = new StreamResponder(this.opener.exchange, this.#headers, record);
    let message: ClientMessage | undefined;
    responder.budget.hold(body.length);
    try {
      message = readBodyMessage(responder, body, this.#headers, this.tracker.limits().nesting);
      if (this.#closing && message.kind === "request") message = undefined;
    } finally {
      if (!message) responder.budget.clear();
    }
    if (!message) return false;
    const { grant } = caller;
    const token = poster?.verified ?? (grant && { caller: { ...caller, grant }, expiresAt, audiences: [] });
    this.#running.set(responder.cancellation, this.#serve(responder, caller, message, token));
    return true;
  }

  async #serve(
    responder: StreamResponder,
    caller: Caller,
    message: ClientMessage,
    token: VerifiedToken | undefined,
  ): Promise<void> {
    const { cancellation, budget, record } = responder;
    const unwatch = token && this.opener.authenticator?.watch(token, (error) => cancellation.cancel(error), "call");
    await this.edge
      .serve(this.#contextOf(responder, caller), message)
      .catch((cause) => responder.fail(this.tracker.explain(cause, record.requestId)));
    unwatch?.();
    budget.clear();
    this.#running.delete(cancellation);
    this.tracker.finish(record);
  }

  #contextOf(responder: Responder, caller: Caller): RequestContext {
    const mirrors = { headers: this.#headers, required: false };
    return { responder, caller, endpoint: this.opener.endpoint, mirrors, connection: this.id };
  }
}
