import type { Json } from "../json/json-text.js";
import type { Call, JudgedCall } from "../protocol/call.js";
import { TOOLS } from "../protocol/methods.js";
import type { Backend } from "./backend.js";
import type { CatalogEntry, IndexPart } from "./catalog.js";
import { ALLOWED, type Decision } from "./policy/policy.js";
import { type Route, withOwnNames } from "./route.js";
import type { Target } from "./view.js";

/** A server need not announce that it has changed a tool, so an older list may be wrong. */
const FRESH_MS = 1000;

/** What a guard that makes a call wait needs of the gateway. */
interface Judge {
  ticketIn(use: ToolUse): string | undefined;
  recheck(use: ToolUse): Promise<boolean>;
}

/** One call of a server's tool, on its way through the policy and the guards. */
export class ToolUse {
  /** The call as the server will get it. `route.call` is as the client sent it. */
  readonly call: Call;
  readonly backend: Backend;
  /** The server's own name for the tool. */
  readonly name: string;
  /** The tool as the server listed it. Undefined if it did not, or if `relist` has yet to find out. */
  tool: CatalogEntry | undefined;
  decision: Decision = ALLOWED;
  /** A guard may set this. If the call ends in a question, what it gives is sealed into the `requestState`. */
  issueTicket: (() => Promise<string>) | undefined;
  readonly #index: IndexPart;
  #relisted = false;

  constructor(
    readonly route: Route,
    readonly target: Target,
    readonly judge: Judge,
  ) {
    this.call = withOwnNames(route, target);
    this.backend = target.backend;
    this.name = target.name;
    this.#index = this.backend.lists.catalog(route.call.caller).part(TOOLS);
    // A task's server may be on its way out, and then lists nothing.
    this.tool = (route.task ? this.#index.lastKnown : this.#index.current)?.get(this.name);
  }

  /** Whether the server has listed the tool within the last second, or has been asked for this very call. */
  get fresh(): boolean {
    return this.#relisted || (this.tool !== undefined && this.#index.ageMs <= FRESH_MS);
  }

  get judged(): JudgedCall {
    const { backend, name, tool, call, route } = this;
    const annotations = tool && (tool.definition.get("annotations") ?? ("null" as Json));
    return {
      server: backend.name,
      name,
      annotations,
      given: route.task ? undefined : { arguments: call.params.get("arguments") },
    };
  }

  /** Brings `tool` up to date, unless it is fresh. */
  async relist(): Promise<void> {
    if (this.fresh) return;
    this.tool = (await this.backend.lists.refresh(this.route.call, TOOLS)).get(this.name);
    this.#relisted = true;
  }

  /** What `issueTicket` gave, if this call answers a question. It throws if the `requestState` does not open. */
  ticket(): string | undefined {
    return this.judge.ticketIn(this);
  }

  /**
   * Runs the policy and the guards before approval again, since a reload or a revocation may have come while the call
   * waited. It throws a refusal. False means that only a repeat of the call can be judged.
   */
  recheck(): Promise<boolean> {
    return this.judge.recheck(this);
  }
}
