import { decode, type Json } from "../../json/json-text.js";

const MAX_SCHEMA_BYTES = 16 * 1024;
/** Every value may be tried against each of them. */
const MAX_SUBSCHEMAS = 100;

/** Keywords that hold no schema, and read a value once at most. */
const PLAIN = new Set([
  ...["$schema", "$comment", "title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"],
  ...["type", "nullable", "required", "enum", "const", "format", "x-mcp-header"],
  ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
  ...["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"],
]);
/** Keywords that hold a schema, or a list of them. */
const NESTING = new Set(["items", "prefixItems", "additionalProperties", "propertyNames", "anyOf", "allOf"]);

/**
 * Whether checking against a schema takes time in proportion to the value. Any keyword that is not listed here may
 * not, such as `pattern`, `$ref` or `uniqueItems`.
 */
export function isLinearSchema(text: Json): boolean {
  let subschemas = 0;
  const isLinear = (schema: unknown): boolean => {
    if (++subschemas > MAX_SUBSCHEMAS) return false;
    if (typeof schema !== "object" || schema === null) return typeof schema === "boolean";
    return Object.entries(schema).every(([keyword, value]) => {
      if (keyword === "properties") return Object.values(value ?? {}).every(isLinear);
      return NESTING.has(keyword) ? [value].flat().every(isLinear) : PLAIN.has(keyword);
    });
  };
  return text.length <= MAX_SCHEMA_BYTES && isLinear(decode(text));
}
