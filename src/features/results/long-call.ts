import { answerRounds } from "../../gateway/answer-rounds.js";
import { JsonObject } from "../../json/json-object.js";
import { encode } from "../../json/json-text.js";
import type { Ask, Call } from "../../protocol/call.js";
import { Cancellation } from "../../protocol/cancellation.js";
import { excerpt, GatewayError } from "../../protocol/errors.js";
import { Meta } from "../../protocol/meta-keys.js";
import { PROGRESS } from "../../protocol/methods.js";
import type { Question } from "../../protocol/questions.js";
import { type Reply, resultOf } from "../../protocol/reply.js";
import { LATE, untilCancelled, withTimeout } from "../../protocol/with-timeout.js";

const PROGRESS_CHARACTERS = 100;
/** A call that waits for approval at its deadline is answered, or let through, within moments. */
const APPROVAL_POLL_MS = 20;
/** Asks for progress where the client has not, so that there is some to show later. */
const OWN_TOKEN = encode(0);

interface OpenQuestion {
  readonly question: Question;
  answer(reply: Reply): void;
}

/** A call that may outlive its request. Until it is detached, its client notices nothing of that. */
export class LongCall {
  readonly cancellation = new Cancellation();
  readonly done: Promise<Reply>;
  /** The server's latest progress, in words. */
  progress: string | undefined;
  readonly #questions = new Map<string, OpenQuestion>();
  #questionCount = 0;
  #detached = false;
  /** The requests that wait for it, each with the function that ends its wait. */
  readonly #waiting = new Map<Call, () => void>();

  constructor(
    readonly request: Call,
    readonly deadline: number,
    readonly questionTimeoutMs: number,
    dispatch: (call: Call) => Promise<Reply>,
  ) {
    // This stays on, since a request that is cancelled before its reply has been written has delivered no handle.
    request.cancellation.onCancel((reason) => this.cancellation.cancel(reason));
    const { ask } = request;
    const call: Call = {
      ...request,
      cancellation: this.cancellation,
      answerBy: deadline,
      isDetached: () => this.#detached,
      progressToken: request.progressToken ?? OWN_TOKEN,
      notify: (method, params) => this.#notify(method, params),
      ask: ask && ((question, withdrawal) => this.#askOnStream(ask, question, withdrawal)),
    };
    this.done = dispatch(call).then((reply) =>
      this.#detached ? answerRounds(call, this.#hold, reply, dispatch) : reply,
    );
  }

  /** By keys that are never used twice. */
  get questions(): [key: string, question: Question][] {
    return [...this.#questions].map(([key, { question }]) => [key, question]);
  }

  /** Gives the reply if it comes by the deadline. Otherwise the call is detached. */
  async replyInTime(): Promise<Reply | undefined> {
    let reply = await withTimeout(this.done, Math.ceil(this.deadline - performance.now()));
    while (reply === LATE && this.request.record.awaitsApproval) reply = await withTimeout(this.done, APPROVAL_POLL_MS);
    if (reply !== LATE) return reply;
    if (this.cancellation.reason) throw this.cancellation.reason;
    this.#detached = true;
    return undefined;
  }

  /** Settles when `wake` is called, a question is open, or `ms` have passed. The collector hears the progress. */
  async wait(collector: Call, ms: number): Promise<void> {
    if (this.#questions.size > 0) return;
    const woken = new Promise<void>((resolve) => this.#waiting.set(collector, resolve));
    try {
      await withTimeout(untilCancelled(woken, collector.cancellation), Math.ceil(ms));
    } finally {
      this.#waiting.delete(collector);
    }
  }

  wake(): void {
    for (const resolve of this.#waiting.values()) resolve();
  }

  /** Takes the `inputResponses` of a request. Those to no open question are ignored. */
  takeAnswers({ params }: Call): void {
    for (const { key, value } of params.object("inputResponses")?.members ?? []) {
      const open = this.#questions.get(key);
      const answer = open && JsonObject.from(value);
      if (answer) open.answer(resultOf(answer));
    }
  }

  #notify(method: string, params: JsonObject): void {
    if (method !== PROGRESS) {
      if (!this.#detached) this.request.notify(method, params);
      return;
    }
    const [done, total, message] = [
      Number(params.get("progress")),
      Number(params.get("total")),
      params.string("message"),
    ];
    const count = total > 0 ? `${done} of ${total}` : String(done);
    this.progress = message
      ? `${excerpt(message, PROGRESS_CHARACTERS).replace(/\p{Surrogate}$/u, "")} (${count})`
      : count;
    for (const { notify, progressToken } of this.#detached ? this.#waiting.keys() : [this.request])
      if (progressToken !== undefined) notify(method, params.with(Meta.PROGRESS_TOKEN, progressToken));
  }

  /** A question that is still open when the stream ends is put again, on the call that collects. */
  async #askOnStream(ask: Ask, question: Question, withdrawal: Cancellation): Promise<Reply> {
    try {
      if (!this.#detached) return await ask(question, withdrawal);
    } catch (error) {
      if (!this.#detached) throw error;
    }
    return this.#hold(question, withdrawal);
  }

  readonly #hold: Ask = async (question, withdrawal) => {
    const key = `q${++this.#questionCount}`;
    const answered = new Promise<Reply>((resolve) => {
      const answer = (reply: Reply): void => {
        this.#questions.delete(key);
        resolve(reply);
      };
      this.#questions.set(key, { question, answer });
    });
    this.wake();
    try {
      const open = untilCancelled(untilCancelled(answered, withdrawal), this.cancellation);
      const reply = await withTimeout(open, this.questionTimeoutMs);
      if (reply !== LATE) return reply;
      throw new GatewayError("question_expired", `No answer came in ${this.questionTimeoutMs / 1000} s.`);
    } finally {
      this.#questions.delete(key);
    }
  };
}
