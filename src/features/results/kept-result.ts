import type { Policy } from "../../gateway/policy/policy.js";
import { JsonObject } from "../../json/json-object.js";
import type { Json } from "../../json/json-text.js";
import type { Call, JudgedCall } from "../../protocol/call.js";
import type { Caller } from "../../protocol/caller.js";
import { GatewayError } from "../../protocol/errors.js";
import type { Reply } from "../../protocol/reply.js";
import type { LongCall } from "./long-call.js";

/** What an entry takes beside its texts. */
const OVERHEAD_BYTES = 2048;
/** A script may send gigabytes in all. The arguments of its later calls are remembered only up to this. */
const ARGUMENT_BYTES = 4 * 1024 * 1024;
/** Stands for arguments that are not remembered. No allow rule on arguments matches it, and every deny rule does. */
const UNREADABLE = "[]" as Json;

/** The settings that hold for one call. */
export interface Terms {
  readonly detachAfter?: number | undefined;
  readonly maxResult?: number | undefined;
}

/** What a handle stands for: a call that runs, or how it has ended. */
export class KeptResult {
  readonly caller: Caller;
  readonly endpoint: string | undefined;
  readonly createdAt = Date.now();
  /** Both are set once it is kept. */
  id = "";
  handle = "";
  running: LongCall | undefined;
  endedAt: number | undefined;
  /** What the caller gets. Of a result that was too large, that is its beginning. */
  outcome: Reply | GatewayError | undefined;
  /** The whole text of such a result. */
  text: Buffer | undefined;
  #uses: JudgedCall[] = [];
  #argumentBytes = 0;

  constructor(
    { caller, endpoint }: Call,
    readonly terms: Terms,
  ) {
    this.caller = caller;
    this.endpoint = endpoint;
  }

  get bytes(): number {
    const reply = this.outcome instanceof GatewayError ? undefined : this.outcome;
    return OVERHEAD_BYTES + this.#argumentBytes + (this.text?.length ?? 0) + (reply?.body.toJson().length ?? 0);
  }

  readonly noteUse = (use: JudgedCall): void => {
    const bytes = use.given?.arguments?.length ?? 0;
    const fits = this.#uses.length === 0 || this.#argumentBytes + bytes <= ARGUMENT_BYTES;
    if (fits) this.#argumentBytes += bytes;
    this.#uses.push(fits ? use : { ...use, given: { arguments: UNREADABLE } });
  };

  /** It keeps copies, since a slice would hold its whole message in memory. */
  end(outcome: Reply | GatewayError): void {
    this.#uses = structuredClone(this.#uses);
    this.outcome =
      outcome instanceof GatewayError
        ? outcome
        : { kind: outcome.kind, body: JsonObject.from(structuredClone(outcome.body.toJson())) as JsonObject };
    this.endedAt = Date.now();
    this.running?.wake();
    this.running = undefined;
  }

  /** Throws unless this policy would let `caller` make each call that has gone into the result. */
  requireAllowed(policy: Policy, caller: Caller): void {
    for (const { server, name, annotations, given } of this.#uses) {
      policy.require(caller, server, "tools", name);
      if (policy.inspects(caller, server))
        policy.decide(caller, server, name, annotations && JsonObject.EMPTY.with("annotations", annotations), given);
    }
  }
}
