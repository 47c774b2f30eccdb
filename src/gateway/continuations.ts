import type { ReplicaRef, WorkerRef } from "../cluster/hop-format.js";
import type { HopSender } from "../cluster/hop-sender.js";
import { encode, type Json } from "../json/json-text.js";
import type { Call } from "../protocol/call.js";
import { GatewayError } from "../protocol/errors.js";
import { requireTasksCapability } from "../protocol/questions.js";
import { hasResultType, INPUT_REQUIRED, type Reply, resultOf, TASK } from "../protocol/reply.js";
import { Sealer } from "../secrets/seal.js";
import type { Secrets } from "../secrets/secret.js";
import type { Served } from "../upstream/upstream.js";
import { answerRounds } from "./answer-rounds.js";
import type { Backend } from "./backend.js";
import { argumentsDigest } from "./digests.js";

const TASK_SEAL_MS = 30 * 24 * 60 * 60 * 1000;

interface RequestState extends WorkerRef {
  /** The server's own, as it wrote it. */
  readonly state: Json | undefined;
  readonly parked: boolean;
  /** For a call that the owner approved: what lets one answer through. */
  readonly ticket?: string | undefined;
}

interface Reached extends Served {
  /** Set when the worker lives on another replica. */
  readonly replica?: ReplicaRef;
}

export interface TaskHandle extends WorkerRef {
  readonly taskId: Json;
  readonly tool: string;
}

/** Seals what a call leaves behind in a worker, and leads the next request back to that worker. */
export class Continuations {
  readonly #states: Sealer;
  readonly #tasks: Sealer;

  /** `bind` names who may open a seal, and where. */
  constructor(
    secrets: Secrets,
    readonly hop: HopSender,
    readonly bind: (call: Call) => string[],
  ) {
    this.#states = new Sealer(secrets, "request-state");
    this.#tasks = new Sealer(secrets, "task");
  }

  /** Sends a call that answers a question to the worker that asked it. */
  async retry(call: Call, backend: Backend): Promise<Reached> {
    const { state, parked, ticket: _spent, ...holder } = this.#openState(call, backend);
    const retry = {
      ...call,
      params: state ? call.params.with("requestState", state) : call.params.without("requestState"),
    };
    const reached = await this.#reach(retry, backend, holder, parked);
    if (reached) return reached;
    if (parked)
      throw new GatewayError("question_lost", "The worker that asked the question has gone, and the call with it.");
    return backend.send(retry);
  }

  /** Takes over a call that has ended in a question or a task. `issueTicket` runs if its client must retry. */
  async carryOn(call: Call, backend: Backend, first: Reached, issueTicket?: () => Promise<string>): Promise<Reply> {
    let served = first;
    const send = async (retry: Call): Promise<Reply> => {
      served = await backend.send(retry, served.worker);
      return served.reply;
    };
    if (call.ask) await answerRounds(call, call.ask, first.reply, send);
    if (hasResultType(served.reply, INPUT_REQUIRED))
      return this.#sealState(call, backend, served, await issueTicket?.());
    return hasResultType(served.reply, TASK) ? this.#sealTask(call, backend, served) : served.reply;
  }

  /** The ticket in a retry's `requestState`, if it has one. It throws if the seal does not open. */
  ticketIn(call: Call, backend: Backend): string | undefined {
    return isRetry(call) ? this.#openState(call, backend).ticket : undefined;
  }

  openTask(call: Call): TaskHandle {
    requireTasksCapability(call.capabilities);
    const handle = this.#tasks.open<TaskHandle>(call.params.string("taskId") ?? "", this.bind(call));
    if (handle) return handle;
    throw new GatewayError("task_lost", "The task id is not one that this endpoint gave you.", {
      remedy: "Use the id as it came.",
    });
  }

  /** No other worker is tried: one that counts its tasks may have given the same id to somebody else. */
  async followTask(call: Call, backend: Backend, handle: TaskHandle): Promise<Reply> {
    const own = { ...call, params: call.params.with("taskId", handle.taskId) };
    const reply = (await this.#reach(own, backend, handle, true))?.reply;
    if (!reply) throw new GatewayError("task_lost", "The worker that held the task has gone.");
    const named = reply.kind === "result" && reply.body.has("taskId");
    return named ? resultOf(reply.body.with("taskId", call.params.get("taskId") as Json)) : reply;
  }

  #openState(call: Call, backend: Backend): RequestState {
    const opened = this.#states.open<RequestState>(
      call.params.string("requestState") ?? "",
      this.#bindToCall(call, backend),
    );
    if (opened) return opened;
    throw new GatewayError("state_invalid", "The requestState has expired, or was not issued to you for this call.");
  }

  /** Gives undefined if the holder has gone, and then nothing has run. */
  async #reach(call: Call, backend: Backend, holder: WorkerRef, irreplaceable: boolean): Promise<Reached | undefined> {
    const { replica, worker } = holder;
    if (backend.upstream.holds(worker)) return backend.send(call, worker);
    if (replica === this.hop.here.replica) return undefined;
    const exchangedToken = await backend.upstream.exchangeToken(call.caller);
    const reply = await this.hop.call(holder, { ...call, exchangedToken }, irreplaceable);
    return reply && { reply, worker, replica: holder };
  }

  #holderOf(backend: Backend, { worker, replica = this.hop.here }: Reached): WorkerRef {
    return { replica: replica.replica, address: replica.address, server: backend.name, worker };
  }

  #sealState(call: Call, backend: Backend, reached: Reached, ticket: string | undefined): Reply {
    const { reply } = reached;
    const state: RequestState = {
      ...this.#holderOf(backend, reached),
      state: reply.body.get("requestState"),
      parked: reply.parked ?? false,
      ticket,
    };
    const sealed = this.#states.seal(state, this.#bindToCall(call, backend), backend.limits().questionTimeoutMs);
    return resultOf(reply.body.with("requestState", encode(sealed)));
  }

  #sealTask(call: Call, backend: Backend, reached: Reached): Reply {
    const { reply } = reached;
    requireTasksCapability(call.capabilities);
    const taskId = reply.body.get("taskId");
    if (!taskId) throw new GatewayError("reply_invalid", "The server made a task without an id.");
    const handle: TaskHandle = {
      ...this.#holderOf(backend, reached),
      taskId,
      tool: call.params.string("name") ?? "",
    };
    return resultOf(reply.body.with("taskId", encode(this.#tasks.seal(handle, this.bind(call), TASK_SEAL_MS))));
  }

  #bindToCall(call: Call, backend: Backend): string[] {
    const { method, params } = call;
    const name = params.string(method === "resources/read" ? "uri" : "name") ?? "";
    return [...this.bind(call), backend.name, method, name, argumentsDigest(call)];
  }
}

export function isRetry({ params }: Call): boolean {
  return (params.get("requestState") ?? "null") !== "null";
}

/** Whether more must follow a reply: the answer to its question, or the polls of its task. */
export function continues(reply: Reply): boolean {
  return hasResultType(reply, INPUT_REQUIRED) || hasResultType(reply, TASK);
}
