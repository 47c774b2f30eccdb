import type { Backend } from "../../gateway/backend.js";
import { type Delivery, freeName } from "../../gateway/own-tools.js";
import type { View } from "../../gateway/view.js";
import type { Host } from "../../host/host.js";
import { noteError, noteReply } from "../../http/outcome.js";
import type { JsonObject } from "../../json/json-object.js";
import { encode } from "../../json/json-text.js";
import type { Call, JudgedCall } from "../../protocol/call.js";
import { GatewayError } from "../../protocol/errors.js";
import { TASKS_EXTENSION } from "../../protocol/meta-keys.js";
import { TOOLS } from "../../protocol/methods.js";
import { type Reply, resultOf, withMeta } from "../../protocol/reply.js";
import { GET_RESULT, type GetResult } from "./get-result.js";
import { KeptResult, type Terms } from "./kept-result.js";
import { LongCall } from "./long-call.js";
import { HANDLE, stillRunning, taskReply, tooLarge } from "./replies.js";
import type { ResultStore } from "./result-store.js";
import { textOf, withBeginning } from "./result-text.js";
import { givesHandles } from "./settings.js";

/** Gives a handle in place of a result that is late, and beside the beginning of one that is large. */
export class HandleDelivery implements Delivery {
  constructor(
    readonly host: Host,
    readonly store: ResultStore,
    readonly collector: GetResult,
  ) {}

  deliver(call: Call, view: View): Promise<Reply> | undefined {
    if (!this.collector.isListed(view)) return undefined;
    if (call.method === "tasks/get") return this.#pollServer(call, view);
    const name = call.method === "tools/call" ? call.params.string("name") : undefined;
    if (name === undefined || this.collector.claim(name, call, view)) return undefined;
    this.store.makeRoom(call.caller.principal);
    // The gateway's own tools go by the settings at the top.
    const terms = view.serverOf(name)?.settings ?? this.host.settings();
    return givesHandles(terms) ? this.#call(call, view, terms) : undefined;
  }

  /** A client would reject a handle, or a result's beginning, for not fitting the schema. */
  async screen({ settings }: Backend, page: JsonObject): Promise<JsonObject> {
    return givesHandles(settings) ? page.mapItems(TOOLS.field, (tool) => tool.without("outputSchema")) : page;
  }

  makesTasks({ backends }: View): boolean {
    const settings = [this.host.settings(), ...[...backends.values()].map((backend) => backend.settings)];
    return settings.some(({ detachAfter }) => detachAfter !== undefined);
  }

  holderOf(id: string): ((call: Call) => Promise<Reply>) | undefined {
    const kept = this.store.get(id);
    return kept && ((call) => this.collector.collect(kept, call));
  }

  async #call(request: Call, view: View, { detachAfter, maxResult }: Terms): Promise<Reply> {
    const { gateway, settings } = this.host;
    const kept = new KeptResult(request, { detachAfter, maxResult });
    const call = { ...request, onUse: kept.noteUse };
    if (detachAfter === undefined) return this.#keepIfLarge(kept, view, await gateway.dispatch(call));
    const { questionTimeoutMs, resultTtlMs } = settings().limits;
    const long = new LongCall(call, call.record.startedAt + detachAfter, questionTimeoutMs, (round) =>
      gateway.dispatch(round),
    );
    const reply = await long.replyInTime();
    if (reply) return this.#keepIfLarge(kept, view, reply);
    kept.running = long;
    this.store.add(kept);
    void this.#follow(kept, long, view);
    return call.capabilities.object("extensions")?.has(TASKS_EXTENSION)
      ? taskReply(kept, resultTtlMs, "task")
      : stillRunning(kept, freeName(GET_RESULT, call.caller, view));
  }

  /** The call is logged and audited once, when it ends, with its true outcome. */
  async #follow(kept: KeptResult, long: LongCall, view: View): Promise<void> {
    const { record, budget } = long.request;
    const { tracker } = this.host.http;
    const release = budget?.retain(0);
    record.holders++;
    try {
      const reply = await long.done;
      noteReply(record, reply);
      kept.end(reply.kind === "result" ? resultOf(this.#cut(kept, view, reply.body)) : reply);
    } catch (cause) {
      const error = tracker.explain(cause, record.requestId);
      noteError(record, error);
      kept.end(error);
    }
    long.cancellation.cancel(new GatewayError("cancelled", "The call ended before its question was answered."));
    release?.();
    this.store.keep(kept);
    tracker.finish(record);
  }

  /** A task of a server's own holds its tool's result, which may be too large as well. */
  async #pollServer(call: Call, view: View): Promise<Reply> {
    const uses: JudgedCall[] = [];
    const reply = await this.host.gateway.dispatch({ ...call, onUse: (use) => uses.push(use) });
    const [use] = uses;
    const result = use && reply.kind === "result" && reply.body.object("result");
    if (!result) return reply;
    const kept = new KeptResult(call, { maxResult: view.backends.get(use.server)?.settings.maxResult });
    kept.noteUse(use);
    return resultOf(reply.body.with("result", this.#keepIfLarge(kept, view, resultOf(result)).body));
  }

  #keepIfLarge(kept: KeptResult, view: View, reply: Reply): Reply {
    const body = reply.kind === "result" ? this.#cut(kept, view, reply.body) : reply.body;
    if (body === reply.body) return reply;
    kept.end(resultOf(body));
    this.store.keep(kept);
    return resultOf(body);
  }

  #cut(kept: KeptResult, view: View, result: JsonObject): JsonObject {
    const { maxResult } = kept.terms;
    // JSON is never shorter than the text in it.
    if (maxResult === undefined || result.toJson().length <= maxResult) return result;
    const text = textOf(result);
    if (text.length <= maxResult) return result;
    kept.text = text;
    this.store.add(kept);
    const notice = tooLarge(kept, text.length, freeName(GET_RESULT, kept.caller, view));
    return withMeta(withBeginning(result, text, notice, maxResult), HANDLE, encode(kept.handle));
  }
}
