// Well-formed messages with one part replaced: by any JSON, by broken JSON, or by something very large.
import { GCProfiler, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import fc from "fast-check";
import { expect } from "vitest";
import { doubtfulText, keyText, valueText } from "./json-texts.js";

const FUZZING = process.env.FUZZ_MS !== undefined;
/** A value that is opened takes thirty times its text or more, which at the larger size passes the bound on memory. */
export const BULK_BYTES = FUZZING ? 12_000_000 : 60_000;
const MARK = "\0";

/** What one input may cost. The fixed parts cover the caps on keys and values, and a first call's compiling. */
const CPU_MS = (bytes) => 1000 + bytes / 5000;
const HEAP_BYTES = (bytes) => 150e6 + 4 * bytes;

const filled = (open, piece, close) => (bytes) => open + piece.repeat(bytes / piece.length) + close;
const nested = (open, close) => (bytes) => {
  const depth = bytes / (open.length + close.length);
  return `${open.repeat(depth)}0${close.repeat(depth)}`;
};
const keyed = (bytes) =>
  `{${Array.from({ length: bytes / 10 }, (_, index) => `"${(index * 7919).toString(36)}":0`).join(",")}}`;

const BULK = {
  "empty objects": filled("[", "{},", "{}]"),
  "short strings": filled("[", '"ab",', '""]'),
  "one key, repeated": filled("{", '"":0,', '"":0}'),
  "distinct keys": keyed,
  "nested lists": nested("[", "]"),
  "nested schemas": nested('{"properties":{"a":', "}}"),
  "a long string": filled('"', "a", '"'),
  "a long path": filled('"note://a', "/%2e", '"'),
  "many users": filled('"note:', "//@", '"'),
  "line breaks": filled("[", "\n ", "]"),
  "unseen characters": filled('"', "\x7f", '"'),
  escapes: filled('"', "\\u00e9", '"'),
  digits: filled("1", "0", ""),
};

/** The path of each value in `value`, and of a new member in each object. */
function* pathsIn(value, path = []) {
  yield path;
  if (typeof value !== "object" || value === null) return;
  for (const [key, inner] of Object.entries(value)) yield* pathsIn(inner, [...path, key]);
  if (!Array.isArray(value)) yield [...path, "added"];
}

function replaced(value, [key, ...rest]) {
  if (key === undefined) return MARK;
  return Object.assign(Array.isArray(value) ? [...value] : { ...value }, { [key]: replaced(value[key], rest) });
}

/**
 * Picks one of `samples`, by name, and a change to it. `textOf` spells the outcome, so that a counterexample
 * is printed in a line and not in megabytes.
 */
export function mutationOf(samples) {
  const places = Object.entries(samples).flatMap(([name, value]) =>
    [...pathsIn(value)].map((path) => ({ name, path })),
  );
  const change = fc.oneof(
    { arbitrary: valueText.map((text) => ({ text })), weight: 4 },
    doubtfulText.map((text) => ({ text })),
    fc.tuple(valueText, keyText, valueText).map(([first, key, second]) => ({ text: `${first},${key}:${second}` })),
    { arbitrary: fc.constantFrom(...Object.keys(BULK)).map((bulk) => ({ bulk })), weight: 2 },
  );
  // Without this, the first places and the last would be picked far more often than the rest.
  return fc.noBias(fc.tuple(fc.constantFrom(...places), change)).map(([place, what]) => ({ ...place, ...what }));
}

export function textOf(sample, { path, text, bulk }, bulkBytes = BULK_BYTES) {
  const [before, after] = JSON.stringify(replaced(sample, path)).split(JSON.stringify(MARK));
  // Through a Buffer it becomes one flat string, as it would be after a socket.
  return Buffer.from(before + (text ?? BULK[bulk](bulkBytes)) + after, "latin1").toString("latin1");
}

if (FUZZING) setFlagsFromString("--expose-gc");

/** Runs `read`. Under `npm run fuzz`, it also holds the CPU time and the live heap to bounds that grow with `text`. */
export async function withinBounds(text, read) {
  if (!FUZZING) return read();
  if (text.length > 1e6) runInNewContext("gc")();
  const profiler = new GCProfiler();
  const heap = process.memoryUsage().heapUsed;
  const cpu = process.cpuUsage();
  profiler.start();
  const [outcome] = await Promise.allSettled([(async () => read())()]);
  const { user } = process.cpuUsage(cpu);
  const kept = profiler.stop().statistics.map(({ afterGC }) => afterGC.heapStatistics.usedHeapSize - heap);
  if (outcome.status === "rejected") throw outcome.reason;
  expect(Math.max(0, ...kept), "bytes of heap").toBeLessThan(HEAP_BYTES(text.length));
  expect(user / 1000, "milliseconds of CPU").toBeLessThan(CPU_MS(text.length));
  return outcome.value;
}
