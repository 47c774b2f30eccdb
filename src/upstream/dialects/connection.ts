import type { ServerSettings } from "../../config/settings.js";
import { JsonObject } from "../../json/json-object.js";
import type { Json } from "../../json/json-text.js";
import type { Call } from "../../protocol/call.js";
import { notificationText, replyIn, requestText, responseText } from "../../protocol/envelope.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import { InFlight } from "../../protocol/in-flight.js";
import { CANCELLED } from "../../protocol/methods.js";
import { errorReply, type Reply } from "../../protocol/reply.js";
import type { ServerOutput } from "../server-output.js";
import { type Ending, type OpenTransport, REVOKED, type Transport } from "../transport.js";
import { TOO_WIDE } from "./message-width.js";
import { answerAfterBanner, idOfGarbledAnswer, ownNumber, readLine, WideMessage } from "./server-lines.js";

export interface PeerSettings extends Pick<ServerSettings, "name" | "timeoutMs" | "allowRoots" | "clientName"> {
  /** For a NEXUS that is greeted in the legacy era: the principal whose agent the connection stands for. */
  readonly agent?: string | undefined;
}

export interface Pending {
  readonly call?: Call;
  /** Runs once, unless the request is cancelled first. */
  settle(outcome: Reply | GatewayError): void;
}

export interface Peer {
  request(id: Json, method: string, params: JsonObject): void;
  notification(method: string, params: JsonObject): void;
  ended(ending: Ending): void;
}

/** JSON-RPC with one peer. Whatever else it sends goes to the operator's log. */
export class Connection {
  readonly transport: Transport;
  /** How many messages have come, as a sign of life. */
  heard = 0;
  /** Whether the handshake is over, so that callers' text may have reached the process. */
  greeted = false;
  ending: Ending | undefined;
  /** The request on whose own stream the message came that is being read now. stdio cannot tell. */
  within: number | undefined;
  readonly #pending = new InFlight<Pending>();
  #lastId: number;

  constructor(
    readonly server: PeerSettings,
    readonly output: ServerOutput,
    open: OpenTransport,
    readonly peer: Peer,
  ) {
    this.transport = open({
      message: (bytes, within) => {
        this.within = within;
        this.#read(bytes);
        this.within = undefined;
      },
      awaits: (id) => this.#pending.get(id) !== undefined,
      failed: (id, error) => this.#pending.take(id)?.settle(error),
      ended: (ending) => this.#end(ending),
    });
    this.#lastId = this.transport.firstId ?? 0;
  }

  /** Callers' own ids never reach a server: two of them may both have sent 1. */
  nextId(): number {
    return ++this.#lastId;
  }

  request(id: number, method: string, payload: string, pending: Pending): void {
    if (this.ending) {
      pending.settle(this.#lost(this.ending));
      return;
    }
    this.#pending.add(id, pending);
    this.transport.send(requestText(id, method, payload), { id, method, call: pending.call });
  }

  /** A request of the gateway's own. It gives undefined if the process ends first or answers nonsense. */
  exchange(method: string, payload: string): Promise<Reply | undefined> {
    return new Promise((resolve) => {
      this.request(this.nextId(), method, payload, {
        settle: (outcome) => resolve(outcome instanceof Error ? undefined : outcome),
      });
    });
  }

  cancel(id: number, reason: string): void {
    if (this.#pending.take(id) && !this.transport.abandon?.(id))
      this.notify(CANCELLED, JsonObject.of({ requestId: id, reason }));
  }

  notify(method: string, params: JsonObject = JsonObject.EMPTY): void {
    this.transport.send(notificationText(method, params));
  }

  respond(id: Json, reply: Reply): void {
    this.transport.send(responseText(id, reply));
  }

  #read(bytes: string): void {
    const message = readLine(bytes) ?? this.#salvage(bytes);
    if (!message) return;
    this.heard++;
    if (message instanceof WideMessage) {
      this.#refuse(message.envelope);
      return;
    }
    const id = message.get("id");
    const method = message.string("method");
    if (method === undefined) {
      this.#answered(id, message);
      return;
    }
    const params = message.object("params") ?? JsonObject.EMPTY;
    if (id === undefined || id === "null") this.peer.notification(method, params);
    else this.peer.request(id, method, params);
  }

  /** Nobody is left waiting for a message that is too wide to open. */
  #refuse(envelope: JsonObject): void {
    const id = envelope.get("id");
    const error = new GatewayError("reply_invalid", `${this.#subject} sent a message with ${TOO_WIDE}.`);
    this.output.record("warn", "a message that is too wide to read", TOO_WIDE);
    if (!envelope.has("method")) this.#take(ownNumber(id))?.settle(error);
    else if (id !== undefined && id !== "null") this.respond(id, errorReply(error));
  }

  /** Deals with a line that is no message, and gives the message in it if one can be trusted. */
  #salvage(bytes: string): JsonObject | undefined {
    const garbled = idOfGarbledAnswer(bytes);
    if (garbled !== undefined) {
      this.#take(garbled)?.settle(this.#invalid("a line that is not valid JSON"));
      return undefined;
    }
    if (bytes.trim() !== "") this.output.record("info", "stdout that is not JSON-RPC", bytes);
    // Later on, such a line may be a log that quotes a caller's text, which must not answer another's call.
    return this.greeted ? undefined : answerAfterBanner(bytes);
  }

  #answered(id: Json | undefined, message: JsonObject): void {
    const reply = replyIn(message);
    if (reply?.kind === "error" && (id === undefined || id === "null"))
      // After the handshake its message may quote a caller's text.
      this.output.record(
        "warn",
        "an error that names no request",
        reply.body.get(this.greeted ? "code" : "message") ?? "",
      );
    else this.#take(ownNumber(id))?.settle(reply ?? this.#invalid("neither a result nor an error"));
  }

  #take(id: number): Pending | undefined {
    const pending = this.#pending.take(id);
    // Its content stays out of the log, since it may be the result of a call that was cancelled.
    if (!pending) this.output.record("debug", "an answer to no open request", String(id));
    return pending;
  }

  #invalid(answer: string): GatewayError {
    return new GatewayError("reply_invalid", `${this.#subject} answered with ${answer}.`);
  }

  #end(ending: Ending): void {
    this.ending = ending;
    // The peer hears first, so that a call that is sent again does not pick this process.
    this.peer.ended(ending);
    for (const request of this.#pending.takeAll()) request.settle(this.#lost(ending));
  }

  #lost(ending: Ending): GatewayError {
    const { cause, description } = ending;
    const problem = `${this.#subject} ${description}.`;
    if (ending === REVOKED) {
      const remedy = "This token still holds, and the call may have run. Check its effect before you send it again.";
      return new GatewayError("worker_crashed", problem, { remedy });
    }
    const reason = cause === "overflow" ? "message_too_large" : cause === "stop" ? "shutdown" : "worker_crashed";
    return new GatewayError(reason, problem);
  }

  get #subject(): string {
    return `The server ${quote(this.server.name)}`;
  }
}
