import { expect, test } from "vitest";
import { faultsOf } from "../../../scripts/conformance/baseline.mjs";

const judge = (scored, unscored = {}) => {
  const outcomes = (verdicts) => Object.entries(verdicts).map(([name, verdict]) => ({ name, verdict }));
  return faultsOf({ scenarios: 2, allowed: { b: "warned" }, scored: outcomes(scored), unscored: outcomes(unscored) });
};

test.each(["warned", "passed"])("a conformance run is good when a scenario that may warn has %s", (b) => {
  expect(judge({ a: "passed", b })).toEqual([]);
});

test.each(["warned", "skipped", "failed"])("a scenario that has newly %s fails the run, scored or not", (verdict) => {
  expect(judge({ a: verdict, b: "warned" }, { c: verdict })).toEqual(["a", "c"]);
});

test("a scenario that is worse than allowed, or missing, fails the run", () => {
  expect(judge({ b: "failed" })).toEqual(["b", "1 scenarios were scored, not 2"]);
});
