import type { Job } from "../features/validation/thread.js";
import type { Json } from "../json/json-text.js";
import { GatewayError, quote } from "../protocol/errors.js";
import { TOOLS } from "../protocol/methods.js";
import { requireParamAgreement } from "../protocol/mirrored-params.js";
import type { Reply } from "../protocol/reply.js";
import type { CatalogEntry } from "./catalog.js";
import { JobThread } from "./job-thread.js";
import { isVisibleToModel } from "./palette/apps.js";
import { withOwnUris } from "./palette/uris.js";
import { toolError } from "./results.js";
import type { Route } from "./route.js";
import { type Target, unknownName } from "./view.js";

/** A mismatch against an index this old may mean that the schema changed unannounced. */
const DOUBT_AFTER_MS = 1000;

/** Holds each call to its tool's definition. */
export class ToolChecks {
  /** It gives what the model should correct, or undefined if the arguments fit. */
  readonly #validator = new JobThread<Job, string | undefined>(
    new URL("../features/validation/thread.js", import.meta.url),
  );

  /** It throws a refusal, gives a tool error for the model, or gives nothing. */
  async run(route: Route, target: Target, listedOnly: boolean): Promise<Reply | undefined> {
    const { backend, name } = target;
    const part = backend.lists.catalog(route.call.caller).part(TOOLS);
    const { pinTools } = backend.settings;
    // A server need not announce that it has changed a tool, so a pinned one is asked before each call.
    // One that is at work is not, since it might answer only when that work is over.
    if (pinTools && (!backend.upstream.busy || backend.pins.withholds(backend, name))) part.version++;
    const known = part.current?.get(name);
    let mistake: Reply | undefined;
    if (known) {
      try {
        const validation = this.#check(route, target, known);
        mistake = validation && (await validation);
        if (!mistake || part.ageMs <= DOUBT_AFTER_MS) return mistake;
      } catch (error) {
        if (!(error instanceof GatewayError) || part.ageMs <= DOUBT_AFTER_MS) throw error;
      }
    }
    const tool = (await backend.lists.refresh(route.call, TOOLS)).get(name);
    if (!tool && pinTools && backend.pins.withholds(backend, name)) {
      const problem = `The tool ${quote(name)} of the server ${quote(backend.name)} is new or has changed.`;
      throw new GatewayError("tool_not_accepted", problem);
    }
    if (!tool && (listedOnly || pinTools)) throw unknownName("tools", route.name);
    if (mistake && tool?.definition.toJson() === known?.definition.toJson()) return mistake;
    return tool && this.#check(route, target, tool);
  }

  close(): Promise<void> {
    return this.#validator.close();
  }

  /** Every check that needs the tool's definition. Only the validator has to be waited for. */
  #check(route: Route, target: Target, tool: CatalogEntry): Promise<Reply | undefined> | undefined {
    const { call, name, viaSearch } = route;
    if (viaSearch && !isVisibleToModel(tool.definition)) throw unknownName("tools", name);
    if (call.mirrors) requireParamAgreement(call.mirrors, tool.mirrored, call.params.get("arguments"));
    return target.backend.settings.validateArguments ? this.#validate(route, target, tool) : undefined;
  }

  async #validate({ call }: Route, { prefix }: Target, tool: CatalogEntry): Promise<Reply | undefined> {
    const mistakes = await this.#validator.run(call, {
      // Headers mirror what the client sent, but the schema is about what the server will get.
      given: withOwnUris(call.params, prefix).get("arguments"),
      schema: tool.definition.get("inputSchema") as Json,
    });
    return mistakes === undefined ? undefined : toolError(mistakes);
  }
}
