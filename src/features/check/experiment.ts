import type { Sample, SampleOrigin } from "./compare/causes.js";
import type { Plan } from "./plan.js";
import { type CallStep, type ListStep, nameOf, perform, type Sender, type Step, type StepResult } from "./steps.js";

export const PASSES = 3;
export const ORDERS = ["given", "reversed"] as const;
export type Order = (typeof ORDERS)[number];

export type Observation = StepResult & SampleOrigin;

/** A step that got no reply: its worker crashed, or it timed out. */
export class StepFailure extends Error {
  constructor(
    readonly step: Step,
    readonly failure: unknown,
  ) {
    super(`${nameOf(step)} failed`);
  }
}

/** Runs one script of lists and calls in different ways, and keeps what each step gave, in the order of time. */
export class Experiment {
  readonly observations: ReadonlyMap<Step, Observation[]>;

  constructor(
    readonly lists: readonly ListStep[],
    readonly calls: readonly CallStep[],
    readonly plan: Plan,
  ) {
    this.observations = new Map([...lists, ...calls].map((step) => [step, []]));
  }

  get anyDifference(): boolean {
    return [...this.observations.values()].some((all) => all.some(({ value }) => value !== all[0]?.value));
  }

  /** `fresh` says that one new worker takes the whole run. Otherwise `next` may give another for each step. */
  async run(order: Order, fresh: boolean, next: () => Sender): Promise<void> {
    for (let pass = 0; pass < PASSES; pass++) await this.pass(order, pass, fresh, next);
  }

  async pass(order: Order, pass: number, fresh: boolean, next: () => Sender): Promise<void> {
    for (const step of [...this.lists, ...(order === "given" ? this.calls : this.calls.toReversed())]) {
      const all = this.observations.get(step) as Observation[];
      this.plan.progress(`Trying ${nameOf(step)}, time ${all.length + 1}`);
      const outcome = await perform(step, next(), this.plan).catch((failure) => {
        throw new StepFailure(step, failure);
      });
      all.push({ ...outcome, moment: `${order} ${pass}`, fresh });
    }
  }
}

export function samplesOf(observations: readonly Observation[], pick: (one: Observation) => Sample["value"]): Sample[] {
  return observations.map((one) => ({ worker: one.worker, moment: one.moment, fresh: one.fresh, value: pick(one) }));
}
