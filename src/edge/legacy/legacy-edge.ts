import { JsonObject, type Member } from "../../json/json-object.js";
import { decodeString, type Json } from "../../json/json-text.js";
import type { Ask } from "../../protocol/call.js";
import { Cancellation } from "../../protocol/cancellation.js";
import {
  type ClientMessage,
  type ClientNotification,
  type ClientRequest,
  isIdentifier,
} from "../../protocol/client-message.js";
import { Code } from "../../protocol/error-catalogue.js";
import { GatewayError } from "../../protocol/errors.js";
import { requireAgreement, singleHeader } from "../../protocol/header-agreement.js";
import { CANCELLED, METHODS } from "../../protocol/methods.js";
import type { Reply } from "../../protocol/reply.js";
import {
  type ClientContext,
  invalidParams,
  isLogLevel,
  readLogLevel,
  requireKnownMethod,
} from "../../protocol/request-rules.js";
import type { ClusterEvent } from "../../storage/store.js";
import { type EdgeHost, toCall } from "../edge-host.js";
import type { RequestContext } from "../responder.js";
import { initializeResult, legacyReply } from "./results.js";
import { SessionState } from "./session-state.js";
import { SessionStreams } from "./session-streams.js";
import { type Session, Sessions } from "./sessions.js";
import { StreamQuestions } from "./stream-questions.js";

const LEVEL_FIELD = "level";
/** A longer id is cancelled on this replica only, so that no caller can clog the channel that all replicas share. */
const SHARED_ID_BYTES = 1024;
/** The last version whose clients send no version header. */
const UNSTATED_VERSION = "2025-03-26";

/** Retries belong to the modern era, and legacy tasks are not carried. */
function isLegacyParam({ key }: Member): boolean {
  return key !== "requestState" && key !== "inputResponses" && key !== "task";
}

/** Equal for the same request of the same session, however a string id is escaped. */
function cancelKey(session: string, id: Json): string {
  return id.startsWith('"') ? `${session}"${decodeString(id)}` : `${session} ${id}`;
}

/** Turns the requests of 2025 clients into modern Calls, and the replies back. */
export class LegacyEdge {
  readonly questions: StreamQuestions;
  readonly #sessions: Sessions;
  readonly #state: SessionState;
  readonly #streams: SessionStreams;
  /** By session and request id. A careless client may use one id for several calls. */
  readonly #running = new Map<string, Set<Cancellation>>();

  constructor(readonly host: EdgeHost) {
    this.questions = new StreamQuestions(host);
    this.#sessions = new Sessions(host);
    this.#state = new SessionState(host.store);
    this.#streams = new SessionStreams(host, this.#state);
    host.store.subscribe((event) => this.#hear(event));
  }

  async post(incoming: RequestContext, message: ClientMessage): Promise<void> {
    const { responder, mirrors } = incoming;
    requireAgreement(mirrors, message, undefined);
    if (message.kind === "request" && message.method === "initialize")
      return responder.reply(await this.#initialize(incoming, message));
    const session = this.#sessions.open(incoming);
    if (message.kind === "request") return responder.reply(await this.#request(incoming, session, message));
    if (message.kind === "response") await this.questions.answer(incoming, session, message);
    else this.#notification(session, message);
    responder.acknowledge();
  }

  /** The request must name a session. */
  get(incoming: RequestContext): Promise<void> {
    const session = this.#sessions.open(incoming) as Session;
    this.host.requireOpen();
    return this.#streams.serve(incoming, session);
  }

  async #initialize(incoming: RequestContext, { params, meta }: ClientRequest): Promise<Reply> {
    this.host.requireOpen();
    const { session, header } = this.#sessions.begin(incoming, params);
    // A slow start turns the response into a stream, and then it is too late for a header.
    incoming.responder.beginSession(header);
    const discover = { method: "server/discover", params: JsonObject.EMPTY, meta };
    const reply = await this.host.gateway.serve(toCall(incoming, discover, { ...session, logLevel: undefined }));
    return reply.kind === "result" ? initializeResult(reply.body, session.version) : reply;
  }

  async #request(incoming: RequestContext, session: Session | undefined, request: ClientRequest): Promise<Reply> {
    const { responder } = incoming;
    const { method, params, meta } = request;
    requireKnownMethod(request, "legacy");
    const untrack = session && this.#track(cancelKey(session.id, request.id), responder.cancellation);
    let over: Cancellation | undefined;
    const ask: Ask = (question, withdrawal) => {
      over ??= new Cancellation();
      return this.questions.ask(incoming, session, question, withdrawal, over);
    };
    try {
      const context = await this.#contextOf(incoming, session);
      const call = toCall(
        incoming,
        { method, params: params.filter(isLegacyParam), meta },
        context,
        responder.notify,
        ask,
      );
      this.host.requireOpen(call);
      if (session) call.notifySession = this.#streams.notifierOf(session.id);
      const reply = await this.host.gateway.serve(call);
      if (reply.kind === "result" && METHODS.get(method)?.era === "legacy")
        await this.#remember(incoming.caller.principal, session, request);
      return legacyReply(method, reply, context.version);
    } catch (error) {
      const notFound = method === "resources/read" && error instanceof GatewayError && error.reason === "name_unknown";
      throw notFound ? error.withCode(Code.LEGACY_RESOURCE_NOT_FOUND) : error;
    } finally {
      untrack?.();
      over?.cancel(new GatewayError("cancelled", "The call ended before its question was answered."));
    }
  }

  async #contextOf(
    { responder, caller, mirrors }: RequestContext,
    session: Session | undefined,
  ): Promise<ClientContext> {
    const level = session && (await this.#state.read(caller.principal, session.id)).get(LEVEL_FIELD);
    return {
      version: session?.version ?? singleHeader(mirrors.headers, "mcp-protocol-version") ?? UNSTATED_VERSION,
      // Without a stream there is no way to put a question.
      capabilities: session && responder.canStream ? session.capabilities : JsonObject.EMPTY,
      clientInfo: session?.clientInfo,
      logLevel: isLogLevel(level) ? level : "debug",
    };
  }

  /** Keeps what a request has set for the rest of its session. */
  async #remember(principal: string, session: Session | undefined, { method, params }: ClientRequest): Promise<void> {
    if (method === "ping") return;
    if (!session) throw invalidParams(`${method} needs the Mcp-Session-Id that initialize gives.`);
    if (method === "logging/setLevel")
      return this.#state.write(principal, session.id, LEVEL_FIELD, readLogLevel(params, "level"));
    const uri = params.string("uri") as string;
    await this.#streams.setSubscribed(principal, session, uri, method === "resources/subscribe");
  }

  #notification(session: Session | undefined, { method, params }: ClientNotification): void {
    const id = params.get("requestId");
    if (!session || method !== CANCELLED || !isIdentifier(id)) return;
    const event = { type: "cancel", session: session.id, id } as const;
    if (id.length <= SHARED_ID_BYTES) this.host.store.publish(event);
    else this.#hear(event);
  }

  #hear(event: ClusterEvent): void {
    if (event.type !== "cancel") return;
    for (const call of this.#running.get(cancelKey(event.session, event.id)) ?? [])
      call.cancel(new GatewayError("cancelled", "The client cancelled the call."));
  }

  /** Lets a cancellation find the call, until the function that it gives is called. */
  #track(key: string, call: Cancellation): () => void {
    const calls = this.#running.get(key) ?? new Set();
    this.#running.set(key, calls.add(call));
    return () => calls.delete(call) && calls.size === 0 && this.#running.delete(key);
  }
}
