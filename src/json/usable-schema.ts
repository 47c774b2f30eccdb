import { decode, type Json } from "./json-text.js";
import { isRecord } from "./parse-object.js";

type Schema = Record<string, unknown>;

const TYPES = new Set<unknown>(["null", "boolean", "object", "array", "number", "string", "integer"]);
const MAPS = ["properties", "patternProperties", "$defs", "definitions"];
const LISTS = ["allOf", "anyOf", "oneOf"];
const NESTED = ["additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"];
const BOUNDS = ["imum", "Length", "Items", "Properties"].flatMap((bound) => [`min${bound}`, `max${bound}`]);
const NUMBERS = [...BOUNDS, "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];

/**
 * Whether the official legacy client's validator would compile a schema. This looks for the mistakes that stop it,
 * since compiling every schema here would hold up all callers for longer than any list takes.
 */
export function isUsableSchema(text: Json): boolean {
  const root = decode(text) as Schema;
  const usable = (schema: unknown): boolean => {
    if (!isRecord(schema)) return typeof schema === "boolean";
    const inner = [
      ...MAPS.flatMap((key) => Object.values(schema[key] ?? {})),
      ...[...LISTS, "items"].flatMap((key) => (key in schema ? schema[key] : [])),
      ...NESTED.filter((key) => key in schema).map((key) => schema[key]),
    ];
    return hasUsableKeywords(schema, root) && inner.every(usable);
  };
  return usable(root);
}

function hasUsableKeywords(schema: Schema, root: Schema): boolean {
  const holds = (keys: readonly string[], fits: (value: unknown) => boolean): boolean =>
    keys.every((key) => !(key in schema) || fits(schema[key]));
  return (
    !("id" in schema) &&
    holds(["type"], (type) => [type ?? []].flat().every((one) => TYPES.has(one))) &&
    holds(["nullable"], () => "type" in schema) &&
    holds(NUMBERS, (value) => typeof value === "number") &&
    holds([...LISTS, "required"], Array.isArray) &&
    holds(["enum"], (values) => Array.isArray(values) && values.length > 0) &&
    holds(["format"], (value) => typeof value === "string") &&
    holds(["uniqueItems"], (value) => typeof value === "boolean") &&
    holds(MAPS, isRecord) &&
    holds(["pattern"], isPattern) &&
    holds(["patternProperties"], (map) => Object.keys(map as Schema).every(isPattern)) &&
    holds(["$ref"], (ref) => typeof ref === "string" && resolves(ref, root))
  );
}

/** Whether JavaScript reads it with the `u` flag, as validators do. */
export function isPattern(pattern: unknown): boolean {
  try {
    return typeof pattern === "string" && Boolean(new RegExp(pattern, "u"));
  } catch {
    return false;
  }
}

/** An anchor, or an address in a schema that has an address itself, is taken on trust. */
function resolves(ref: string, root: Schema): boolean {
  if (!ref.startsWith("#/")) return ref.startsWith("#") || "$id" in root;
  try {
    const steps = ref.split("/").slice(1).map(decodeURIComponent);
    const keys = steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
    return keys.reduce<unknown>((holder, key) => (holder as Schema)[key], root) !== undefined;
  } catch {
    return false;
  }
}
