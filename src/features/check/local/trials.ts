import { Experiment, ORDERS, type Order, StepFailure } from "../experiment.js";
import { failedTrial, judge } from "../judge.js";
import type { Plan } from "../plan.js";
import { type Trial, trialOf } from "../report.js";
import type { CallStep, ListStep } from "../steps.js";
import { tryHandover } from "./handover.js";
import { type Harness, type Instance, StartFailure } from "./harness.js";
import { tryPaging } from "./paging.js";

/** Three workers for each order, so that chance hardly ever makes them agree. */
const RUNS: readonly Order[] = [...ORDERS, ...ORDERS, ...ORDERS];

const IN_TURN =
  "A second process cannot run beside the first, so they were tried in turn. It may hold a port or a lock.";

/** Adds to `trials` as it goes. A step that gets no reply is reported, and the rest begin again without it. */
export async function tryStatelessness(
  harness: Harness,
  lists: readonly ListStep[],
  calls: readonly CallStep[],
  plan: Plan,
  trials: Trial[],
): Promise<void> {
  const experiment = new Experiment(lists, calls, plan);
  try {
    const together = await conduct(experiment, harness);
    trials.push(
      ...(together ? [] : [trialOf("workers", "two at once", "unknown", IN_TURN)]),
      ...judge(experiment, harness.warnings),
    );
  } catch (error) {
    if (!(error instanceof StepFailure)) throw error;
    trials.push(failedTrial(error));
    await harness.clear();
    const others = <T>(steps: readonly T[]): T[] => steps.filter((step) => step !== error.step);
    return tryStatelessness(harness, others(lists), others(calls), plan, trials);
  }
  await harness.clear();
  for (const [step, usual] of experiment.observations) {
    const trial = await ("listing" in step
      ? tryPaging(step, usual, harness, plan)
      : tryHandover(step, usual, harness, plan));
    if (trial) trials.push(trial);
  }
}

/** Says whether the workers could run side by side. */
async function conduct(experiment: Experiment, harness: Harness): Promise<boolean> {
  // All start before any call, or one that reads a file at its start would seem to share its memory.
  const instances = await startTogether(
    harness,
    experiment.calls.length > 0 ? RUNS.length : ORDERS.length,
    experiment.plan,
  );
  for (const [index, order] of RUNS.entries()) {
    if (index === ORDERS.length && !experiment.anyDifference) return instances !== undefined;
    if (!instances) await harness.clear();
    const instance = instances?.[index] ?? (await harness.start());
    if (instances) instances[index] = instance;
    await experiment.run(order, true, () => instance);
  }
  if (!instances) return false;
  let turn = 0;
  for (const order of ORDERS)
    await experiment.run(order, false, () => instances[turn++ % instances.length] as Instance);
  return true;
}

/** One after another, since launchers such as npx share a cache. Gives undefined if they shut each other out. */
async function startTogether(harness: Harness, count: number, plan: Plan): Promise<Instance[] | undefined> {
  const instances: Instance[] = [];
  try {
    while (instances.length < count) {
      plan.progress(`Starting worker ${instances.length + 1} of ${count}`);
      instances.push(await harness.start());
    }
  } catch (error) {
    if (!(error instanceof StartFailure) || instances.length === 0) throw error;
    return undefined;
  }
  return instances.every(({ worker }) => worker.alive) ? instances : undefined;
}
