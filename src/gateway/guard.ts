import type { ServerSettings } from "../config/settings.js";
import type { JsonObject } from "../json/json-object.js";
import type { Reply } from "../protocol/reply.js";
import type { Backend } from "./backend.js";
import type { Item } from "./pages.js";
import type { ToolUse } from "./tool-use.js";

/** The order in which a tool call meets its guards. `markers` and `definition` are the core's own. */
const STEPS = ["markers", "pins", "definition", "validation", "approval"] as const;
type Step = (typeof STEPS)[number];

export interface Screen {
  /** Changes a page of a server's tools, before any caller or index sees it. */
  screen(backend: Backend, page: JsonObject, wholeList: () => Promise<readonly Item[]>): Promise<JsonObject>;
}

/** Stands between the policy and the server, for tool calls. */
export interface Guard extends Partial<Screen> {
  readonly step: Step;
  /** A call to which the guard does not apply passes it by. */
  applies(use: ToolUse): boolean;
  /** Throws a refusal, answers in the server's place, or calls `next`. */
  around(use: ToolUse, next: () => Promise<Reply>): Promise<Reply>;
  /** Whether it vouches for the definitions in a server's list, so that a call must be judged by its own process's. */
  vouchesFor?(server: ServerSettings): boolean;
  /** The replica is stopping, so the calls that wait in this guard must be answered now. */
  endWaits?(): void;
}

/** The guards of a gateway, in their order. */
export class Guards {
  #all: readonly Guard[] = [];
  /** It sees each page after the guards have. */
  lastScreen: Screen | undefined;

  add(guard: Guard): void {
    this.#all = [...this.#all, guard].sort((a, b) => STEPS.indexOf(a.step) - STEPS.indexOf(b.step));
  }

  has(step: Step): boolean {
    return this.#all.some((guard) => guard.step === step);
  }

  /** Takes a call through the guards that apply to it, and then to `last`. */
  run(use: ToolUse, last: () => Promise<Reply>, from = 0): Promise<Reply> {
    for (let index = from; index < this.#all.length; index++) {
      const guard = this.#all[index] as Guard;
      if (guard.applies(use)) return guard.around(use, () => this.run(use, last, index + 1));
    }
    return last();
  }

  async screen(backend: Backend, page: JsonObject, wholeList: () => Promise<readonly Item[]>): Promise<JsonObject> {
    let screened = page;
    for (const each of [...this.#all, this.lastScreen])
      screened = (await each?.screen?.(backend, screened, wholeList)) ?? screened;
    return screened;
  }

  vouchesFor(server: ServerSettings): boolean {
    return this.#all.some((guard) => guard.vouchesFor?.(server));
  }

  endWaits(): void {
    for (const guard of this.#all) guard.endWaits?.();
  }
}
