import { once } from "node:events";
import type { Worker } from "node:worker_threads";
import type { CatalogEntry } from "../../gateway/catalog.js";
import type { Guard } from "../../gateway/guard.js";
import { toolError } from "../../gateway/results.js";
import type { ToolUse } from "../../gateway/tool-use.js";
import { Turns } from "../../gateway/turns.js";
import { isLarger } from "../../json/json-scanner.js";
import type { Json } from "../../json/json-text.js";
import { startThread } from "../../platform/threads.js";
import { argumentsOf, type Call } from "../../protocol/call.js";
import { GatewayError, messageOf } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import type { Reply } from "../../protocol/reply.js";
import { isLinearSchema } from "./linear-schema.js";
import type { mistakesInSmall } from "./mistakes.js";
import type { Job } from "./thread.js";

/** Arguments up to this size are checked on the event loop, which costs less than handing them to the thread. */
const INLINE_BYTES = 16 * 1024;
const INLINE_VALUES = 64;

/** What the model should correct, or undefined if the arguments fit. */
type Mistakes = string | undefined;

/** Holds a call's arguments to its tool's `inputSchema`. */
export class ArgumentValidator implements Guard {
  readonly step = "validation";
  readonly #linear = new WeakMap<CatalogEntry, boolean>();
  readonly #turns = new Turns();
  #thread: Worker | undefined;
  #inline: typeof mistakesInSmall | undefined;

  constructor(readonly log: Log) {}

  /** Loads the validator and starts the thread now, since a call may find no file descriptor left for either. */
  async prepare(): Promise<void> {
    try {
      const started = this.#turns.take("", () => this.#ask({ given: undefined, schema: "true" as Json }));
      this.#inline = (await Promise.all([import("./mistakes.js"), started]))[0].mistakesInSmall;
    } catch (error) {
      this.log.error({ cause: messageOf(error) }, "the validator of arguments did not start");
    }
  }

  applies({ backend, tool }: ToolUse): boolean {
    return backend.settings.validateArguments && tool !== undefined;
  }

  async around(use: ToolUse, next: () => Promise<Reply>): Promise<Reply> {
    const known = use.tool;
    let mistakes = await this.#check(use);
    if (mistakes !== undefined && !use.fresh) {
      await use.relist();
      if (use.tool?.definition.toJson() !== known?.definition.toJson()) mistakes = await this.#check(use);
    }
    return mistakes === undefined ? next() : toolError(mistakes);
  }

  async close(): Promise<void> {
    await this.#turns.drained;
    await this.#thread?.terminate();
  }

  #check({ call, tool }: ToolUse): Mistakes | Promise<Mistakes> {
    if (!tool) return undefined;
    const given = argumentsOf(call);
    const schema = tool.definition.get("inputSchema") as Json;
    const linear = this.#linear.get(tool) ?? isLinearSchema(schema);
    this.#linear.set(tool, linear);
    if (this.#inline && linear && given.length <= INLINE_BYTES && !isLarger(given, INLINE_VALUES))
      return this.#inline(given, schema);
    return this.#turns.take(call.caller.principal, () => this.#checkInThread(call, { given, schema }));
  }

  async #checkInThread({ cancellation }: Call, job: Job): Promise<Mistakes> {
    if (cancellation.reason) throw cancellation.reason;
    try {
      return await this.#ask(job);
    } catch (error) {
      const remedy = "Nothing ran. Try again in a moment.";
      throw new GatewayError("overloaded", `The arguments could not be checked: ${messageOf(error)}.`, { remedy });
    }
  }

  async #ask(job: Job): Promise<Mistakes> {
    const thread = this.#thread ?? startThread(new URL("./thread.js", import.meta.url));
    // A thread that fails is not used again.
    this.#thread = undefined;
    thread.ref();
    thread.postMessage(job);
    const [mistakes] = await once(thread, "message");
    thread.unref();
    this.#thread = thread;
    return mistakes;
  }
}
