import { JsonObject } from "../../json/json-object.js";
import { encode } from "../../json/json-text.js";
import { type Question, ROOTS, SAMPLING } from "../../protocol/questions.js";

const TEXT = "gatehouse check";
const LONGEST_TEXT = 10_000;
const FORMATS = new Map([
  ["email", "check@example.com"],
  ["uri", "https://example.com/"],
  ["date", "2000-01-01"],
  ["date-time", "2000-01-01T00:00:00Z"],
]);

/** The same answer every time, so that results can be compared. No page is opened and no model is asked. */
export function answerTo({ method, params }: Question, given: JsonObject): JsonObject {
  if (method === ROOTS) return JsonObject.of({ roots: [] });
  if (method === SAMPLING) {
    const content = { type: "text", text: TEXT };
    return JsonObject.of({ role: "assistant", content, model: "none", stopReason: "endTurn" });
  }
  const accepted = JsonObject.of({ action: "accept" });
  if (params.string("mode") === "url") return accepted;
  const form = params.object("requestedSchema");
  let content = JsonObject.EMPTY;
  for (const { key, value } of form?.object("properties")?.members ?? []) {
    const field = JsonObject.from(value) ?? JsonObject.EMPTY;
    content = content.with(key, given.get(key) ?? field.get("default") ?? encode(plainestValue(field)));
  }
  return accepted.with("content", content);
}

function plainestValue(field: JsonObject): unknown {
  const bound = (key: string, otherwise: number): number => Number(field.get(key) ?? otherwise);
  const [choice] = choicesOf(field);
  if (choice !== undefined) return choice;
  switch (field.string("type")) {
    // A yes may confirm something that the user would not, so it takes --answer.
    case "boolean":
      return false;
    case "number":
    case "integer":
      return Math.min(bound("maximum", Number.POSITIVE_INFINITY), Math.max(bound("minimum", 1), 1));
    case "array":
      return choicesOf(field.object("items") ?? JsonObject.EMPTY).slice(0, bound("minItems", 1));
    default: {
      const text = TEXT.padEnd(Math.min(bound("minLength", 0), LONGEST_TEXT), ".");
      return FORMATS.get(field.string("format") ?? "") ?? text.slice(0, bound("maxLength", LONGEST_TEXT));
    }
  }
}

function choicesOf(field: JsonObject): unknown[] {
  const plain = field.parsed("enum");
  if (Array.isArray(plain)) return plain;
  return (field.items("oneOf") ?? field.items("anyOf") ?? []).map((choice) => JsonObject.from(choice)?.parsed("const"));
}
