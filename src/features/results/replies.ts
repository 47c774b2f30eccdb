// What a model, or a client that knows tasks, is told of a call that the gateway keeps.

import { ownResult, toolError } from "../../gateway/results.js";
import { JsonObject } from "../../json/json-object.js";
import { GatewayError } from "../../protocol/errors.js";
import { Meta } from "../../protocol/meta-keys.js";
import { inputRequired } from "../../protocol/questions.js";
import { errorReply, type Reply, resultOf } from "../../protocol/reply.js";
import type { KeptResult } from "./kept-result.js";
import type { Excerpt } from "./result-text.js";

export const HANDLE = "gatehouse/handle";
const NEXT = "gatehouse/next";
const POLL_MS = 1000;

function saying(texts: readonly string[], meta: object = {}): Reply {
  return ownResult({ content: texts.map((text) => ({ type: "text", text })) }, meta);
}

export function stillRunning({ handle, running, createdAt }: KeptResult, tool: string): Reply {
  const seconds = Math.round((Date.now() - createdAt) / 1000);
  const progress = running?.progress === undefined ? "" : ` Latest progress: ${running.progress}.`;
  const advice = `Do not send it again. Call ${tool} with {"handle":"${handle}"} to wait for its result, as often as it takes. Add "cancel":true to stop it.`;
  return saying([`The call is still running after ${seconds} s.${progress} ${advice}`], { [HANDLE]: handle });
}

export function tooLarge({ handle }: KeptResult, bytes: number, tool: string): string {
  return `The result has ${bytes} bytes, so only its beginning follows. For the rest, call ${tool} with {"handle":"${handle}"} and either "match", to get the lines that hold a string, or "offset" and "limit" in bytes.`;
}

export function excerptReply({ text, next }: Excerpt): Reply {
  return next === undefined ? saying([text]) : saying([text, `More follows at offset ${next}.`], { [NEXT]: next });
}

export function cancelled(): Reply {
  return saying(["The call has been cancelled. It may have run in part."]);
}

/** As an error of the request that collects, a 503 would have the client collect again, and to no end. */
export function failure(error: GatewayError): Reply {
  return toolError(`The call failed. ${error.message}`, { [Meta.REASON]: error.reason });
}

/** The call as a task of the tasks extension. */
export function taskReply(kept: KeptResult, ttlMs: number, resultType: "task" | "complete"): Reply {
  const { handle, running, outcome, createdAt, endedAt } = kept;
  const questions = resultType === "task" ? [] : (running?.questions ?? []);
  const { body } = ownResult({
    resultType,
    taskId: handle,
    status: questions.length > 0 ? "input_required" : statusOf(outcome),
    statusMessage: running?.progress,
    createdAt: new Date(createdAt).toISOString(),
    lastUpdatedAt: new Date(endedAt ?? Date.now()).toISOString(),
    // It counts from the task's creation, and a call that runs has no end yet.
    ttlMs: endedAt === undefined ? null : endedAt - createdAt + ttlMs,
    pollIntervalMs: POLL_MS,
  });
  if (questions.length > 0)
    return resultOf(
      body.with("inputRequests", inputRequired(questions, "").object("inputRequests") ?? JsonObject.EMPTY),
    );
  if (!outcome || statusOf(outcome) === "cancelled") return resultOf(body);
  const reply = outcome instanceof GatewayError ? errorReply(outcome) : outcome;
  return resultOf(body.with(reply.kind, reply.body));
}

function statusOf(outcome: KeptResult["outcome"]): string {
  if (!outcome) return "working";
  if (!(outcome instanceof GatewayError)) return outcome.kind === "result" ? "completed" : "failed";
  return outcome.reason === "cancelled" || outcome.reason === "call_ended" ? "cancelled" : "failed";
}
