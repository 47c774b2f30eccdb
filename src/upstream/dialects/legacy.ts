import { JsonObject } from "../../json/json-object.js";
import type { Json } from "../../json/json-text.js";
import type { Call } from "../../protocol/call.js";
import { offers } from "../../protocol/capabilities.js";
import { paramsPayload } from "../../protocol/envelope.js";
import { Code } from "../../protocol/error-catalogue.js";
import { Meta } from "../../protocol/meta-keys.js";
import { CANCELLED, METHODS } from "../../protocol/methods.js";
import { errorCode, isToolError, type Reply, resultOf, withErrorCode, withMeta } from "../../protocol/reply.js";
import { unknownMethod } from "../../protocol/request-rules.js";
import type { Profile } from "../profile.js";
import type { Dialect, DialectHost } from "./dialect.js";
import { serverInfoOf } from "./greetings.js";
import { LegacyQuestions } from "./legacy-questions.js";
import { ParkedCall } from "./parked-call.js";
import { askToVisitUrls, isUrlRetry, requireUrlsVisited, urlElicitationsIn } from "./question-rules.js";
import type { Framing, RunningCall } from "./running-calls.js";
import { validResult } from "./valid-results.js";

const frameLegacy: Framing = (call, id) => {
  const progress = call.progressToken === undefined ? "" : `"${Meta.PROGRESS_TOKEN}":${id}`;
  const meta = progress || call.meta.members.length > 0 ? `"_meta":${call.meta.toJson(progress)}` : "";
  return `"params":${call.params.without("inputResponses").without("requestState").toJson(meta)}`;
};

/** The codes that the modern era has withdrawn, and what stands in for each. */
const MODERN_CODES: ReadonlyMap<number | undefined, number> = new Map([
  [Code.LEGACY_RESOURCE_NOT_FOUND, Code.INVALID_PARAMS],
  [Code.LEGACY_URL_REQUIRED, Code.INTERNAL_ERROR],
]);

interface Subscription {
  refused: boolean;
  readonly answered: Promise<void>;
}

/** A server of 2025-11-25 or earlier, which has been initialized. */
export class LegacyDialect implements Dialect {
  readonly tasks = 0;
  readonly #questions: LegacyQuestions;
  readonly #parked = new Map<string, ParkedCall>();
  readonly #subscribes: boolean;
  /** A modern server names itself in every result. Icons and descriptions are too long for that. */
  readonly #identity: JsonObject;
  readonly #subscriptions = new Map<string, Subscription>();

  constructor(
    readonly host: DialectHost,
    readonly profile: Profile,
  ) {
    this.#questions = new LegacyQuestions(host);
    this.#identity = serverInfoOf(profile.discovery).filter(({ key }) => key === "name" || key === "version");
    this.#subscribes = offers(profile.discovery, "resources", "subscribe");
    host.connection.notify("notifications/initialized");
    // The process has one level and each call has its own, so the gateway takes everything and filters.
    if (profile.discovery.object("capabilities")?.has("logging"))
      void this.#exchange("logging/setLevel", { level: "debug" });
  }

  get parked(): number {
    return this.#parked.size;
  }

  run(call: Call): Promise<Reply> {
    if (call.method === "server/discover") return Promise.resolve(resultOf(this.profile.discovery));
    const method = METHODS.get(call.method);
    if (method?.era === "modern") return Promise.reject(unknownMethod(call.method));
    // A client that takes questions on its stream is of the server's own era.
    if (call.ask) return this.#run(call);
    return (method?.asks ? this.#runParking(call) : this.#run(call)).then(this.#modernize);
  }

  watch(added: readonly string[], removed: readonly string[]): void {
    if (!this.#subscribes) return;
    for (const uri of removed) {
      if (this.#subscriptions.get(uri)?.refused === false) void this.#exchange("resources/unsubscribe", { uri });
      this.#subscriptions.delete(uri);
    }
    for (const uri of added) if (!this.#subscriptions.has(uri)) this.#subscribe(uri);
  }

  async refusals(uris: readonly string[]): Promise<string[]> {
    for (const uri of uris) if (this.#subscriptions.get(uri)?.refused) this.#subscribe(uri);
    const asked = uris.map((uri) => this.#subscriptions.get(uri));
    for (const subscription of asked) await subscription?.answered;
    return uris.filter((_, index) => asked[index]?.refused);
  }

  ping(): Promise<unknown> {
    return this.#exchange("ping", {});
  }

  request(id: Json, method: string, params: JsonObject): boolean {
    return this.#questions.take(id, { method, params });
  }

  notification(method: string, params: JsonObject): boolean {
    if (method === CANCELLED) this.#questions.withdraw(params.get("requestId"));
    if (method === "notifications/elicitation/complete") this.#questions.completed(method, params);
    return true;
  }

  close(): void {
    for (const parked of this.#parked.values()) parked.discard();
  }

  readonly #run = (call: Call): Promise<Reply> => this.host.calls.run(call, frameLegacy, this.#shape);

  readonly #shape = (call: Call, reply: Reply, running: RunningCall): Reply => {
    if (running.refusal && (reply.kind === "error" || isToolError(reply))) throw running.refusal;
    if (reply.kind === "result") return resultOf(validResult(call.method, reply.body.without("resultType")));
    if (call.notifySession && errorCode(reply) === Code.LEGACY_URL_REQUIRED)
      for (const page of urlElicitationsIn(reply, this.host.limits())) this.#questions.expectCompletion(running, page);
    return reply;
  };

  readonly #modernize = (reply: Reply): Reply => {
    if (reply.kind === "result") return { ...reply, body: withMeta(reply.body, Meta.SERVER_INFO, this.#identity) };
    const code = MODERN_CODES.get(errorCode(reply));
    return code === undefined ? reply : withErrorCode(reply, code);
  };

  async #runParking(call: Call): Promise<Reply> {
    const state = call.params.string("requestState");
    if (isUrlRetry(state)) requireUrlsVisited(call);
    const reply = await (state === undefined || isUrlRetry(state)
      ? new ParkedCall(this.host, this.#parked).start(call, this.#run)
      : ParkedCall.resume(this.#parked, state, call));
    return errorCode(reply) === Code.LEGACY_URL_REQUIRED ? askToVisitUrls(call, reply, this.host) : reply;
  }

  #subscribe(uri: string): void {
    const subscription: Subscription = {
      refused: false,
      answered: this.#exchange("resources/subscribe", { uri }).then((reply) => {
        subscription.refused = reply?.kind === "error";
      }),
    };
    this.#subscriptions.set(uri, subscription);
  }

  #exchange(method: string, params: object): Promise<Reply | undefined> {
    return this.host.connection.exchange(method, paramsPayload(JsonObject.of(params)));
  }
}
