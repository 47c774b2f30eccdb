import { encode, type Json } from "../../../json/json-text.js";
import { isDuration, isTime, numberIn } from "./parts.js";

/** Where in an experiment a value was seen. */
export interface SampleOrigin {
  readonly worker: string | undefined;
  /** The order of the calls, and the pass. Fresh workers at one moment have had the same history. */
  readonly moment: string;
  /** False when the steps went round all the workers, as they do behind a balancer. */
  readonly fresh: boolean;
}

export interface Sample extends SampleOrigin {
  /** Undefined where the result had no such part. */
  readonly value: Json | undefined;
}

/** From worst to best. */
export const CAUSES = {
  history: { result: "state", detail: "The answer depends on what its worker has served before." },
  counter: { result: "state", detail: "Each worker keeps a count of its own." },
  membership: { result: "state", detail: "Workers list different names." },
  worker: { result: "unknown", detail: "Each worker has an answer of its own: a pid, or state." },
  growth: { result: "unknown", detail: "A number grows in each worker: a timer, or a running total." },
  unexplained: { result: "unknown", detail: "Answers differ with no pattern: chance, or state." },
  shared: { result: "outside", detail: "Answers change for all workers alike: a file, a database or the world." },
  process: { result: "varies", detail: "Each worker has a value that no call changes, such as a pid." },
  random: { result: "varies", detail: "A value is new every time, such as a random id." },
  clock: { result: "varies", detail: "A value follows the clock." },
  duration: { result: "varies", detail: "A duration varies." },
  order: { result: "varies", detail: "The same items come in a changing order." },
} as const;

export type Cause = keyof typeof CAUSES;

/** Why one part of a result is not always the same, or undefined if it is. `samples` are in the order of time. */
export function causeOfDifference(given: readonly Sample[], path: string): Cause | undefined {
  if (isConstant(given)) return undefined;
  // A count may have a duration's name, or start from the clock.
  const counts = isCount(given);
  // Every fresh process is slow on its first call, which would look like history.
  const samples = counts ? given : masked(given, (value) => isDuration(value, path));
  if (isConstant(samples)) return "duration";
  const timeless = counts ? given : masked(samples, isTime);
  for (const view of [samples, timeless]) if (followsHistory(view)) return holdsInRotation(view) ? "shared" : "history";
  if (isConstant(timeless)) return "clock";

  const workers = byWorker(samples);
  const steps = workers.flatMap(stepsIn);
  const overall = stepsIn(samples);
  const oneWay = overall.every((step) => step > 0) || overall.every((step) => step < 0);
  if (oneWay && !overall.every(Number.isInteger)) return "clock";
  // Only a worker that is come back to can show that the others' calls did not move its value.
  const revisited = runsIn(samples, ({ worker }) => worker) > workers.length;
  if (oneWay && (revisited || isSteady(overall))) return "shared";
  if (revisited && stepsEvenly(samples)) return "counter";
  if (workers.every(isConstant)) return revisited && samples.some(({ fresh }) => fresh) ? "process" : "worker";

  const distinct = new Set(samples.map(({ value }) => value)).size;
  if (distinct < samples.length && runsIn(samples, ({ value }) => value) === distinct) return "shared";
  if (steps.length > 0 && steps.every((step) => step > 0)) return "growth";
  return distinct > samples.length * 0.75 ? "random" : "unexplained";
}

/** Whether calls move a number, and not time: no clock goes back, and no timer keeps step with every call. */
function isCount(samples: readonly Sample[]): boolean {
  if (!stepsIn(samples).some((step) => step < 0)) return false;
  return stepsEvenly(samples) || (followsHistory(samples) && stepsEvenly(samples.filter(({ fresh }) => fresh)));
}

function stepsEvenly(samples: readonly Sample[]): boolean {
  const workers = byWorker(samples);
  const steps = workers.flatMap(stepsIn);
  return steps.length >= workers.length && isSteady(steps);
}

/**
 * Whether fresh workers with the same history agree, while those with different histories do not.
 * Where they disagree, each must have values of its own: something random that a call has stored, and not a coin.
 */
function followsHistory(all: readonly Sample[]): boolean {
  const samples = all.filter(({ fresh }) => fresh);
  if (isConstant(samples)) return false;
  const moments = grouped(samples, ({ moment }) => moment);
  const settled = moments.filter((alike) => alike.length > 1 && isConstant(alike));
  const unsettled = new Set(moments.flatMap((alike) => (settled.includes(alike) ? [] : alike)));
  const isPrivate = (one: Sample): boolean =>
    samples.every((other) => other.value !== one.value || (other.worker === one.worker && unsettled.has(other)));
  return settled.length > 0 && [...unsettled].every(isPrivate);
}

/** If the same history gives the same answers when it is spread over many workers, none of them holds it. */
function holdsInRotation(samples: readonly Sample[]): boolean {
  const rotated = samples.filter(({ fresh }) => !fresh);
  const agrees = ({ moment, value }: Sample): boolean => {
    const expected = samples.filter((other) => other.fresh && other.moment === moment);
    // Where every fresh worker had a value of its own, a new one is expected.
    if (!isConstant(expected)) return !samples.some((other) => other.fresh && other.value === value);
    return expected[0]?.value === value;
  };
  return rotated.length > 0 && rotated.every(agrees);
}

export function isConstant(samples: readonly Pick<Sample, "value">[]): boolean {
  return samples.every(({ value }) => value === samples[0]?.value);
}

function masked(samples: readonly Sample[], hides: (value: Json | undefined) => boolean): Sample[] {
  return samples.map((sample) => (hides(sample.value) ? { ...sample, value: encode({}) } : sample));
}

function grouped(samples: readonly Sample[], keyOf: (sample: Sample) => unknown): Sample[][] {
  return [...new Set(samples.map(keyOf))].map((key) => samples.filter((sample) => keyOf(sample) === key));
}

function byWorker(samples: readonly Sample[]): Sample[][] {
  return grouped(samples, ({ worker }) => worker);
}

/** How many unbroken stretches of one key there are. */
function runsIn(samples: readonly Sample[], keyOf: (sample: Sample) => unknown): number {
  const keys = samples.map(keyOf);
  return keys.filter((key, index) => index === 0 || key !== keys[index - 1]).length;
}

/** From each value to the next; NaN where one is no number. */
function stepsIn(samples: readonly Sample[]): number[] {
  return samples.slice(1).map(({ value }, index) => numberIn(value) - numberIn(samples[index]?.value));
}

function isSteady(steps: readonly number[]): boolean {
  return steps.every((step) => step !== 0 && step === steps[0]);
}
