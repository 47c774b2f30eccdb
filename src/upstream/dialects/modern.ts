import type { JsonObject } from "../../json/json-object.js";
import { toText } from "../../json/json-text.js";
import type { Call } from "../../protocol/call.js";
import { offers } from "../../protocol/capabilities.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import { KINDS, METHODS } from "../../protocol/methods.js";
import { questionsIn } from "../../protocol/questions.js";
import { COMPLETE, hasResultType, INPUT_REQUIRED, type Reply, resultOf, TASK } from "../../protocol/reply.js";
import type { Profile } from "../profile.js";
import type { Dialect, DialectHost } from "./dialect.js";
import { discoveryFrom } from "./greetings.js";
import { ownPayload } from "./modern-framing.js";
import { ModernSubscriptions } from "./modern-subscriptions.js";
import { framingOf, markOutage } from "./nexus.js";
import { OpenTasks } from "./open-tasks.js";
import { requireAskable } from "./question-rules.js";
import type { Framing } from "./running-calls.js";
import { validResult } from "./valid-results.js";

/** A result of another type is not the finished one that a repair would make it look like. */
function requireKnownType(method: string, result: JsonObject): void {
  const type = result.get("resultType") ?? "null";
  if (type === COMPLETE || type === "null" || method === "server/discover") return;
  if (type === INPUT_REQUIRED && METHODS.get(method)?.asks) return;
  if (type === TASK && (method === "tools/call" || method.startsWith("tasks/"))) return;
  const name = quote(result.string("resultType") ?? toText(type));
  throw new GatewayError(
    "reply_invalid",
    `The server answered with the resultType ${name}, which ${method} does not have.`,
  );
}

/** A server of the 2026-07-28 era. NEXUS is one too, with a framing of its own. */
export class ModernDialect implements Dialect {
  readonly parked = 0;
  readonly #tasks = new OpenTasks();
  readonly #frame: Framing;
  readonly #notifies: boolean;
  readonly #subscriptions: ModernSubscriptions;

  constructor(
    readonly host: DialectHost,
    readonly profile: Profile,
  ) {
    this.#frame = framingOf(profile.dialect, host.connection.server);
    this.#subscriptions = new ModernSubscriptions(host, this.#frame);
    const { discovery } = profile;
    this.#notifies =
      KINDS.some((kind) => offers(discovery, kind, "listChanged")) || offers(discovery, "resources", "subscribe");
  }

  get tasks(): number {
    return this.#tasks.count;
  }

  run(call: Call): Promise<Reply> {
    return this.host.calls.run(call, this.#frame, this.#shape);
  }

  readonly #shape = (call: Call, given: Reply): Reply => {
    this.#tasks.observe(call, given);
    if (given.kind === "error") return this.profile.dialect === "nexus" ? markOutage(call, given) : given;
    // NEXUS writes the name of the method there.
    if (this.profile.dialect !== "nexus") requireKnownType(call.method, given.body);
    const reply = resultOf(
      call.method === "server/discover" ? discoveryFrom(given.body) : validResult(call.method, given.body),
    );
    if (!hasResultType(reply, INPUT_REQUIRED)) return reply;
    requireAskable(call, questionsIn(reply.body), this.host);
    return reply;
  };

  watch(added: readonly string[], removed: readonly string[]): void {
    if (this.#notifies) this.#subscriptions.watch(added, removed);
  }

  refusals(uris: readonly string[]): Promise<string[]> {
    return this.#subscriptions.refusals(uris);
  }

  ping(): Promise<unknown> {
    return this.host.connection.exchange("server/discover", ownPayload(this.#frame));
  }

  request(): boolean {
    return false;
  }

  notification(method: string, params: JsonObject): boolean {
    return this.#subscriptions.notification(method, params);
  }

  close(): void {
    this.#subscriptions.close();
  }
}
