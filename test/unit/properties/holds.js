import fc from "fast-check";
import { test } from "vitest";

const { FUZZ_SEED, FUZZ_MS } = process.env;

/** Declares a test of a property. `npm run fuzz` gives it another seed, and a time in place of a number of runs. */
export function holds(name, property, { numRuns = 500, examples = [] } = {}) {
  // An interrupted run would go on beside the next property. The first skipped one ends the check instead.
  const timed = { numRuns: Number.MAX_SAFE_INTEGER, skipAllAfterTimeLimit: Number(FUZZ_MS), maxSkipsPerRun: 0 };
  const extent = FUZZ_MS ? timed : { numRuns };
  test(name, { timeout: 60_000 + Number(FUZZ_MS ?? 0) }, async ({ task }) => {
    const details = await fc.check(property, { seed: Number(FUZZ_SEED ?? 20260728), examples, ...extent });
    task.meta.runs = details.numRuns;
    const failed = FUZZ_MS ? details.counterexample : details.failed;
    if (failed) throw new Error(fc.defaultReportMessage(details), { cause: details.errorInstance });
  });
}

/** Text as the gateway holds it: UTF-8, one byte in each character. */
export const toBytes = (text) => Buffer.from(text).toString("latin1");
export const toText = (bytes) => Buffer.from(bytes, "latin1").toString();

/** Removes or inserts a few characters. Text that is nearly right finds more than noise does. */
export function damaged(arbitrary, insertions) {
  const edit = fc.tuple(fc.nat(), fc.nat(2), fc.oneof(fc.constant(""), insertions));
  const apply = (text, [at, removed, added]) => {
    const start = at % (text.length + 1);
    return text.slice(0, start) + added + text.slice(start + removed);
  };
  return fc
    .tuple(arbitrary, fc.array(edit, { minLength: 1, maxLength: 3 }))
    .map(([text, edits]) => edits.reduce(apply, text));
}

export const anyByte = fc.nat(255).map((code) => String.fromCharCode(code));
