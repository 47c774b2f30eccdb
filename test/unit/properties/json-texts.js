// JSON in all its spellings, as bytes. JSON.stringify would give one spelling only, and never a repeated key.
import fc from "fast-check";
import { anyByte, damaged, toBytes } from "./holds.js";

const space = fc.constantFrom("", "", "", " ", "\t", "\n", "\r\n", " \r ");
const spaced = (arbitrary) => fc.tuple(space, arbitrary, space).map((parts) => parts.join(""));
const joined = (open, items, close) =>
  fc.tuple(fc.array(items, { maxLength: 5 }), space).map(([all, gap]) => open + (all.join(",") || gap) + close);

const piece = fc.oneof(
  fc.constantFrom("a", "id", "é", "世", "🙂", "\u2028", "\x7f", "{", "]", ",", ":", " "),
  fc.constantFrom('\\"', "\\\\", "\\/", "\\b", "\\f", "\\n", "\\r", "\\t", "\\u0061", "\\u00E9", "\\ud83d", "\\u0000"),
  // The scanner changes its method at 64 bytes.
  fc.integer({ min: 58, max: 70 }).map((length) => "x".repeat(length)),
  fc.string({ unit: "binary", maxLength: 3 }).map((text) => JSON.stringify(text).slice(1, -1)),
);
const string = fc.array(piece, { maxLength: 4 }).map((pieces) => toBytes(`"${pieces.join("")}"`));
const number = fc.stringMatching(/^-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,20})?([eE][+-]?[0-9]{1,3})?$/);
const commonKey = fc.constantFrom('"a"', '"\\u0061"', '"A"', '""', '"__proto__"', toBytes('"é"'), '"\\u00e9"');

export const keyText = fc.oneof(commonKey, string);

export const { value: valueText, object: objectText } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom("true", "false", "null"),
    number,
    string,
    tie("array"),
    tie("object"),
  ),
  array: joined("[", spaced(tie("value")), "]"),
  object: joined(
    "{",
    fc.tuple(spaced(keyText), spaced(tie("value"))).map((pair) => pair.join(":")),
    "}",
  ),
}));

export const validText = spaced(fc.oneof(valueText, objectText));

const token = fc.constantFrom(...'{}[],:"\\-+.eE019 \n\t\f\v\0', "true", "null", "NaN", "\\u12", "\\x", "\xef\xbb\xbf");

export const doubtfulText = fc.oneof(
  { arbitrary: damaged(validText, fc.oneof(token, anyByte)), weight: 3 },
  fc.array(token, { maxLength: 8 }).map((tokens) => tokens.join("")),
);
