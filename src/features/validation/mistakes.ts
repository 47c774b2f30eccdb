import { createContext, Script } from "node:vm";
import type { JsonError, SchemaNode } from "json-schema-library";
import { LRUCache } from "lru-cache";
import { isLarger } from "../../json/json-scanner.js";
import { decode, EMPTY_OBJECT, type Json } from "../../json/json-text.js";
import { messageOf } from "../../protocol/errors.js";
import { compile } from "./compile.js";

const SHOWN_MISTAKES = 10;
const SHOWN_CHARACTERS = 300;
const TIME_LIMIT_MS = 1000;
/** A parsed value takes up to thirty times the memory of its text, and parsing cannot be interrupted. */
const MAX_VALUES = 1_000_000;

/** The library's own messages repeat the value, which the model knows, and that may crowd out the advice. */
const ADVICE: Readonly<Record<string, (data: JsonError["data"]) => string>> = {
  "type-error": ({ expected }) => `must be ${expected}`,
  "required-property-error": ({ key }) => `must have required property '${key}'`,
  "no-additional-properties-error": ({ property }) => `is not a property of the schema: ${JSON.stringify(property)}`,
  "enum-error": ({ schema }) => `must be one of ${JSON.stringify(schema.enum)}`,
  "const-error": ({ schema }) => `must be ${JSON.stringify(schema.const)}`,
  "pattern-error": ({ pattern }) => `must match pattern "${pattern}"`,
  "minimum-error": ({ schema }) => `must be ${schema.exclusiveMinimum === true ? ">" : ">="} ${schema.minimum}`,
  "maximum-error": ({ schema }) => `must be ${schema.exclusiveMaximum === true ? "<" : "<="} ${schema.maximum}`,
  "exclusive-minimum-error": ({ schema }) => `must be > ${schema.exclusiveMinimum}`,
  "exclusive-maximum-error": ({ schema }) => `must be < ${schema.exclusiveMaximum}`,
  "multiple-of-error": ({ multipleOf }) => `must be a multiple of ${multipleOf}`,
  "any-of-error": ({ schema }) => `must match one of ${JSON.stringify(schema.anyOf)}`,
  "one-of-error": ({ schema }) => `must match exactly one of ${JSON.stringify(schema.oneOf)}`,
};

const compiled = new LRUCache<Json, SchemaNode>({
  max: 1000,
  maxSize: 4 * 1024 * 1024,
  sizeCalculation: (_node, text) => text.length,
});
// Only a script can be given a time limit, and a server's pattern can take for ever on a caller's text.
const sandbox = createContext({ task: undefined });
const runTask = new Script("task()");

/** Tells a model what to correct, or gives undefined if the arguments fit the schema. It may block for a second. */
export function mistakesIn(given: Json | undefined, schema: Json): string | undefined {
  const text = given === undefined || given === "null" ? EMPTY_OBJECT : given;
  if (isLarger(text, MAX_VALUES)) return notApplied(`the arguments hold more than ${MAX_VALUES} values`);
  let errors: JsonError[];
  try {
    sandbox.task = (): JsonError[] => nodeOf(schema).validate(decode(text)).errors;
    errors = runTask.runInContext(sandbox, { timeout: TIME_LIMIT_MS });
  } catch (error) {
    return notApplied(messageOf(error).slice(0, SHOWN_CHARACTERS));
  } finally {
    sandbox.task = undefined;
  }
  if (errors.length === 0) return undefined;
  const lines = errors.slice(0, SHOWN_MISTAKES).map((error) => `- ${describe(error).slice(0, SHOWN_CHARACTERS)}`);
  if (errors.length > lines.length) lines.push(`- and ${errors.length - lines.length} more`);
  return `The tool was not called. Correct these arguments and call it again:\n${lines.join("\n")}`;
}

function notApplied(cause: string): string {
  return `The tool was not called, because its inputSchema could not be applied: ${cause}. The operator can turn validateArguments off for this server.`;
}

function nodeOf(schema: Json): SchemaNode {
  const node = compiled.get(schema) ?? compile(schema);
  compiled.set(schema, node);
  return node;
}

function describe({ code, message, data }: JsonError): string {
  return `arguments${data.pointer.slice(1).replaceAll("/", ".")} ${ADVICE[String(code)]?.(data) ?? `is wrong: ${message}`}`;
}
