import type { Limits } from "../../config/settings.js";
import { JsonObject } from "../../json/json-object.js";
import type { Json } from "../../json/json-text.js";
import { Meta } from "../../protocol/meta-keys.js";
import { KINDS, LOG_MESSAGE, listChanged, PROGRESS, RESOURCE_UPDATED } from "../../protocol/methods.js";
import { errorReply, resultOf, withoutMeta } from "../../protocol/reply.js";
import { unknownMethod } from "../../protocol/request-rules.js";
import { LATE, withTimeout } from "../../protocol/with-timeout.js";
import type { ServerOutput } from "../server-output.js";
import type { Ending, OpenTransport } from "../transport.js";
import type { Change } from "../upstream.js";
import { Connection } from "./connection.js";
import type { Dialect, DialectHost } from "./dialect.js";
import { type DialectHint, type Handshake, negotiate, WITHOUT_PROBE } from "./handshake.js";
import { LegacyDialect } from "./legacy.js";
import { ModernDialect } from "./modern.js";
import { type CallEvents, RunningCalls } from "./running-calls.js";

export interface ClientEvents extends CallEvents, Pick<DialectHost, "questionRefused" | "released"> {
  changed(change: Change): void;
  ended(ending: Ending): void;
}

/** The gateway as the client of one peer, over any transport. It greets, and routes what the peer sends unasked. */
export class ServerClient {
  readonly connection: Connection;
  readonly calls: RunningCalls;
  /** Set once the handshake has succeeded. */
  dialect: Dialect | undefined;

  constructor(
    server: Connection["server"],
    output: ServerOutput,
    open: OpenTransport,
    readonly limits: () => Limits,
    readonly events: ClientEvents,
  ) {
    this.connection = new Connection(server, output, open, {
      request: (id, method, params) => this.#request(id, method, params),
      notification: (method, params) => this.#notification(method, params),
      ended: (ending) => {
        events.ended(ending);
        this.dialect?.close();
      },
    });
    this.calls = new RunningCalls(this.connection, events);
  }

  /** Whether so much of the peer's input is unread that no more should be added. */
  get backpressured(): boolean {
    const { backlog } = this.connection.transport;
    return backlog > 0 && backlog > this.limits().bufferedBytes / 2;
  }

  async greet(known: DialectHint | undefined): Promise<Handshake> {
    const { connection, calls, limits, events } = this;
    const { startTimeoutMs } = limits();
    const probed = known ? undefined : connection.output.probing();
    const handshake = await withTimeout(negotiate(connection, known), startTimeoutMs);
    probed?.(handshake !== LATE && handshake.outcome === "ready");
    if (handshake === LATE) {
      const problem = `did not answer within limits.startTimeout (${startTimeoutMs / 1000} s)`;
      return { outcome: "failed", problem, hint: known ? undefined : WITHOUT_PROBE };
    }
    if (handshake.outcome !== "ready") return handshake;
    if (connection.ending) return { outcome: "failed", problem: connection.ending.description };
    const { questionRefused, released } = events;
    const host = { connection, calls, limits, questionRefused, released };
    const { profile } = handshake;
    this.dialect = profile.dialect === "legacy" ? new LegacyDialect(host, profile) : new ModernDialect(host, profile);
    connection.greeted = true;
    return handshake;
  }

  #request(id: Json, method: string, params: JsonObject): void {
    // A server that asks and never reads would pile up answers without end.
    if (this.backpressured) return;
    if (method === "ping") this.connection.respond(id, resultOf(JsonObject.EMPTY));
    else if (!this.dialect?.request(id, method, params)) this.connection.respond(id, errorReply(unknownMethod(method)));
  }

  #notification(method: string, params: JsonObject): void {
    if (method === PROGRESS) this.calls.progress(params);
    else if (method === LOG_MESSAGE) this.#logMessage(params);
    else if (this.dialect?.notification(method, params))
      this.#change(method, withoutMeta(params, Meta.SUBSCRIPTION_ID));
  }

  #logMessage(params: JsonObject): void {
    if (this.calls.logMessage(params)) return;
    const level = params.string("level") === "debug" ? "debug" : "info";
    // Its content stays out of the log, since it may be about a caller's work.
    this.connection.output.record(level, "a log message that no call can carry", `${params.toJson().length} bytes`);
  }

  #change(method: string, params: JsonObject): void {
    const uri = method === RESOURCE_UPDATED ? params.string("uri") : undefined;
    const kind = uri === undefined ? KINDS.find((candidate) => listChanged(candidate) === method) : "resources";
    if (kind) this.events.changed({ kind, uri, params });
  }
}
