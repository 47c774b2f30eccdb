import type { JsonError } from "json-schema-library";
import { EMPTY_OBJECT, type Json } from "../../json/json-text.js";
import { schemaErrors } from "../../json/schema-errors.js";
import { messageOf } from "../../protocol/errors.js";

const SHOWN_MISTAKES = 10;
const SHOWN_CHARACTERS = 300;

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

/** Tells a model what to correct, or gives undefined if the arguments fit the schema. */
export function mistakesIn(given: Json | undefined, schema: Json): string | undefined {
  let errors: JsonError[];
  try {
    errors = schemaErrors(given === undefined || given === "null" ? EMPTY_OBJECT : given, schema);
  } catch (error) {
    return notApplied(messageOf(error).slice(0, SHOWN_CHARACTERS));
  }
  if (errors.length === 0) return undefined;
  const lines = errors.slice(0, SHOWN_MISTAKES).map((error) => `- ${describe(error).slice(0, SHOWN_CHARACTERS)}`);
  if (errors.length > lines.length) lines.push(`- and ${errors.length - lines.length} more`);
  return `The tool was not called. Correct these arguments and call it again:\n${lines.join("\n")}`;
}

function notApplied(cause: string): string {
  return `The tool was not called, because its inputSchema could not be applied: ${cause}. The operator can turn validateArguments off for this server.`;
}

function describe({ code, message, data }: JsonError): string {
  return `arguments${data.pointer.slice(1).replaceAll("/", ".")} ${ADVICE[String(code)]?.(data) ?? `is wrong: ${message}`}`;
}
