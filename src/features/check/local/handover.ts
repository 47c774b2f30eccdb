import { quote } from "../../../protocol/errors.js";
import { hasResultType, INPUT_REQUIRED, isToolError } from "../../../protocol/reply.js";
import type { Ending } from "../../../upstream/transport.js";
import { isConstant } from "../compare/causes.js";
import { differingParts, shown } from "../compare/differences.js";
import { isDuration } from "../compare/parts.js";
import type { Observation } from "../experiment.js";
import { complaintIn, obstacleIn } from "../judge.js";
import type { Plan } from "../plan.js";
import { type Trial, trialOf } from "../report.js";
import { type CallStep, converse, problemOf, type StepResult } from "../steps.js";
import type { Harness, Instance } from "./harness.js";

const KILLED: Ending = { cause: "hang", description: "was killed by the check" };

/** Kills each worker that asks, and gives the answer to a new one. Undefined for a call that never finished a question. */
export async function tryHandover(
  step: CallStep,
  usual: readonly Observation[],
  harness: Harness,
  plan: Plan,
): Promise<Trial | undefined> {
  const trial = trialOf.bind(null, "question", step.call.name);
  if (usual.some(({ parked }) => parked))
    return trial("state", "The call waits for its answer inside a legacy process, so no other worker can finish it.");
  const rounds = Math.max(...usual.map((outcome) => outcome.rounds ?? 0));
  if (rounds === 0 || obstacleIn(usual)) return undefined;

  plan.progress(`Finishing the question of ${step.call.name} on another worker`);
  const attempt = async (handOver: boolean): Promise<StepResult> => {
    let instance: Instance | undefined;
    const next = async (): Promise<Instance> => {
      if (instance && !handOver) return instance;
      await instance?.connection.transport.close(KILLED);
      instance = await harness.start();
      return instance;
    };
    return converse(step, next, plan, rounds).finally(() => harness.clear());
  };
  try {
    const finished = trial("same", "Another worker finished it, after the one that asked was killed.");
    const first = await attempt(true);
    if (!first.rounds) return trial("unknown", "A fresh worker did not ask, so there was nothing to hand over.");
    if (!divergence(usual, [first])) return finished;
    // A clock may have ticked, or a coin fallen the other way. State would show again, and only in a handover.
    const controls = [...usual, await attempt(false), await attempt(false)];
    const place = divergence(controls, [first, await attempt(true)]);
    if (place) return trial("state", `Only the worker that asked can finish it. ${symptomOf(first) ?? place}`);
    return symptomOf(first) ? trial("unknown", `It did not end alike each time. ${symptomOf(first)}`) : finished;
  } catch (error) {
    return trial("failed", problemOf(error));
  }
}

/** Describes a part on which all `controls` agree, and from which all `tried` depart. */
function divergence(controls: readonly StepResult[], tried: readonly StepResult[]): string | undefined {
  for (const [path, samples] of differingParts([...controls, ...tried])) {
    const [expected, seen] = [samples.slice(0, controls.length), samples.slice(controls.length)];
    if (!isConstant(expected) || samples.every(({ value }) => isDuration(value, path))) continue;
    if (seen.every(({ value }) => value !== expected[0]?.value))
      return `Another gives ${shown(seen)[0]} for ${shown(expected)[0]} in ${path}.`;
  }
  return undefined;
}

function symptomOf({ reply }: StepResult): string | undefined {
  if (reply && hasResultType(reply, INPUT_REQUIRED)) return "Another asks again.";
  return reply && (reply.kind === "error" || isToolError(reply))
    ? `Another says ${quote(complaintIn(reply))}.`
    : undefined;
}
