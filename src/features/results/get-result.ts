import { answerRounds } from "../../gateway/answer-rounds.js";
import { findFreeName, freeName, type OwnTools, ownArguments } from "../../gateway/own-tools.js";
import { ownResult, toolError } from "../../gateway/results.js";
import type { View } from "../../gateway/view.js";
import type { Host } from "../../host/host.js";
import type { JsonObject } from "../../json/json-object.js";
import { encode, type Json } from "../../json/json-text.js";
import type { Call } from "../../protocol/call.js";
import { GatewayError } from "../../protocol/errors.js";
import { Meta } from "../../protocol/meta-keys.js";
import { capabilityLacking, inputRequired, requireTasksCapability } from "../../protocol/questions.js";
import { hasResultType, type Reply, resultOf, TASK } from "../../protocol/reply.js";
import type { KeptResult } from "./kept-result.js";
import { cancelled, excerptReply, failure, stillRunning, taskReply } from "./replies.js";
import { HANDLE_PREFIX, type Place, type ResultStore } from "./result-store.js";
import { linesMatching, pieceOf, textOf } from "./result-text.js";
import { givesHandles } from "./settings.js";

export const GET_RESULT = "get_result";
const NAMES = /^(gatehouse_)*get_result$/;
const MATCH_CHARACTERS = 200;
/** For a result of a server that has no `maxResult`. */
const DEFAULT_LIMIT = 64 * 1024;
/** Of `maxResult`, this much is left for the item that gives the next offset. */
const NEXT_BYTES = 64;

const DEFINITION = {
  description:
    "Collects the result of a call that gave a handle because it was slow or its result was large. " +
    'With "handle" alone, it waits for the result. For a large one, "match" gives the lines that hold a string, ' +
    'and "offset" and "limit" give a piece.',
  inputSchema: {
    type: "object",
    properties: {
      handle: { type: "string", description: "The handle, exactly as it was given." },
      match: { type: "string", description: "A plain string, in any letter case. It is no regular expression." },
      offset: { type: "integer", minimum: 0, description: "Where to start, in bytes." },
      limit: { type: "integer", minimum: 1, description: "The most bytes to give." },
      cancel: { type: "boolean", description: "Stops the call, if it still runs." },
    },
    required: ["handle"],
  },
  annotations: { readOnlyHint: true },
};

interface Query {
  readonly match: string | undefined;
  readonly offset: number | undefined;
  readonly limit: number | undefined;
  readonly cancel: boolean;
}

/** Takes a handle, or a task's id, to the replica that holds its call, and answers there. */
export class GetResult implements OwnTools {
  /** It only waits, and must work for a caller whose calls are at their limit. */
  readonly quota = "streams";
  /** A view lasts until the next reload. */
  readonly #listed = new WeakMap<View, boolean>();

  constructor(
    readonly host: Host,
    readonly store: ResultStore,
  ) {}

  /** Whether a call on this endpoint can get a handle. */
  isListed(view: View): boolean {
    let listed = this.#listed.get(view);
    if (listed === undefined) {
      listed =
        givesHandles(this.host.settings()) ||
        [...view.backends.values()].some(({ settings }) => givesHandles(settings));
      this.#listed.set(view, listed);
    }
    return listed;
  }

  async list(call: Call, view: View): Promise<Json[]> {
    return this.isListed(view) ? [encode({ name: await findFreeName(GET_RESULT, call, view), ...DEFINITION })] : [];
  }

  /** A handle that opens is ours under either name, and also after a reload has taken the tool off the list. */
  claim(name: string, call: Call, view: View): boolean {
    if (!NAMES.test(name)) return false;
    if (this.isListed(view) && !call.indirect && name === freeName(GET_RESULT, call.caller, view)) return true;
    return this.store.open(ownArguments(call).string("handle"), call) !== undefined;
  }

  claimTask(taskId: string): boolean {
    return taskId.startsWith(HANDLE_PREFIX);
  }

  collects(call: Call): boolean {
    return this.store.open(ownArguments(call).string("handle"), call)?.replica === this.host.hop.here.replica;
  }

  async run(call: Call, view: View): Promise<Reply> {
    if (call.method !== "tools/call") return this.#task(call);
    const place = this.store.open(ownArguments(call).string("handle"), call);
    if (!place) {
      if ((await findFreeName(GET_RESULT, call, view)) !== call.params.string("name"))
        return this.host.gateway.dispatch({ ...call, indirect: true });
      return toolError('"handle" is not one that this endpoint gave you. Copy it exactly as it came.');
    }
    const send = async (round: Call): Promise<Reply> => (await this.#reach(place, round)) ?? expired();
    return call.ask ? answerRounds(call, call.ask, await send(call), send) : send(call);
  }

  /** Answers for a call that this replica holds. The request's handle has been opened, here or on another replica. */
  async collect(kept: KeptResult, call: Call): Promise<Reply> {
    if (call.method !== "tools/call") return this.#followTask(kept, call);
    const query = readQuery(ownArguments(call));
    if (typeof query === "string") return toolError(query);
    if (query.cancel && kept.running) {
      kept.running.cancellation.cancel(cancellation());
      return cancelled();
    }
    this.#requireAllowed(kept, call);
    if (kept.running) {
      kept.running.takeAnswers(call);
      await kept.running.wait(call, call.record.startedAt + (kept.terms.detachAfter ?? 0) - performance.now());
      this.#requireAllowed(kept, call);
    }
    const { outcome, running } = kept;
    if (outcome) return outcome instanceof GatewayError ? failure(outcome) : show(kept, outcome, query);
    const questions = running?.questions ?? [];
    if (questions.length === 0) return stillRunning(kept, call.params.string("name") as string);
    for (const [, question] of questions) {
      const lacking = capabilityLacking(call.capabilities, question);
      if (lacking) throw lacking;
    }
    return resultOf(inputRequired(questions, kept.id));
  }

  async #task(call: Call): Promise<Reply> {
    requireTasksCapability(call.capabilities);
    const place = this.store.open(call.params.string("taskId"), call);
    const reply = place && (await this.#reach(place, call));
    if (reply) return reply;
    throw new GatewayError(
      "task_lost",
      place ? "The task has expired." : "The task id is not one that this endpoint gave you.",
    );
  }

  async #followTask(kept: KeptResult, call: Call): Promise<Reply> {
    const { outcome, running, endpoint } = kept;
    // A server that was slow to make a task of its own has made one since.
    if (outcome && !(outcome instanceof GatewayError) && hasResultType(outcome, TASK)) {
      const params = call.params.with("taskId", outcome.body.get("taskId") as Json);
      const reply = await this.host.gateway.dispatch({ ...call, endpoint, params });
      return reply.body.has("taskId") ? resultOf(reply.body.with("taskId", encode(kept.handle))) : reply;
    }
    if (call.method === "tasks/cancel") {
      running?.cancellation.cancel(cancellation());
      return ownResult();
    }
    this.#requireAllowed(kept, call);
    if (call.method === "tasks/get") return taskReply(kept, this.host.settings().limits.resultTtlMs, "complete");
    running?.takeAnswers(call);
    return ownResult();
  }

  /** Gives undefined if the result, or its replica, has gone. */
  async #reach({ id, replica, address }: Place, call: Call): Promise<Reply | undefined> {
    const { hop } = this.host;
    if (replica !== hop.here.replica) return hop.call({ replica, address, server: "", worker: id }, call, true);
    const kept = this.store.get(id);
    return kept && this.collect(kept, call);
  }

  #requireAllowed(kept: KeptResult, { caller }: Call): void {
    kept.requireAllowed(this.host.gateway.routes.policy, caller);
  }
}

function cancellation(): GatewayError {
  return new GatewayError("cancelled", "The client cancelled the call.");
}

function expired(): Reply {
  const text =
    "The handle has expired: its result was kept for as long as the gateway could, or the gateway has restarted. " +
    "The call has run, in whole or in part, so check its effect before you send it again.";
  return toolError(text, { [Meta.REASON]: "handle_expired" });
}

/** Gives what the model should correct, if the arguments are wrong. Models write null, or "", for what they leave out. */
function readQuery(given: JsonObject): Query | string {
  const read = (key: string): unknown => {
    const value = given.get(key) ?? "null";
    // Anything longer is wrong, and is not worth parsing.
    return value === "null" || value === '""'
      ? undefined
      : value.length > 8 * MATCH_CHARACTERS
        ? {}
        : given.parsed(key);
  };
  const [match, offset, limit, cancel = false] = ["match", "offset", "limit", "cancel"].map(read);
  const isCount = (value: unknown, least: number): value is number | undefined =>
    value === undefined || (Number.isInteger(value) && (value as number) >= least);
  if (!isCount(offset, 0) || !isCount(limit, 1)) return '"offset" is a whole number from 0, and "limit" one from 1.';
  if (typeof cancel !== "boolean") return '"cancel" is true or false.';
  if (match !== undefined && (typeof match !== "string" || match.length > MATCH_CHARACTERS || match.includes("\n")))
    return `"match" is one line of at most ${MATCH_CHARACTERS} characters.`;
  return { match, offset, limit, cancel };
}

async function show(kept: KeptResult, reply: Reply, { match, offset, limit }: Query): Promise<Reply> {
  if (reply.kind === "error" || (match ?? offset ?? limit) === undefined) return reply;
  const text = kept.text ?? textOf(reply.body);
  const { maxResult } = kept.terms;
  const room =
    maxResult === undefined ? (limit ?? DEFAULT_LIMIT) : Math.min(limit ?? maxResult, maxResult - NEXT_BYTES);
  const start = offset ?? 0;
  if (start > text.length) return toolError(`"offset" is past the end of the result, which has ${text.length} bytes.`);
  if (match === undefined) return excerptReply(pieceOf(text, start, room));
  const lines = await linesMatching(text, match, start, room);
  return excerptReply({ ...lines, text: lines.text || "No line holds that string." });
}
