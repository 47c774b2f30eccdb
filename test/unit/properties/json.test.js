import fc from "fast-check";
import { expect } from "vitest";
import { canonical } from "../../../src/json/canonical-json.ts";
import { FLAT, JsonObject, parseMessage } from "../../../src/json/json-object.ts";
import { JsonDepthError, JsonSyntaxError } from "../../../src/json/json-scanner.ts";
import { holds, toText } from "./holds.js";
import { doubtfulText, keyText, objectText, validText, valueText } from "./json-texts.js";

const DEEP = () => DEEP;
const outline = fc.constantFrom(FLAT, DEEP);
const parse = (bytes) => JSON.parse(toText(bytes));
const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

/** Anything but the expected kind of refusal is a fault. */
function accepts(read, Refusal) {
  try {
    read();
    return true;
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
}

function expectSameFields(object, expected) {
  expect(new Set(object.members.map(({ key }) => key))).toEqual(new Set(Object.keys(expected)));
  for (const [key, value] of Object.entries(expected)) {
    expect(object.has(key)).toBe(true);
    expect(object.parsed(key)).toEqual(value);
    expect(object.string(key)).toBe(typeof value === "string" ? value : undefined);
    expect(object.items(key)?.map(parse)).toEqual(Array.isArray(value) ? value : undefined);
    if (isObject(value)) expectSameFields(object.object(key), value);
    else expect(object.object(key)).toBeUndefined();
  }
}

holds(
  "the scanner accepts exactly what JSON.parse accepts",
  fc.property(fc.oneof(validText, { arbitrary: doubtfulText, weight: 4 }), outline, (bytes, shape) => {
    expect(accepts(() => parseMessage(bytes, shape), JsonSyntaxError)).toBe(accepts(() => parse(bytes), SyntaxError));
  }),
  {
    numRuns: 3000,
    examples: ['{"a":1\n2}', '{"a":"\n"}', "{]", "[}", '{"a":1,}', "01", "-", "1.", ""].map((text) => [text, FLAT]),
  },
);

holds(
  "every field reads as JSON.parse reads it",
  fc.property(fc.oneof(objectText, validText, doubtfulText), outline, (bytes, shape) => {
    if (!accepts(() => parse(bytes), SyntaxError)) return;
    const [message, expected] = [parseMessage(bytes, shape), parse(bytes)];
    if (isObject(expected)) expectSameFields(message, expected);
    else expect(message).toBeUndefined();
  }),
);

holds(
  "a message keeps every byte but its line breaks",
  fc.property(objectText, outline, (bytes, shape) => {
    expect(parseMessage(bytes, shape).toJson()).toBe(bytes.replace(/[\r\n]/g, ""));
  }),
);

holds(
  "nesting is refused exactly when it passes the limit",
  fc.property(validText, outline, fc.integer({ min: 1, max: 5 }), (bytes, shape, limit) => {
    // Counted in the text, because JSON.parse forgets the first value of a repeated key.
    let [depth, deepest] = [0, 0];
    for (const [token] of bytes.matchAll(/"(?:[^"\\]|\\.)*"|[[\]{}]/g)) {
      depth += Number("[{".includes(token)) - Number("]}".includes(token));
      deepest = Math.max(deepest, depth);
    }
    expect(accepts(() => parseMessage(bytes, shape, limit), JsonDepthError)).toBe(deepest <= limit);
  }),
);

const edits = fc.array(fc.tuple(keyText.map(parse), fc.option(valueText, { freq: 2 })), { maxLength: 5 });

holds(
  "edits act as they do on a parsed object, and leave other members' bytes alone",
  fc.property(objectText, edits, (bytes, steps) => {
    const original = JsonObject.from(bytes);
    const expected = new Map(Object.entries(parse(bytes)));
    let object = original;
    for (const [key, value] of steps) {
      object = value === null ? object.without(key) : object.with(key, value);
      if (value === null) expected.delete(key);
      else expected.set(key, parse(value));
    }
    expectSameFields(object, Object.fromEntries(expected));
    expect(new Map(Object.entries(parse(object.toJson('"added later":1'))))).toEqual(expected.set("added later", 1));

    const untouched = ({ members }) =>
      members.filter(({ key }) => !steps.some(([edited]) => edited === key)).map(({ text }) => text);
    expect(untouched(JsonObject.from(object.toJson()))).toEqual(untouched(original));
    expect(original.toJson()).toBe(bytes);
  }),
);

/** The spelling that the digest in a `requestState` is made from, written the plain way. */
function spelling(value) {
  if (Array.isArray(value)) return `[${value.map((item) => `${spelling(item)},`).join("")})`;
  if (!isObject(value)) return JSON.stringify(value);
  const keys = Object.keys(value).map((key) => JSON.stringify(key));
  return `{${keys.sort().reduce((text, key) => `${text}${key}${spelling(value[JSON.parse(key)])},`, "")})`;
}

holds(
  "a value has one canonical spelling, whatever its layout and size",
  fc.property(fc.jsonValue(), fc.constantFrom(0, 2), (value, indent) => {
    const bytes = Buffer.from(JSON.stringify(value, null, indent)).toString("latin1");
    expect(canonical(bytes)).toBe(spelling(value));
  }),
  { examples: [[{ b: Array.from({ length: 3000 }, (_, index) => index), a: ["x".repeat(300), 1] }, 0]] },
);
