import { createContext, Script } from "node:vm";
import type { JsonError, SchemaNode } from "json-schema-library";
import { LRUCache } from "lru-cache";
import { compile } from "./compile-schema.js";
import { isLarger } from "./json-scanner.js";
import { decode, type Json } from "./json-text.js";

const TIME_LIMIT_MS = 1000;
/** A parsed value takes up to thirty times the memory of its text, and parsing cannot be interrupted. */
const MAX_VALUES = 1_000_000;

const compiled = new LRUCache<Json, SchemaNode>({
  max: 1000,
  maxSize: 4 * 1024 * 1024,
  sizeCalculation: (_node, text) => text.length,
});
// Only a script can be given a time limit, and a server's pattern can take for ever on a caller's text.
const context = createContext({ task: undefined });
const runTask = new Script("task()");

/** Where a value departs from a JSON Schema. It throws if the schema is malformed, and has no time limit. */
export function schemaErrors(value: Json, schema: Json): JsonError[] {
  let node = compiled.get(schema);
  if (!node) {
    node = compile(schema);
    // A copy, since a slice would keep the whole list in memory.
    compiled.set(structuredClone(schema), node);
  }
  return node.validate(decode(value)).errors;
}

/** The same, for any schema and value. It may block for a second, and throws if that is not enough. */
export function schemaErrorsInTime(value: Json, schema: Json): JsonError[] {
  if (isLarger(value, MAX_VALUES)) throw new Error(`there are more than ${MAX_VALUES} values to check`);
  try {
    context.task = (): JsonError[] => schemaErrors(value, schema);
    return runTask.runInContext(context, { timeout: TIME_LIMIT_MS });
  } finally {
    context.task = undefined;
  }
}
