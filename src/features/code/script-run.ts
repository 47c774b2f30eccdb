import type { Worker } from "node:worker_threads";
import type { Host } from "../../host/host.js";
import { Account, budgetExhausted } from "../../http/byte-budget.js";
import { noteError, noteReply } from "../../http/outcome.js";
import { JsonObject } from "../../json/json-object.js";
import { isLarger } from "../../json/json-scanner.js";
import { BYTES, type Json, toText } from "../../json/json-text.js";
import { type Call, ownCall } from "../../protocol/call.js";
import { Cancellation } from "../../protocol/cancellation.js";
import { excerpt, GatewayError, messageOf } from "../../protocol/errors.js";
import { Meta } from "../../protocol/meta-keys.js";
import { hasResultType, INPUT_REQUIRED, isToolError, type Reply, withoutMeta } from "../../protocol/reply.js";
import { RequestRecord } from "../../protocol/request-record.js";
import { tellsOfRestart } from "../../upstream/pool/restart-notices.js";
import { CPU_MS, type FromThread, MEMORY_BYTES, OUT_OF_MEMORY, type ToThread } from "./messages.js";

/** A script that has nearly used its time, and now waits for a call, is not looked at more often than this. */
const LEAST_CHECK_MS = 250;
const NAME_CHARACTERS = 128;

export interface Ending {
  readonly ok: boolean;
  /** The returned value's JSON, or what went wrong. */
  readonly text: string;
}

/** One script on its thread, as the gateway sees it: the calls that it makes, its log and its time. */
export class ScriptRun {
  readonly log: string[] = [];
  /** Each call's tool, and how it ended. */
  readonly calls: { readonly name: string; outcome: string }[] = [];
  /** The tools whose servers have said that they were restarted. */
  readonly restarted: string[] = [];
  readonly ended: Promise<Ending>;
  readonly #cancellation = new Cancellation();
  /** The size of each result that the thread has yet to take. A script that never yields would let them pile up. */
  readonly #untaken = new Map<number, number>();
  #end!: (ending: Ending, clean?: boolean) => void;
  #timer: NodeJS.Timeout | undefined;

  /** `release` gets the thread back in the same turn in which the script ends, before the thread says any more. */
  constructor(
    readonly host: Host,
    readonly call: Call,
    readonly thread: Worker,
    code: string,
    release: (clean: boolean) => void,
  ) {
    const failed = (error: unknown): void =>
      this.#end({ ok: false, text: `The script was stopped: ${messageOf(error)}` });
    this.ended = new Promise((resolve) => {
      this.#end = (ending, clean = false) => {
        if (this.#cancellation.reason) return;
        this.#cancellation.cancel(new GatewayError("cancelled", "The script that made the call has ended."));
        clearTimeout(this.#timer);
        thread.off("message", this.#hear).off("error", failed);
        release(clean);
        resolve(ending);
      };
    });
    thread.on("message", this.#hear).on("error", failed);
    this.#watchTime(thread.performance.eventLoopUtilization().active);
    this.#post({ type: "run", code });
    call.cancellation.onCancel(failed);
  }

  #post(message: ToThread): void {
    this.thread.postMessage(message);
  }

  /** The engine's own interrupt is not reached inside a slow built-in, so the time is kept out here. */
  #watchTime(activeAtStart: number): void {
    const leftMs = CPU_MS - (this.thread.performance.eventLoopUtilization().active - activeAtStart);
    if (leftMs > 0) this.#timer = setTimeout(() => this.#watchTime(activeAtStart), Math.max(leftMs, LEAST_CHECK_MS));
    else this.#end({ ok: false, text: `The script used up its ${CPU_MS / 1000} s of CPU time.` });
  }

  readonly #hear = (message: FromThread): void => {
    if (message.type === "call") void this.#serve(message.id, message.params);
    if (message.type === "taken") this.#untaken.delete(message.id);
    if (message.type === "log") this.log.push(message.line);
    if (message.type === "end") this.#end(message, message.ok && !message.worn);
  };

  async #serve(id: number, text: string): Promise<void> {
    const { tracker } = this.host.http;
    const params = JsonObject.from(Buffer.from(text).toString(BYTES) as Json) ?? JsonObject.EMPTY;
    const entry = { name: excerpt(params.string("name") ?? "", NAME_CHARACTERS), outcome: "cancelled while it ran" };
    const record = this.#recordFor(id);
    const account = new Account(tracker.budget, record);
    this.calls.push(entry);
    try {
      const reply = await this.#dispatch(params, record, account);
      noteReply(record, reply);
      if (tellsOfRestart(reply.body)) this.restarted.push(entry.name);
      this.#settle(id, ...forScript(reply, record));
    } catch (cause) {
      const error = tracker.explain(cause, record.requestId);
      noteError(record, error);
      record.status = error.status;
      this.#settle(id, false, error.message);
    }
    if (!this.#cancellation.reason) entry.outcome = record.outcome.replace("_", " ");
    account.clear();
    record.status ||= 200;
    tracker.finish(record);
  }

  /** The call meets the limits that a request would, and declares no capability, so that nobody can ask it anything. */
  #dispatch(params: JsonObject, record: RequestRecord, budget: Account): Promise<Reply> {
    const { gateway, grants, authenticator, settings } = this.host;
    const { requestBytes, nesting } = settings().limits;
    const { caller, clientInfo, meta, onUse, isDetached } = this.call;
    const { length } = params.toJson();
    // A call that runs may outlive its token, but a script must not go on making new ones.
    if (grants.hasEnded(caller.grant)) throw new GatewayError("token_expired", "The script's token has expired.");
    // Only the token itself says how long an outside issuer's grant lasts.
    if (caller.grant?.expires === undefined) authenticator?.confirmCaller(caller);
    if (params.members.length !== 2 || params.string("name") === undefined || !params.get("arguments")?.startsWith("{"))
      throw new GatewayError("params_invalid", "call takes a tool's name, and an object with its arguments.");
    if (length > requestBytes || isLarger(params.toJson(), Number.POSITIVE_INFINITY, nesting))
      throw new GatewayError("body_too_large", "The arguments are larger, or nest deeper, than a request may.");
    if (!budget.hasRoomFor(length)) throw budgetExhausted();
    budget.hold(length);
    // The owner may cancel this call alone, and then the script goes on.
    const cancellation = new Cancellation();
    this.#cancellation.onCancel((reason) => cancellation.cancel(reason));
    const call: Call = {
      ...ownCall(caller, "tools/call", params),
      ...{ clientInfo, meta, onUse, isDetached, cancellation, record, budget, indirect: true },
    };
    gateway.observers.started(call);
    return gateway.dispatch(call);
  }

  #recordFor(id: number): RequestRecord {
    const { requestId, address, caller, era, version, traceparent, tracestate } = this.call.record;
    const record = new RequestRecord(`${requestId}.${id}`, address);
    return Object.assign(record, { caller, era, version, traceparent, tracestate, method: "tools/call" });
  }

  #settle(id: number, ok: boolean, text: string): void {
    if (this.#cancellation.reason) return;
    this.#untaken.set(id, text.length);
    if ([...this.#untaken.values()].reduce((sum, size) => sum + size) > MEMORY_BYTES)
      this.#end({ ok: false, text: OUT_OF_MEMORY });
    else this.#post({ type: "settle", id, ok, text });
  }
}

/** The result's JSON, or the message that `call` throws. */
function forScript(reply: Reply, record: RequestRecord): [ok: boolean, text: string] {
  const { kind, body } = reply;
  if (kind === "error") return [false, body.string("message") ?? "The server answered with an error."];
  if (hasResultType(reply, INPUT_REQUIRED))
    return [false, "The server asks a question, which a script cannot answer. Call this tool directly."];
  // A call that lacks the owner's approval is answered with a tool error, though no tool ran.
  if (record.outcome === "refused" && isToolError(reply))
    return [false, JsonObject.from(body.items("content")?.[0])?.string("text") ?? "The call was refused."];
  return [true, toText(withoutMeta(body.without("resultType"), Meta.SERVER_INFO).toJson())];
}
