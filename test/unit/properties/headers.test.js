import fc from "fast-check";
import { expect } from "vitest";
import { readAccept } from "../../../src/http/request-headers.ts";
import { decodeHeaderValue, readMcpHeaders } from "../../../src/protocol/header-agreement.ts";
import { base64Header, headerValue } from "../../support/raw-clients.js";
import { anyByte, damaged, holds } from "./holds.js";

const plainText = fc.string({ unit: "binary" });
const text = fc.oneof(
  fc.string(),
  plainText,
  plainText.map(base64Header),
  plainText.map((rest) => `\ufeff${rest}`),
);

holds(
  "any text comes back from the header that a client makes of it",
  fc.property(text, (value) => {
    expect(decodeHeaderValue(headerValue(value))).toBe(value);
    expect(decodeHeaderValue(base64Header(value))).toBe(value);
  }),
);

const wrappedBytes = fc.uint8Array().map(base64Header);
const nearMiss = damaged(text.map(base64Header), fc.oneof(fc.constantFrom(..."=?-_+/ \tAB"), anyByte));

holds(
  "a header is refused, or is plain ASCII, or is the one encoding of its text",
  fc.property(fc.oneof(wrappedBytes, nearMiss, fc.string({ unit: anyByte })), (header) => {
    const decoded = decodeHeaderValue(header);
    const wrapped = header.length >= "=?base64??=".length && header.startsWith("=?base64?") && header.endsWith("?=");
    const printable = [...header].every((character) => character === "\t" || (character >= " " && character <= "~"));
    if (!wrapped) expect(decoded).toBe(printable ? header : undefined);
    else if (decoded !== undefined) expect(base64Header(decoded)).toBe(header);
  }),
  { numRuns: 2000 },
);

const name = fc.mixedCase(fc.constantFrom("mcp-name", "mcp-method", "mcp-param-a", "x-mcp-name", "accept"));

holds(
  "an Mcp-* header has a value only if it came once, in any letter case",
  fc.property(fc.array(fc.tuple(name, fc.oneof(name, fc.string()))), (pairs) => {
    const expected = ["mcp-name", "mcp-method", "mcp-param-a"].flatMap((key) => {
      const [first, second] = pairs.filter(([given]) => given.toLowerCase() === key);
      return first ? [[key, second ? null : first[1]]] : [];
    });
    expect(new Map(readMcpHeaders(pairs.flat()))).toEqual(new Map(expected));
  }),
);

const RANGES = ["application/json", "application/*", "text/event-stream", "text/*", "*/*", "text/html"];
const range = fc.record({
  type: fc.mixedCase(fc.constantFrom(...RANGES)),
  weight: fc.constantFrom("", ";q=1", "; q=0.001", ";charset=utf-8", ";q=0", " ;Q=0.000"),
});

holds(
  "the most specific range of Accept decides each type",
  fc.property(fc.uniqueArray(range, { minLength: 1, selector: ({ type }) => type.toLowerCase() }), (ranges) => {
    const takes = (...types) => {
      const decisive = types.map((wanted) => ranges.find(({ type }) => type.toLowerCase() === wanted)).find(Boolean);
      return decisive !== undefined && !decisive.weight.endsWith("0");
    };
    const json = takes("application/json", "application/*", "*/*");
    const stream = takes("text/event-stream", "text/*", "*/*");
    const read = () => readAccept(ranges.map(({ type, weight }) => type + weight).join(" , "));
    if (json || stream) expect(read()).toEqual({ json, stream });
    else expect(read).toThrow("accepts neither");
  }),
);
