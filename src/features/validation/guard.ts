import type { CatalogEntry } from "../../gateway/catalog.js";
import type { Guard } from "../../gateway/guard.js";
import { toolError } from "../../gateway/results.js";
import type { ToolUse } from "../../gateway/tool-use.js";
import { isLarger } from "../../json/json-scanner.js";
import type { Json } from "../../json/json-text.js";
import { argumentsOf } from "../../protocol/call.js";
import { messageOf } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import type { Reply } from "../../protocol/reply.js";
import { isLinearSchema } from "./linear-schema.js";
import type { mistakesIn } from "./mistakes.js";
import { SlowChecks } from "./slow-checks.js";

/** Arguments up to this size are checked on the event loop, which costs less than handing them to the thread. */
const INLINE_BYTES = 16 * 1024;
const INLINE_VALUES = 64;

/** What the model should correct, or undefined if the arguments fit. */
type Mistakes = string | undefined;

/** Holds a call's arguments to its tool's `inputSchema`. */
export class ArgumentValidator implements Guard {
  readonly step = "validation";
  readonly #linear = new WeakMap<CatalogEntry, boolean>();
  readonly #slow = new SlowChecks();
  #inline: typeof mistakesIn | undefined;

  constructor(readonly log: Log) {}

  /** Loads the validator and starts the thread now, since a call may find no file descriptor left for either. */
  async prepare(): Promise<void> {
    try {
      this.#inline = (await Promise.all([import("./mistakes.js"), this.#slow.start()]))[0].mistakesIn;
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

  close(): Promise<void> {
    return this.#slow.close();
  }

  #check({ call, tool }: ToolUse): Mistakes | Promise<Mistakes> {
    if (!tool) return undefined;
    const given = argumentsOf(call);
    const schema = tool.definition.get("inputSchema") as Json;
    const linear = this.#linear.get(tool) ?? isLinearSchema(schema);
    this.#linear.set(tool, linear);
    if (this.#inline && linear && given.length <= INLINE_BYTES && !isLarger(given, INLINE_VALUES))
      return this.#inline(given, schema);
    return this.#slow.run(call, { given, schema });
  }
}
