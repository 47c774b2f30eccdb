import { describe, expect, test } from "vitest";
import { isLinearSchema } from "../../../../src/features/validation/linear-schema.ts";
import { mistakesIn } from "../../../../src/features/validation/mistakes.ts";

test.for([
  [
    { type: "object", properties: { a: { anyOf: [{ enum: [1] }, { items: { maxLength: 3 } }] } }, required: ["a"] },
    true,
  ],
  [{ properties: { pattern: { type: "string" } } }, true],
  [{ properties: { a: { items: [{ pattern: "a+" }] } } }, false],
  [{ additionalProperties: { uniqueItems: true } }, false],
  [{ anyOf: [{ $ref: "#" }] }, false],
  [{ allOf: Array.from({ length: 200 }, () => ({})) }, false],
])("checking against %j on the event loop is safe: %s", ([schema, safe]) => {
  expect(isLinearSchema(JSON.stringify(schema))).toBe(safe);
});

describe("a schema", () => {
  const verdict = (schema, value) => mistakesIn(JSON.stringify(value), JSON.stringify(schema));
  const ofX = (x, rest) => ({ type: "object", properties: { x }, ...rest });
  const DRAFT_7 = { $schema: "http://json-schema.org/draft-07/schema#" };
  const DRAFT_4 = { $schema: "http://json-schema.org/draft-04/schema#" };
  const N_IN_DRAFT_7 = { ...DRAFT_7, definitions: { n: { type: "number" } } };

  test.each([
    ["a 2020-12 tuple", ofX({ prefixItems: [{ type: "string" }] }), ["a"], [1], "arguments.x.0 must be string"],
    ["a draft-07 tuple", ofX({ items: [{ type: "string" }] }, DRAFT_7), ["a"], [1], "arguments.x.0 must be string"],
    ["a reference", ofX({ $ref: "#/$defs/n" }, { $defs: { n: { minimum: 1 } } }), 1, 0, "must be >= 1"],
    ["an enum", ofX({ enum: ["red", "blue"] }), "red", "green", '["red","blue"]'],
    ["a closed object", ofX({ additionalProperties: false }), {}, { typo: 1 }, '"typo"'],
    ["a decimal step", ofX({ multipleOf: 0.01 }), 19.99, 19.995, "multiple of 0.01"],
    ["a pattern from another language", ofX({ pattern: "^[\\w\\_]+\\-$" }), "a_-", "a", "must match pattern"],
    ["an unknown keyword or format", ofX({ type: "string", format: "odd", "x-own": 1 }), "a", 1, "must be string"],
    ["OpenAPI's nullable", ofX({ type: "string", nullable: true }), null, 1, "must be string"],
    ["a malformed annotation", ofX({ type: "string", deprecated: "yes" }), "a", 1, "must be string"],
    ["a closed object and _id", ofX({ additionalProperties: false }), {}, { _id: 1 }, '"_id"'],
    [
      "unique items",
      ofX({ uniqueItems: true }),
      [...Array(30_000).keys()],
      [
        { a: 1, b: 2 },
        { b: 2, a: 1 },
      ],
      "repeated",
    ],
    ["a bound of zero", ofX({ maximum: 0 }), 0, 1, "must be <= 0"],
    ["a draft-04 bound", ofX({ minimum: 1, exclusiveMinimum: true }, DRAFT_4), 2, 1, "must be > 1"],
    [
      "a keyword beside a draft-07 reference",
      ofX({ $ref: "#/definitions/n", maximum: 1 }, N_IN_DRAFT_7),
      5,
      "a",
      "number",
    ],
    [
      "a dynamic reference",
      ofX({ $dynamicRef: "#n" }, { $defs: { n: { $dynamicAnchor: "n", minimum: 1 } } }),
      1,
      0,
      ">= 1",
    ],
    ["a schema as an argument", ofX({ $ref: DRAFT_7.$schema }, DRAFT_7), { minLength: 1 }, { minLength: -1 }, ">= 0"],
    ["Ajv's $async", ofX({ type: "string" }, { $async: true }), "a", 1, "must be string"],
  ])("with %s is applied", (_, schema, good, bad, advice) => {
    expect(verdict(schema, { x: good })).toBeUndefined();
    expect(verdict(schema, { x: bad })).toContain(advice);
  });

  test("that finds many mistakes reports ten", () => {
    const text = verdict(ofX({ items: { type: "string" } }), { x: Array(500).fill(0) });
    expect(text.split("\n").slice(-2)).toEqual(["- arguments.x.9 must be string", "- and 490 more"]);
  });

  test.each([
    ["refers to another document", ofX({ $ref: "other.json" }), "a"],
    ["has a pattern that is none", ofX({ pattern: "(" }), "a"],
    ["meets over a million values", ofX({}), Array(1_000_001).fill(0)],
  ])("that %s stops the call, and names the setting", (_, schema, x) => {
    expect(verdict(schema, { x })).toMatch(/was not called.*validateArguments/);
  });
});
