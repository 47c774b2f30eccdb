import {
  type AnswerMessage,
  Binding,
  type CallMessage,
  type Frame,
  HEARTBEAT_MS,
  HOP_HEADER,
  HOP_SEAL_MS,
  packError,
  packReply,
  type Receipt,
  type Ticket,
  unpack,
  unpackReply,
} from "../cluster/hop-format.js";
import type { StreamQuestions } from "../edge/legacy/stream-questions.js";
import type { Gateway } from "../gateway/gateway.js";
import { type Call, ownCall } from "../protocol/call.js";
import { GatewayError } from "../protocol/errors.js";
import type { Reply } from "../protocol/reply.js";
import type { Sealer } from "../secrets/seal.js";
import type { Exchange } from "./exchange.js";
import type { RequestTracker } from "./request-tracker.js";

/** Escaping and base64 make a sealed message up to this many times its body's size. */
const INFLATION = 3;
const OVERHEAD_BYTES = 1024 * 1024;
/** A ticket's life, and the most that a sender's clock can be ahead while it still opens our receipts. */
const SPENT_MS = 2 * HOP_SEAL_MS;

export interface HopRouteOptions {
  readonly sealer: Sealer;
  readonly questions: StreamQuestions;
  /** Says whether a feature has taken a message that it relayed from another replica. */
  deliver(message: unknown): boolean;
  readonly gateway: Pick<Gateway, "holderOf">;
}

/** Takes what another replica has already checked, for a worker, a question or a stream that lives here. */
export class HopRoute {
  /** A ticket opens once, so that a recorded hop cannot run a call again. Nothing but age removes one from here. */
  readonly #spent = new Set<string>();

  constructor(
    readonly tracker: RequestTracker,
    readonly options: HopRouteOptions,
  ) {}

  /** The sender reports the request, so observers here hear only of one that no replica sent. */
  async handle(exchange: Exchange): Promise<void> {
    const { request, response } = exchange;
    exchange.accepts = { json: true, stream: false };
    let ticket: Ticket | undefined;
    try {
      ticket = this.#openTicket(exchange);
      this.tracker.connections.admit(request.socket);
      await this.#serve(exchange, ticket);
    } catch (cause) {
      const error = this.tracker.explain(cause, exchange.record.requestId);
      if (response.headersSent) return void response.destroy();
      if (ticket) exchange.headers.push(HOP_HEADER, this.#receipt(ticket, packError(error)));
      exchange.fail(error);
      if (error.reason === "hop_refused") this.tracker.finish(exchange.record);
    }
  }

  async #serve(exchange: Exchange, ticket: Ticket): Promise<void> {
    const conclude = (taken: boolean): void => {
      exchange.headers.push(HOP_HEADER, this.#receipt(ticket, taken ? "taken" : "gone"));
      exchange.acknowledge(taken ? 204 : 410);
    };
    if (ticket.replica !== this.tracker.replica) return conclude(false);
    if (ticket.step === "answer") {
      const { question, reply } = await this.#openBody<AnswerMessage>(exchange, ticket);
      return conclude(this.options.questions.deliver(question, unpackReply(reply)));
    }
    if (ticket.step === "message") {
      const posted = await this.#openBody<object>(exchange, ticket);
      // The call that it starts holds the bytes from now on.
      exchange.budget.clear();
      return conclude(this.options.deliver(posted));
    }
    const message = ticket.step === "call" ? await this.#openBody<CallMessage>(exchange, ticket) : undefined;
    const holder = this.options.gateway.holderOf(ticket.server ?? "", ticket.worker ?? "");
    if (!holder) return conclude(false);
    if (message) return this.#run(exchange, ticket, holder, message);
    this.tracker.promisedAt = performance.now();
    conclude(true);
  }

  #openTicket({ request }: Exchange): Ticket {
    const ticket = this.options.sealer.open<Ticket>(String(request.headers[HOP_HEADER]), Binding.ticket);
    if (!ticket || this.#spent.has(ticket.nonce))
      throw new GatewayError("hop_refused", "The request has no fresh seal of a replica.");
    this.#spent.add(ticket.nonce);
    this.#forgetLater(ticket.nonce);
    return ticket;
  }

  #forgetLater(nonce: string): void {
    setTimeout(() => this.#spent.delete(nonce), SPENT_MS).unref();
  }

  #receipt({ nonce }: Ticket, receipt: Receipt): string {
    return this.options.sealer.seal(receipt, Binding.receipt(nonce), HOP_SEAL_MS);
  }

  async #openBody<T>(exchange: Exchange, { nonce }: Ticket): Promise<T> {
    const body = await exchange.readBody(this.tracker.limits().requestBytes * INFLATION + OVERHEAD_BYTES);
    const message = this.options.sealer.open<T>(body, Binding.body(nonce));
    if (!message) throw new GatewayError("hop_refused", "The body is not the one that was sealed.");
    return message;
  }

  async #run(
    { response, cancellation, budget, record }: Exchange,
    ticket: Ticket,
    holder: (call: Call) => Promise<Reply>,
    message: CallMessage,
  ): Promise<void> {
    let index = 0;
    const sealed = (frame: Frame): string => {
      const line = this.options.sealer.seal(frame, Binding.frame(ticket.nonce, index), HOP_SEAL_MS);
      index++;
      return `${line}\n`;
    };
    const { caller, method, clientInfo, logLevel, progressToken, exchangedToken } = message;
    // Until the seal was open, nobody knew whose bytes these are.
    const bytes = budget.clear();
    record.caller = caller;
    budget.hold(bytes);
    const call: Call = {
      ...ownCall(caller, method, unpack(message.params)),
      ...{ clientInfo, logLevel, progressToken, exchangedToken, cancellation, budget },
      meta: unpack(message.meta),
      capabilities: unpack(message.capabilities),
      notify: (notification, params) => {
        if (!response.writableEnded && response.writableLength < this.tracker.limits().unsentBytes)
          response.write(sealed({ notification, params: params.toJson() }));
      },
    };
    const receipt = this.#receipt(ticket, "taken");
    response.writeHead(200, { "content-type": "text/plain", "x-accel-buffering": "no", [HOP_HEADER]: receipt });
    response.write("\n");
    const heartbeat = setInterval(() => response.write("\n"), HEARTBEAT_MS);
    try {
      response.end(sealed({ reply: packReply(await holder(call)) }));
    } catch (error) {
      response.end(sealed(packError(this.tracker.explain(error, message.requestId))));
    } finally {
      clearInterval(heartbeat);
    }
  }
}
