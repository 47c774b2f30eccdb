import type { JsonError, SchemaNode } from "json-schema-library";
import { LRUCache } from "lru-cache";
import { compile } from "./compile-schema.js";
import { isLarger } from "./json-scanner.js";
import { decode, type Json } from "./json-text.js";

/** A parsed value takes up to thirty times the memory of its text, and parsing cannot be interrupted. */
const MAX_VALUES = 1_000_000;

const compiled = new LRUCache<Json, SchemaNode>({
  max: 1000,
  maxSize: 4 * 1024 * 1024,
  sizeCalculation: (_node, text) => text.length,
});

/** Where a value departs from a JSON Schema. It throws if it cannot tell, and has no time limit. */
export function schemaErrors(value: Json, schema: Json): JsonError[] {
  if (isLarger(value, MAX_VALUES)) throw new Error(`there are more than ${MAX_VALUES} values to check`);
  let node = compiled.get(schema);
  if (!node) {
    node = compile(schema);
    // A copy, since a slice would keep the whole list in memory.
    compiled.set(structuredClone(schema), node);
  }
  return node.validate(decode(value)).errors;
}
