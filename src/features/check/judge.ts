import { JsonObject } from "../../json/json-object.js";
import { encode } from "../../json/json-text.js";
import { quote } from "../../protocol/errors.js";
import { hasResultType, INPUT_REQUIRED, isToolError, type Reply } from "../../protocol/reply.js";
import { CAUSES, causeOfDifference, isConstant } from "./compare/causes.js";
import { type Difference, differencesIn, shown } from "./compare/differences.js";
import { type Experiment, type Observation, type StepFailure, samplesOf } from "./experiment.js";
import type { Trial } from "./report.js";
import { MAX_ROUNDS, nameOf, problemOf, type Step } from "./steps.js";
import type { Warnings } from "./violations.js";
import { inspectOutput } from "./violations.js";

/** One trial for each step of a finished experiment. */
export function judge({ observations }: Experiment, warnings: Warnings): Trial[] {
  return [...observations].map(([step, all]) => {
    const [first] = all;
    if ("tool" in step && first?.reply && !hasResultType(first.reply, INPUT_REQUIRED))
      inspectOutput(step.tool, first.reply, warnings);
    let differences = differencesIn(samplesOf(all, ({ value }) => value));
    if ("listing" in step) {
      if (comesShuffled(all)) warnings.add("list-order", nameOf(step));
      const membership = differingNames(all);
      // Every part of an item that some workers lack would differ too.
      if (membership) differences = [membership];
    }
    const cause = differences[0] && CAUSES[differences[0].cause];
    const obstacle = cause?.result === "state" ? undefined : obstacleIn(all);
    const workers = new Set(all.map(({ worker }) => worker)).size;
    const same = {
      result: "same",
      detail: `${all.length} times, on ${workers} worker${workers > 1 ? "s" : ""}.`,
    } as const;
    return { ...labelOf(step), ...(obstacle ? { result: "unknown", detail: obstacle } : (cause ?? same)), differences };
  });
}

export function failedTrial({ step, failure }: StepFailure): Trial {
  return { ...labelOf(step), result: "failed", detail: problemOf(failure), differences: [] };
}

function labelOf(step: Step): Pick<Trial, "kind" | "name"> {
  return { kind: "listing" in step ? "list" : "call", name: nameOf(step) };
}

/** A call that never does its work gives equal answers, and shows nothing. */
export function obstacleIn(all: readonly Observation[]): string | undefined {
  const replies = all.flatMap(({ reply }) => reply ?? []);
  const [first] = replies;
  if (!first) return undefined;
  if (replies.every((reply) => hasResultType(reply, INPUT_REQUIRED)))
    return `It still asks after ${MAX_ROUNDS} answers. Give the values that it wants with --answer.`;
  const fails = (reply: Reply): boolean => reply.kind === "error" || isToolError(reply);
  return replies.every(fails) ? `It failed every time, so it shows little: ${quote(complaintIn(first))}` : undefined;
}

export function complaintIn({ kind, body }: Reply): string {
  const text = kind === "error" ? body.string("message") : JsonObject.from(body.items("content")?.[0])?.string("text");
  return text ?? "no message";
}

function sortedNames({ names }: Observation): ReturnType<typeof encode> | undefined {
  return names && encode(names.toSorted());
}

/** A value of a worker's own is harmless in a result. In a list's names it is not: the call goes to another worker. */
function differingNames(all: readonly Observation[]): Difference | undefined {
  const cause = causeOfDifference(samplesOf(all, sortedNames), "");
  if (cause !== "process" && cause !== "worker") return undefined;
  const sets = all.map(({ names }) => new Set(names));
  const odd = samplesOf(all, ({ names }) => encode(names?.filter((name) => !sets.every((set) => set.has(name))) ?? []));
  return { path: "names", cause: "membership", values: shown(odd) };
}

function comesShuffled(all: readonly Observation[]): boolean {
  return isConstant(samplesOf(all, sortedNames)) && !isConstant(samplesOf(all, ({ names }) => names && encode(names)));
}
