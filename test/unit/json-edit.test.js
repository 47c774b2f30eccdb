import fc from "fast-check";
import { parse } from "jsonc-parser";
import { expect, test } from "vitest";
import { addMembers, editJson } from "../../src/config/json-edit.ts";

test.each([
  ["{}\n", ["a", "b"], [1, "x"], '{\n  "a": {\n    "b": [1, "x"]\n  }\n}\n'],
  ['{\r\n\t"a": 1 // one\r\n}', ["b"], { c: 2 }, '{\r\n\t"a": 1, // one\r\n\t"b": {\r\n\t\t"c": 2\r\n\t}\r\n}'],
  ['{\n  "a":   1,\n  // end\n}', ["b"], 2, '{\n  "a":   1,\n  // end\n  "b": 2,\n}'],
  ['{ "a": ["x" /* kept */] }', ["a", 1], "y", '{ "a": ["x", /* kept */ "y"] }'],
  ['{ "a": 1 /* kept */ }', ["a"], 2, '{ "a": 2 /* kept */ }'],
  ['{\n  "a": 1, // one\n  // two\n  "b": 2\n}', ["b"], undefined, '{\n  "a": 1 // one\n  // two\n}'],
  ['{\n  "a": 1,\n  // two\n  "b": 2,\n}', ["a"], undefined, '{\n  // two\n  "b": 2,\n}'],
  ['{ "a": ["x", "y"] }', ["a", 0], undefined, '{ "a": ["y"] }'],
  ['{ "a": 1, "b": 2, "c": 3 }', ["b"], undefined, '{ "a": 1, "c": 3 }'],
])("%j with %j set to %j keeps the rest", (text, path, value, expected) => {
  expect(editJson(text, path, value)).toBe(expected);
});

test.each(["{}", '{ "s": {} }', '{ "s": { "a": 1 } }', '{\r\n\t"s": {\r\n\t\t"a": 1, // one\r\n\t}\r\n}'])(
  "members that are added to %j at once are laid out as they are one by one",
  (text) => {
    const members = new Map(Object.entries({ b: { c: 2 }, d: 3 }));
    const oneByOne = [...members].reduce((edited, [key, value]) => editJson(edited, ["s", key], value), text);
    expect(addMembers(text, ["s"], members)).toBe(oneByOne);
  },
);

test("whatever the layout, an edit changes one value and loses no comment", () => {
  const gap = fc.constantFrom("", " ", "\n  ", "\r\n\t", " /*c*/ ", " //c\n");
  const member = fc.tuple(gap, gap);
  const property = fc.property(
    fc.array(member, { maxLength: 3 }),
    fc.boolean(),
    gap,
    fc.nat(3),
    fc.option(fc.jsonValue({ maxDepth: 2 }), { nil: undefined }),
    (members, trailing, last, index, value) => {
      const body = members.map(([before, after], at) => `${before}"k${at}": ${at}${after}`).join(",");
      const text = `{${body}${trailing && body ? "," : ""}${last}}`;
      const edited = editJson(text, [`k${index}`], value);
      const errors = [];
      const expected = JSON.parse(JSON.stringify({ ...parse(text), [`k${index}`]: value }));
      expect([parse(edited, errors, { allowTrailingComma: true }), errors]).toEqual([expected, []]);
      expect(edited.match(/\/[*/]c/g)).toEqual(text.match(/\/[*/]c/g));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
