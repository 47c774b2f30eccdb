import { randomUUID } from "node:crypto";
import { JsonObject } from "../../json/json-object.js";
import type { Call } from "../../protocol/call.js";
import { Cancellation } from "../../protocol/cancellation.js";
import { GatewayError } from "../../protocol/errors.js";
import { Meta } from "../../protocol/meta-keys.js";
import { LOG_MESSAGE, PROGRESS } from "../../protocol/methods.js";
import { inputRequired, type Question } from "../../protocol/questions.js";
import { type Reply, resultOf } from "../../protocol/reply.js";
import type { DialectHost } from "./dialect.js";

/** Questions that a server puts together arrive a moment apart, and should make one round. */
const GATHER_MS = 50;

interface Waiting {
  resolve(reply: Reply): void;
  reject(error: unknown): void;
}

interface OpenQuestion extends Waiting {
  readonly question: Question;
  shown: boolean;
}

interface Request extends Waiting {
  readonly call: Call;
  readonly stopListening: () => void;
}

/** One process's parked calls, by their `requestState`. */
type ByState = Map<string, ParkedCall>;

const betweenRounds = new WeakSet<Call>();

/** Whether a running call waits for its client's retry, which may never come. */
export function isParked(call: Call): boolean {
  return betweenRounds.has(call);
}

/** One call in a legacy server, which a modern client sees as rounds of `input_required` and retries. */
export class ParkedCall {
  readonly #cancellation = new Cancellation();
  readonly #questions = new Map<string, OpenQuestion>();
  #questionCount = 0;
  /** The client's request that is open now. Between rounds there is none. */
  #request: Request | undefined;
  #inner: { -readonly [Key in keyof Call]: Call[Key] } | undefined;
  #outcome: ((request: Waiting) => void) | undefined;
  #state = "";
  #timer: NodeJS.Timeout | undefined;
  #resultBytes = 0;
  #release: (() => void) | undefined;

  constructor(
    readonly host: DialectHost,
    readonly byState: ByState,
  ) {}

  /** Each state opens once, so a repeated retry can neither answer twice nor run anything. */
  static resume(byState: ByState, state: string, call: Call): Promise<Reply> {
    const parked = byState.get(state);
    if (!parked)
      throw new GatewayError(
        "question_lost",
        "The call that asked has been answered already, has expired, or ended with its worker.",
      );
    return parked.#resume(call);
  }

  start(call: Call, run: (inner: Call) => Promise<Reply>): Promise<Reply> {
    if (this.byState.size > 0) this.#requireRoom(call);
    call.budget?.requireRoom();
    this.#inner = {
      ...call,
      cancellation: this.#cancellation,
      notify: (method, params) => this.#notify(method, params),
      ask: (question, withdrawal) => this.#ask(question, withdrawal),
    };
    const reply = this.#attach(call);
    run(this.#inner).then(
      (result) => {
        if (!this.#request) this.#resultBytes = result.body.toJson().length;
        this.#finish((request) => request.resolve(result));
      },
      (error) => this.#finish((request) => request.reject(error)),
    );
    return reply;
  }

  discard(reason: GatewayError = new GatewayError("question_lost", "The worker that asked has gone.")): void {
    this.#cancellation.cancel(reason);
    for (const open of this.#questions.values()) open.reject(reason);
    this.#questions.clear();
    clearTimeout(this.#timer);
    this.#release?.();
    this.#release = undefined;
    if (this.byState.delete(this.#state)) this.host.released();
  }

  /** A parked call has no open request, so no other quota sees it. All in one process are the same principal's. */
  #requireRoom({ caller }: Call): void {
    const { size } = this.byState;
    const [first] = this.byState.values();
    if (!first || first.#inner?.caller.principal !== caller.principal) return;
    if (size < this.host.limits().callsPerPrincipal) return;
    throw new GatewayError(
      "quota_exceeded",
      `You have ${size} calls that wait for your answer, which is the limit (limits.callsPerPrincipal).`,
    );
  }

  #resume(call: Call): Promise<Reply> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.byState.delete(this.#state);
    betweenRounds.delete(this.#inner as Call);
    const reply = this.#attach(call);
    for (const { key, value } of call.params.object("inputResponses")?.members ?? []) {
      const open = this.#questions.get(key);
      const answer = JsonObject.from(value);
      if (!open?.shown || !answer) continue;
      this.#questions.delete(key);
      open.resolve(resultOf(answer));
    }
    if (this.#outcome) this.#finish(this.#outcome);
    else if (this.#questions.size > 0) this.#park();
    return reply;
  }

  #attach(call: Call): Promise<Reply> {
    if (this.#inner) {
      this.#inner.logLevel = call.logLevel;
      this.#inner.isDetached = call.isDetached;
      // A slice of a retry would keep its whole body in memory.
      if (call.capabilities !== this.#inner.capabilities)
        this.#inner.capabilities = JsonObject.from(structuredClone(call.capabilities.toJson())) ?? JsonObject.EMPTY;
    }
    return new Promise((resolve, reject) => {
      this.#request = {
        call,
        resolve,
        reject,
        stopListening: call.cancellation.onCancel((reason) => this.discard(reason)),
      };
    });
  }

  #detach(): Request | undefined {
    const request = this.#request;
    this.#request = undefined;
    request?.stopListening();
    if (this.#inner) this.#inner.logLevel = undefined;
    return request;
  }

  #notify(method: string, params: JsonObject): void {
    const call = this.#request?.call;
    if (method === LOG_MESSAGE) call?.notify(method, params);
    if (method === PROGRESS && call?.progressToken !== undefined)
      call.notify(method, params.with(Meta.PROGRESS_TOKEN, call.progressToken));
  }

  #ask(question: Question, withdrawal: Cancellation): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const key = `q${++this.#questionCount}`;
      this.#questions.set(key, { question, resolve, reject, shown: false });
      this.#recount();
      withdrawal.onCancel((reason) => {
        this.#questions.delete(key);
        reject(reason);
      });
      if (this.#request) this.#timer ??= setTimeout(() => this.#park(), GATHER_MS);
    });
  }

  /** Keeps the call's request, its questions and a waiting result charged to the caller, once it has been parked. */
  #recount(): void {
    if (!this.#release && this.#request) return;
    let bytes = this.#resultBytes;
    for (const { question } of this.#questions.values()) bytes += question.params.toJson().length;
    this.#release?.();
    this.#release = this.#cancellation.reason ? undefined : this.#inner?.budget?.retain(bytes);
  }

  #park(): void {
    this.#timer = undefined;
    if (this.#questions.size === 0) return;
    // A modern server's state must never pass for one of these, should the server change its dialect between rounds.
    this.#state = randomUUID();
    this.byState.set(this.#state, this);
    betweenRounds.add(this.#inner as Call);
    const waitMs = this.host.limits().questionTimeoutMs;
    const expire = (): void =>
      this.discard(new GatewayError("question_expired", `No answer came in ${waitMs / 1000} s.`));
    this.#timer = setTimeout(expire, waitMs);
    for (const open of this.#questions.values()) open.shown = true;
    const questions = [...this.#questions].map(([key, { question }]): [string, Question] => [key, question]);
    this.#detach()?.resolve({ kind: "result", body: inputRequired(questions, this.#state), parked: true });
    this.#recount();
  }

  /** Between rounds the outcome waits for the retry, and so do questions that the client has seen. */
  #finish(outcome: (request: Waiting) => void): void {
    const request = this.#detach();
    for (const [key, open] of this.#questions) {
      if (open.shown && !request) continue;
      this.#questions.delete(key);
      open.reject(new GatewayError("cancelled", "The call ended before its question was answered."));
    }
    if (!request) {
      this.#outcome = outcome;
      this.#recount();
      return;
    }
    clearTimeout(this.#timer);
    this.#release?.();
    this.#release = undefined;
    outcome(request);
  }
}
