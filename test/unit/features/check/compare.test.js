import fc from "fast-check";
import { expect, test } from "vitest";
import { CAUSES } from "../../../../src/features/check/compare/causes.ts";
import { differencesIn } from "../../../../src/features/check/compare/differences.ts";
import { Experiment, StepFailure } from "../../../../src/features/check/experiment.ts";
import { JsonObject } from "../../../../src/json/json-object.ts";
import { encode } from "../../../../src/json/json-text.ts";

const orderOf = (run) => (run % 2 === 0 ? "given" : "reversed");

/** What a whole experiment sees of one call. `answer` gets how many calls its worker has had, and how many all have. */
function observe(answer) {
  const served = Array(6).fill(0);
  return Array.from({ length: 24 }, (_, time) => {
    const fresh = time < 18;
    const worker = fresh ? Math.floor(time / 3) : time - 18;
    const value = encode(answer({ own: ++served[worker], time, worker }));
    return { worker: String(worker), moment: `${orderOf(Math.floor(time / 3))} ${time % 3}`, fresh, value };
  });
}

const causes = (answer) => differencesIn(observe(answer)).map(({ cause }) => cause);
const isState = (cause) => CAUSES[cause].result === "state";
const SEEDED = { seed: 6, numRuns: 100 };

test.each([2, 3, 6, 20, 1000])("a die with %i faces is not taken for state", (faces) => {
  const rolls = fc.sample(fc.noBias(fc.nat(faces - 1)), { seed: 6, numRuns: 24 * 100 });
  const found = Array.from({ length: 100 }, () => causes(() => ({ roll: rolls.pop() })));
  expect(found.flat().filter(isState)).toEqual([]);
});

test("a clock is never taken for state, however coarse", () => {
  const clock = (msPerCall, start) => {
    const found = causes(({ time }) => {
      const now = Date.now() + start + time * msPerCall;
      return { seconds: Math.floor(now / 1000), text: new Date(now).toString(), iso: new Date(now).toISOString() };
    });
    expect(found.filter(isState)).toEqual([]);
  };
  fc.assert(fc.property(fc.integer({ min: 1, max: 60_000 }), fc.nat(60_000), clock), SEEDED);
});

test("a counter is found beside any other value that varies", () => {
  const beside = (noise) => {
    expect(causes(({ own, time }) => ({ noise: noise[time], own }))[0]).toBe("history");
  };
  fc.assert(fc.property(fc.array(fc.jsonValue(), { minLength: 24, maxLength: 24 }), beside), SEEDED);
});

test("a counter is found at the end of a long text, and beyond 2^53", () => {
  expect(causes(({ own }) => ({ text: `${"word ".repeat(5000)}${2n ** 60n + BigInt(own)}` }))).toEqual(["history"]);
});

test.each(["times", "timesCalled", "lifetime_calls", "elapsedMs"])("a counter named %s is no duration", (key) => {
  expect(causes(({ own }) => ({ [key]: own }))).toEqual(["history"]);
});

test("a counter that starts from the clock is no clock", () => {
  const now = Date.now();
  expect(causes(({ own, worker }) => ({ id: now + worker * 137 + own }))).toEqual(["counter"]);
});

test("an uptime is no counter, though each call takes as long as the last", () => {
  expect(causes(({ time, worker }) => ({ uptime: 6 - worker + time }))).toEqual(["duration"]);
});

test("a value that is random until a worker's first call has settled it is state", () => {
  expect(causes(({ own, time }) => ({ ticket: own === 1 ? `t${time}` : "none" }))).toEqual(["history"]);
});

test("shuffled items and keys are no state", () => {
  const turned = (time) => (time % 5 < 2 ? ["a", "b"] : ["b", "a"]);
  expect(causes(({ time }) => ({ items: turned(time) }))).toEqual(["order"]);
  expect(causes(({ time }) => Object.fromEntries(turned(time).map((key) => [key, 1])))).toEqual([]);
});

test("a total that grows unevenly in each worker is admitted to be unclear", () => {
  expect(causes(({ own, time }) => ({ total: own * 100 + ((time * 7) % 24) }))).toEqual(["growth"]);
});

test("a call that shows signs of life for ever is given up", async () => {
  const step = { call: { name: "busy", arguments: JsonObject.EMPTY } };
  const experiment = new Experiment([], [step], { timeoutMs: 1, progress: () => {} });
  const send = ({ cancellation }) => new Promise((_resolve, reject) => cancellation.onCancel(reject));
  await expect(experiment.run("given", true, () => ({ send }))).rejects.toThrow(StepFailure);
});
