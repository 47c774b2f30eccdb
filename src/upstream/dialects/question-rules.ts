import type { Limits } from "../../config/settings.js";
import { JsonObject } from "../../json/json-object.js";
import type { Call } from "../../protocol/call.js";
import { GatewayError } from "../../protocol/errors.js";
import { capabilityLacking, ELICITATION, inputRequired, type Question } from "../../protocol/questions.js";
import { type Reply, resultOf } from "../../protocol/reply.js";
import type { DialectHost } from "./dialect.js";

const STATE = "url";

export function tooManyQuestions({ questionsPerCall }: Limits): GatewayError {
  const problem = `The server has more than ${questionsPerCall} questions open for one call (limits.questionsPerCall).`;
  return new GatewayError("reply_invalid", problem);
}

/** Throws unless the client can be given these questions as one round. */
export function requireAskable(call: Call, questions: readonly [string, Question][], host: DialectHost): void {
  const limits = host.limits();
  let refusal = questions.length > limits.questionsPerCall ? tooManyQuestions(limits) : undefined;
  for (const [, question] of questions) refusal ??= capabilityLacking(call.capabilities, question);
  if (!refusal) return;
  host.questionRefused();
  throw refusal;
}

/** The pages that error -32042 wants visited. */
export function urlElicitationsIn(reply: Reply, limits: Limits): JsonObject[] {
  const items = reply.body.object("data")?.items("elicitations") ?? [];
  if (items.length > limits.questionsPerCall) throw tooManyQuestions(limits);
  return items.map((item) => JsonObject.from(item) ?? JsonObject.EMPTY);
}

/** Error -32042 says "visit these pages, then call again", which the modern era says with `input_required`. */
export function askToVisitUrls(call: Call, reply: Reply, host: DialectHost): Reply {
  const questions = urlElicitationsIn(reply, host.limits()).map((params, index): [string, Question] => [
    `url${index + 1}`,
    { method: ELICITATION, params },
  ]);
  requireAskable(call, questions, host);
  if (questions.length === 0)
    throw new GatewayError("reply_invalid", "The server wants a page visited, but names none.");
  return resultOf(inputRequired(questions, STATE));
}

export function isUrlRetry(state: string | undefined): boolean {
  return state === STATE;
}

/** After a refusal the server would only ask again. */
export function requireUrlsVisited(call: Call): void {
  const answers = call.params.object("inputResponses")?.members ?? [];
  if (answers.every(({ value }) => JsonObject.from(value)?.string("action") === "accept")) return;
  const remedy = "Start the call again, and accept.";
  throw new GatewayError("question_failed", "The server needs a page visited, and that was declined.", { remedy });
}
