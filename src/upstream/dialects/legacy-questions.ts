import type { JsonObject } from "../../json/json-object.js";
import type { Json } from "../../json/json-text.js";
import type { Call } from "../../protocol/call.js";
import { Cancellation } from "../../protocol/cancellation.js";
import { GatewayError } from "../../protocol/errors.js";
import { METHODS } from "../../protocol/methods.js";
import { capabilityLacking, isQuestion, type Question, ROOTS } from "../../protocol/questions.js";
import { errorReply, type Reply } from "../../protocol/reply.js";
import type { DialectHost } from "./dialect.js";
import { isParked } from "./parked-call.js";
import { tooManyQuestions } from "./question-rules.js";
import type { RunningCall } from "./running-calls.js";

interface UrlElicitation {
  /** The call that carried it, which may be over by then. */
  readonly callId: number;
  readonly notifySession: Call["notifySession"];
}

/** Gives what the clients of these calls lack, if there are any calls, and lets the calls know. */
function refuseForCapability(candidates: readonly RunningCall[], question: Question): GatewayError | undefined {
  const [first] = candidates;
  const lacking = first && capabilityLacking(first.call.capabilities, question);
  if (!lacking) return undefined;
  // Among several calls, the one that asked shows itself by failing.
  for (const running of candidates) running.refusal = lacking;
  // Servers ask for roots of their own accord as they start, which is no reason to end whichever call is running.
  if (candidates.length === 1 && question.method !== ROOTS) first.abort(lacking);
  return lacking;
}

/** Finds the call that carries each question of a legacy server, and brings the answer back. */
export class LegacyQuestions {
  readonly #open = new Map<Json, Cancellation>();
  /** Whom to tell that a URL elicitation is complete, by its id, oldest first. */
  readonly #urlElicitations = new Map<string, UrlElicitation>();

  constructor(readonly host: DialectHost) {}

  /** Says whether this is a question that the server may ask. */
  take(id: Json, question: Question): boolean {
    const { connection, calls } = this.host;
    if (!isQuestion(question.method) || (question.method === ROOTS && !connection.server.allowRoots)) return false;
    if (this.#open.has(id)) return true;
    const withdrawal = new Cancellation();
    this.#open.set(id, withdrawal);
    const resumeTimers = calls.pauseTimers();
    void this.#answer(question, withdrawal)
      .catch((error: GatewayError) => errorReply(error))
      .then((answer) => {
        resumeTimers();
        if (withdrawal.reason) return;
        this.#open.delete(id);
        connection.respond(id, answer);
      });
    return true;
  }

  withdraw(id: Json | undefined): void {
    if (id === undefined) return;
    this.#open.get(id)?.cancel(new GatewayError("cancelled", "The server withdrew its question."));
    // Its next line may already use the id again.
    this.#open.delete(id);
  }

  /** Notes who was sent to the page of an elicitation, if it has one. */
  expectCompletion({ id: callId, call }: RunningCall, elicitation: JsonObject): void {
    const id = elicitation.string("elicitationId");
    if (id === undefined) return;
    this.#urlElicitations.delete(id);
    this.#urlElicitations.set(id, { callId, notifySession: call.notifySession });
    // A server need not report a completion at all.
    const [oldest] = this.#urlElicitations.keys();
    if (this.#urlElicitations.size > this.host.limits().callsPerServer) this.#urlElicitations.delete(oldest as string);
  }

  completed(method: string, params: JsonObject): void {
    const id = params.string("elicitationId") ?? "";
    const elicitation = this.#urlElicitations.get(id);
    this.#urlElicitations.delete(id);
    if (elicitation)
      (this.host.calls.get(elicitation.callId)?.call.notify ?? elicitation.notifySession)?.(method, params);
  }

  async #answer(question: Question, withdrawal: Cancellation): Promise<Reply> {
    // Asked only until one fits, since a principal may have a thousand calls running.
    const able = ({ call }: RunningCall): boolean => !capabilityLacking(call.capabilities, question);
    let candidates = this.#candidates();
    const lacking = !candidates.some(able) && refuseForCapability(candidates, question);
    if (lacking) return this.#refuse(lacking);
    for (;;) {
      // A call that waits for one answer is the less likely to have asked for another.
      const carrier =
        candidates.find((running) => running.openQuestions === 0 && able(running)) ?? candidates.find(able);
      if (!carrier?.call.ask) return this.#refuse(this.#unattributed(question));
      const limits = this.host.limits();
      if (carrier.openQuestions >= limits.questionsPerCall) return this.#refuse(tooManyQuestions(limits));
      carrier.openQuestions++;
      carrier.call.record.responsive = true;
      this.expectCompletion(carrier, question.params);
      try {
        return await carrier.call.ask(question, withdrawal);
      } catch (error) {
        if (error instanceof GatewayError && error.reason === "question_expired") carrier.abort(error);
        if (withdrawal.reason || carrier.aborted) throw error;
        // The carrier finished without the answer, so the question was another call's.
        const running = new Set(this.host.calls.carriers());
        candidates = candidates.filter((other) => other !== carrier && running.has(other));
      } finally {
        carrier.openQuestions--;
      }
    }
  }

  #refuse(error: GatewayError): Reply {
    this.host.questionRefused();
    return errorReply(error);
  }

  #candidates(): RunningCall[] {
    const asking = this.host.calls.carriers().filter(({ call }) => METHODS.get(call.method)?.asks);
    // A question left with a parked call is seen only if its client comes back.
    const attended = asking.filter(({ call }) => !isParked(call));
    return attended.length > 0 ? attended : asking;
  }

  #unattributed({ method }: Question): GatewayError {
    const error = new GatewayError(
      "question_unattributed",
      "The gateway cannot tell whose call this question belongs to.",
    );
    this.host.connection.output.record("warn", `a question was refused. ${error.message}`, method);
    return error;
  }
}
