import fc from "fast-check";
import { expect, test } from "vitest";
import { Sealer } from "../../../src/secrets/seal.ts";
import { Secrets } from "../../../src/secrets/secret.ts";
import { secrets, takeClock } from "../auth/setup.js";

const sealer = new Sealer(secrets, "session");
const seeded = { seed: 20260728, numRuns: 300 };
const bindings = fc.array(fc.string({ unit: "binary" }), { maxLength: 3 });

test("any JSON value comes back from a seal that is safe in a header", () => {
  const holds = fc.property(fc.jsonValue({ stringUnit: "binary" }), bindings, (value, binding) => {
    const seal = sealer.seal(value, binding, 60_000);
    expect(seal).toMatch(/^[\w-]+$/);
    expect(JSON.stringify(sealer.open(seal, binding))).toBe(JSON.stringify(value));
  });
  fc.assert(holds, seeded);
});

test("a seal with any character changed, added or removed does not open", () => {
  const edits = fc.record({ at: fc.nat(), removed: fc.nat(2), added: fc.string({ maxLength: 2 }) });
  const holds = fc.property(fc.string(), edits, (value, { at, removed, added }) => {
    const seal = sealer.seal(value, [], 60_000);
    const edited = [...seal].toSpliced(at % (seal.length + 1), removed, added).join("");
    expect(sealer.open(edited, [])).toBe(edited === seal ? value : undefined);
  });
  fc.assert(holds, { ...seeded, numRuns: 2000 });
});

test.each(["a", "ab", "abc"])("the spare bits at the end of a seal of %j count too", (value) => {
  const seal = sealer.seal(value, [], 60_000);
  const spellings = Array.from({ length: 128 }, (_, code) => seal.slice(0, -1) + String.fromCharCode(code));
  expect([...spellings, `${seal}=`].filter((text) => sealer.open(text, []) !== undefined)).toEqual([seal]);
});

test("a seal opens under its own binding only", () => {
  const holds = fc.property(bindings, bindings, (one, other) => {
    fc.pre(JSON.stringify(one) !== JSON.stringify(other));
    expect(sealer.open(sealer.seal(1, one, 60_000), other)).toBeUndefined();
  });
  const examples = [
    [
      ["ab", "c"],
      ["a", "bc"],
    ],
    [["a,b"], ["a", "b"]],
    [[""], []],
    [["\ud800"], ["\ud801"]],
  ];
  fc.assert(holds, { ...seeded, examples });
});

test("a seal shows neither its value nor its binding, and never repeats", () => {
  const [one, two] = [0, 1].map(() => sealer.seal("plain-value", ["plain-principal"], 60_000));
  expect(Buffer.from(one, "base64url").includes("plain-")).toBe(false);
  expect(one).not.toBe(two);
});

test("a seal for one purpose does not open for another", () => {
  expect(new Sealer(secrets, "hop").open(sealer.seal(1, [], 60_000), [])).toBeUndefined();
});

test("a seal stops opening when its time is up", () => {
  const advance = takeClock();
  const seal = sealer.seal(1, [], 30_000);
  advance(29_999);
  expect(sealer.open(seal, [])).toBe(1);
  advance(1);
  expect(sealer.open(seal, [])).toBeUndefined();
});

test("during a rotation the previous secret opens seals and the current one makes them", () => {
  const [before, during, after] = [["old"], ["new", "old"], ["new"]].map((s) => new Sealer(new Secrets(...s), "task"));
  const [early, late] = [before, during].map((maker) => maker.seal(1, [], 60_000));
  expect([during, after].map((opener) => opener.open(early, []))).toEqual([1, undefined]);
  expect([before, after].map((opener) => opener.open(late, []))).toEqual([undefined, 1]);
});

test("a value of 40 MB comes back whole", () => {
  const value = "0123456789".repeat(4_000_000);
  expect(sealer.open(sealer.seal(value, [], 60_000), []) === value).toBe(true);
});
