import { arrayItems } from "../../../json/json-object.js";
import { type Json, toText } from "../../../json/json-text.js";
import { CAUSES, type Cause, causeOfDifference, isConstant, type Sample } from "./causes.js";
import { partsOf } from "./parts.js";

const MAX_DEPTH = 32;
/** Once this many parts have been looked at, the rest are compared without being taken apart. */
const MAX_PARTS = 20_000;
const KEPT_DIFFERENCES = 10;
const SHOWN_VALUES = 6;
const SHOWN_CHARACTERS = 28;
const PATH_CHARACTERS = 200;
/** One coin in 4,096 falls just as history would have it, so among very many coins a few prove nothing. */
const COINS_PER_ACCIDENT = 50;
const WORST_FIRST = Object.keys(CAUSES);

export interface Difference {
  readonly path: string;
  readonly cause: Cause;
  /** The first few that were seen, as shortened JSON. */
  readonly values: readonly string[];
}

type Valued = Pick<Sample, "value">;

/** The smallest parts in which the values differ, each with its path. */
export function differingParts<T extends Valued>(all: readonly T[]): [path: string, samples: T[]][] {
  const found: [string, T[]][] = [];
  let budget = MAX_PARTS;
  const visit = (path: string, samples: T[], depth: number): void => {
    if (isConstant(samples)) return;
    const comesAndGoes = isConstant(samples.filter(({ value }) => value !== undefined));
    if (--budget < 0 || depth === MAX_DEPTH || comesAndGoes || isShuffled(samples)) {
      found.push([path, samples]);
      return;
    }
    const split = samples.map(({ value }) => value && partsOf(value));
    for (const key of new Set(split.flatMap((each) => [...(each?.parts.keys() ?? [])]))) {
      const parts = samples.map((sample, index) => ({ ...sample, value: split[index]?.parts.get(key) }));
      visit(key.startsWith(" ") ? path : path + key, parts, depth + 1);
    }
    const frames = samples.map((sample, index) => ({ ...sample, value: split[index]?.frame }));
    if (!isConstant(frames)) found.push([path, frames]);
  };
  visit("", [...all], 0);
  return found.map(([path, samples]) => [path.slice(1, PATH_CHARACTERS), samples]);
}

/** Explains each part that differs, the worst first. */
export function differencesIn(all: readonly Sample[]): Difference[] {
  const explained = differingParts(all).map(([path, samples]) => {
    const cause = causeOfDifference(samples, path) as Cause;
    return { path, samples, cause: cause !== "history" && isShuffled(samples) ? "order" : cause };
  });
  const count = (wanted: Cause): number => explained.filter(({ cause }) => cause === wanted).length;
  const accidental = count("history") * COINS_PER_ACCIDENT < count("unexplained");
  const differences = explained
    .map(({ path, samples, cause }): Difference => {
      const isCoin = new Set(samples.map(({ value }) => value)).size <= 2;
      const doubted = cause === "history" && accidental && isCoin;
      return { path, cause: doubted ? "unexplained" : cause, values: shown(samples) };
    })
    .sort((one, other) => WORST_FIRST.indexOf(one.cause) - WORST_FIRST.indexOf(other.cause));
  const byPlace = new Map<string, Difference>();
  for (const difference of differences) {
    const place = `${difference.cause} ${difference.path}`;
    if (byPlace.size < KEPT_DIFFERENCES && !byPlace.has(place)) byPlace.set(place, difference);
  }
  return [...byPlace.values()];
}

export function shown(samples: readonly Valued[]): string[] {
  // The first change may come late, and it is the point.
  const change = samples.findIndex(({ value }) => value !== samples[0]?.value);
  const start = Math.max(0, change - SHOWN_VALUES / 2);
  return samples.slice(start, start + SHOWN_VALUES).map(({ value }) => {
    const text = value === undefined ? "absent" : toText(value.slice(0, SHOWN_CHARACTERS * 4));
    return text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text;
  });
}

function isShuffled(samples: readonly Valued[]): boolean {
  const sorted = (value: Json): Valued => ({
    value: arrayItems(value)?.sort().join() as Json,
  });
  const arrays = samples.flatMap(({ value }) => (value?.startsWith("[") ? [value] : []));
  return arrays.length === samples.length && isConstant(arrays.map(sorted));
}
