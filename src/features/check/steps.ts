import { allPages, type Item, type Pages, ServerError } from "../../gateway/pages.js";
import { JsonObject } from "../../json/json-object.js";
import { arrayOf, encode, type Json } from "../../json/json-text.js";
import { type Call, ownCall } from "../../protocol/call.js";
import { type Caller, principalOf } from "../../protocol/caller.js";
import { QUESTION_CAPABILITIES } from "../../protocol/capabilities.js";
import { GatewayError, messageOf } from "../../protocol/errors.js";
import type { Listing } from "../../protocol/methods.js";
import { questionsIn } from "../../protocol/questions.js";
import { hasResultType, INPUT_REQUIRED, type Reply } from "../../protocol/reply.js";
import { answerTo } from "./answers.js";
import type { NamedCall, Plan } from "./plan.js";

const NAME = "gatehouse-check";
export const CHECKER: Caller = { principal: principalOf("", NAME), issuer: "", subject: NAME, scopes: [], claims: {} };
const CAPABILITIES = JsonObject.of(QUESTION_CAPABILITIES);
export const MAX_ROUNDS = 10;
export const UNKNOWN_METHOD = "gatehouse/no-such-method";
/** Progress restarts the timeout, but not for ever. */
const TIMEOUTS_PER_REQUEST = 10;

/** A worker or a deployment. It names the worker that served in `call.record`, and rejects if there is no reply. */
export interface Sender {
  send(call: Call): Promise<Reply>;
}

export interface ListStep {
  readonly listing: Listing;
}

export interface CallStep {
  readonly call: NamedCall;
  readonly tool: Item;
}

/** One thing to ask for, again and again. */
export type Step = ListStep | CallStep;

export interface StepResult {
  /** All that should be the same each time. */
  readonly value: Json;
  readonly worker: string | undefined;
  /** A list's names, in the order that they came. */
  readonly names?: readonly string[];
  /** How many pages a list had. */
  readonly pages?: number;
  /** A call's last reply. */
  readonly reply?: Reply;
  /** How many times the call asked. */
  readonly rounds?: number;
  /** Whether it waited for an answer inside its worker. */
  readonly parked?: boolean;
}

export function nameOf(step: Step): string {
  return "listing" in step ? step.listing.method : step.call.name;
}

export function checkerCall(method: string, params?: JsonObject): Call {
  return { ...ownCall(CHECKER, method, params), capabilities: CAPABILITIES };
}

export function perform(step: Step, sender: Sender, plan: Plan): Promise<StepResult> {
  return "listing" in step ? list(step.listing, sender) : converse(step, async () => sender, plan);
}

export function readList(listing: Listing, sender: Sender, call = checkerCall(listing.method)): Promise<Pages> {
  return allPages(call, listing, (page) => sender.send(page));
}

async function list(listing: Listing, sender: Sender): Promise<StepResult> {
  const call = checkerCall(listing.method);
  try {
    const { items, results } = await readList(listing, sender, call);
    // By name, so that one new item is one difference, and a changed order is none.
    const members = items.map(({ id, json }) => `${encode(id)}:${json.toJson()}`);
    const value = `{"${listing.field}":{${members.join(",")}}}` as Json;
    return { value, worker: call.record.worker, names: items.map(({ id }) => id), pages: results.length };
  } catch (error) {
    if (!(error instanceof ServerError)) throw error;
    return { value: JsonObject.EMPTY.with("error", error.reply.body).toJson(), worker: call.record.worker };
  }
}

/** Calls a tool and answers its questions. `next` gives whom to send each round to. */
export async function converse(
  { call: { name, arguments: given } }: CallStep,
  next: () => Promise<Sender>,
  plan: Plan,
  maxRounds = MAX_ROUNDS,
): Promise<StepResult> {
  const first = JsonObject.of({ name }).with("arguments", given);
  const asked: Json[] = [];
  let params = first;
  let parked = false;
  for (;;) {
    const call = { ...checkerCall("tools/call", params), progressToken: encode(1) };
    const reply = await sendInTime(await next(), call, plan.timeoutMs * TIMEOUTS_PER_REQUEST);
    parked ||= reply.parked === true;
    if (!hasResultType(reply, INPUT_REQUIRED) || asked.length === maxRounds) {
      let value = JsonObject.EMPTY.with(reply.kind, reply.body.without("requestState"));
      if (asked.length > 0) value = value.with("questions", arrayOf(asked));
      return { value: value.toJson(), worker: call.record.worker, reply, rounds: asked.length, parked };
    }
    const questions = questionsIn(reply.body);
    // A question's key is the server's own affair, and may well be counted or random.
    asked.push(arrayOf(questions.map(([, question]) => question.params.toJson())));
    const answers = questions.reduce(
      (all, [key, question]) => all.with(key, answerTo(question, plan.answers)),
      JsonObject.EMPTY,
    );
    const state = reply.body.get("requestState");
    params = (state ? first.with("requestState", state) : first).with("inputResponses", answers);
  }
}

async function sendInTime(sender: Sender, call: Call, ms: number): Promise<Reply> {
  const overdue = new GatewayError("timeout", `The call showed signs of life, but had no result after ${ms / 1000} s.`);
  const timer = setTimeout(() => call.cancellation.cancel(overdue), ms);
  try {
    return await sender.send(call);
  } finally {
    clearTimeout(timer);
  }
}

/** The catalogue's remedies speak of a gateway's log and settings, which a check does not have. */
export function problemOf(error: unknown): string {
  if (!(error instanceof GatewayError)) return messageOf(error);
  return error.reason === "timeout" ? `${error.problem} If it needs longer, raise --timeout.` : error.problem;
}
