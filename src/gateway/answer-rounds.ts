import { JsonObject } from "../json/json-object.js";
import { encode, type Json } from "../json/json-text.js";
import type { Ask, Call } from "../protocol/call.js";
import { Cancellation } from "../protocol/cancellation.js";
import { GatewayError } from "../protocol/errors.js";
import { questionsIn } from "../protocol/questions.js";
import { hasResultType, INPUT_REQUIRED, type Reply } from "../protocol/reply.js";

const MAX_ROUNDS = 100;
/** A round with no question only says "not yet". */
const EMPTY_ROUND_MS = 250;

/** Plays the modern client's part for one that takes questions on its stream: asks, then retries with the answers. */
export async function answerRounds(
  call: Call,
  ask: Ask,
  first: Reply,
  send: (retry: Call) => Promise<Reply>,
): Promise<Reply> {
  let reply = first;
  for (let round = 0; hasResultType(reply, INPUT_REQUIRED); round++) {
    if (round === MAX_ROUNDS)
      throw new GatewayError("reply_invalid", `The server still wants input after ${MAX_ROUNDS} rounds.`);
    const state = reply.body.get("requestState");
    const answers = await collectAnswers(reply.body, ask);
    let params = state ? call.params.with("requestState", state) : call.params;
    if (answers.members.length > 0) params = params.with("inputResponses", answers);
    else await new Promise((resolve) => setTimeout(resolve, EMPTY_ROUND_MS));
    reply = await send({ ...call, params }).catch(failLaterRound);
  }
  return reply;
}

/** The client sees all the rounds as one request, and must not be told that nothing ran. */
function failLaterRound(error: unknown): never {
  if (!(error instanceof GatewayError && error.nothingRan)) throw error;
  const remedy = "An earlier round of the call has run. Check its effect before you start it again.";
  throw new GatewayError("question_lost", error.problem, { remedy });
}

async function collectAnswers(result: JsonObject, ask: Ask): Promise<JsonObject> {
  const withdrawal = new Cancellation();
  try {
    const answers = await Promise.all(
      questionsIn(result).map(async ([key, question]): Promise<string> => {
        const { kind, body } = await ask(question, withdrawal);
        if (kind === "result") return `${encode(key)}:${body.toJson()}`;
        throw new GatewayError(
          "question_failed",
          `The client answered ${question.method} with the error ${Number(body.get("code"))}.`,
        );
      }),
    );
    return JsonObject.from(`{${answers.join(",")}}` as Json) as JsonObject;
  } finally {
    withdrawal.cancel(new GatewayError("cancelled", "Another question of the same call failed."));
  }
}
