// Compiles a tool's schema, and makes up for the places where the library or servers depart from JSON Schema.

import {
  compileSchema,
  draft04,
  draft06,
  draft07,
  draft2019,
  draft2020,
  extendDraft,
  type Keyword,
  type SchemaNode,
  settings,
} from "json-schema-library";
import { remotes as META_SCHEMAS } from "json-schema-library/remotes";
import { canonical } from "./canonical-json.js";
import { encode, type Json, toText } from "./json-text.js";
import { isPattern } from "./usable-schema.js";

/** A mistake in one of these changes no verdict. */
const ANNOTATION = /\/(deprecated|format|title|description|examples|readOnly|writeOnly)$/;

// By default, `_id` gets past additionalProperties.
settings.propertyBlacklist.length = 0;

/** The library's own takes a maximum of 0 for none. */
const MAXIMUM: Keyword = {
  id: "maximum",
  keyword: "maximum",
  addValidate: ({ schema }) => typeof schema.maximum === "number",
  validate: ({ node, data, pointer = "#" }) => {
    const { schema } = node;
    const fits =
      typeof data !== "number" ||
      data < schema.maximum ||
      (data === schema.maximum && schema.exclusiveMaximum !== true);
    return fits ? undefined : node.createError("maximum-error", { pointer, schema, value: data });
  },
};

/** The library's own compares each item with each other, and runs out of time on some thousands. */
const UNIQUE_ITEMS: Keyword = {
  id: "uniqueItems",
  keyword: "uniqueItems",
  addValidate: ({ schema }) => schema.uniqueItems === true,
  validate: ({ node, data, pointer = "#" }) => {
    const fits = !Array.isArray(data) || new Set(data.map((item) => canonical(encode(item)))).size === data.length;
    return fits
      ? undefined
      : node.createError("unique-items-error", { pointer, schema: node.schema, value: data }, "an item is repeated");
  },
};

/** The last one is the default. */
const DRAFTS = [draft04, draft06, draft07, draft2019, draft2020].map((draft) =>
  extendDraft(draft, { keywords: [MAXIMUM, UNIQUE_ITEMS] }),
);

/** It throws for a schema that is malformed. */
export function compile(text: Json): SchemaNode {
  const node = compileSchema(JSON.parse(toText(text), asServersMeanIt), {
    drafts: DRAFTS,
    formatAssertion: false,
    throwOnInvalidRef: true,
  });
  const fault = node.schemaErrors?.find(({ data }) => !ANNOTATION.test(data.pointer));
  if (fault) throw new Error(fault.message);
  // A tool that takes a schema as an argument may refer to the schema of schemas.
  if (/"\$ref"\s*:\s*"https?:\/\/json-schema\.org/.test(text))
    for (const meta of META_SCHEMAS) node.addRemoteSchema(meta.$id ?? meta.id, structuredClone(meta));
  return node;
}

/** Whether a schema fits the schema of its draft. One of a draft that is not known here passes. */
export function fitsItsDraft(schema: Record<string, unknown>): boolean {
  const draft = /draft\/2020-12|draft\/2019-09|draft-0[467]/.exec(String(schema.$schema ?? "draft/2020-12"))?.[0];
  const meta = META_SCHEMAS.find(({ $id, id }) => ($id ?? id).includes(`/${draft}/schema`));
  return !meta || compile(encode({ $schema: meta.$schema, $ref: meta.$id ?? meta.id })).validate(schema).valid;
}

function asServersMeanIt(_key: string, value: Record<string, unknown> | null): unknown {
  // Schemas that were made from OpenAPI allow null in this way.
  if (value?.nullable === true && typeof value.type === "string") value.type = [value.type, "null"];
  // Servers in other languages write patterns that are valid only without the u flag.
  const patterns = [value?.pattern, ...Object.keys(value?.patternProperties ?? {})];
  const foreign = patterns.some((pattern) => typeof pattern === "string" && !isPattern(pattern));
  // Hidden, since the object may be a `const` or part of an `enum`.
  return foreign ? Object.defineProperty(value, "regexFlags", { value: "" }) : value;
}
