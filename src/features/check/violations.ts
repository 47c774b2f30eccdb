import { runInNewContext } from "node:vm";
import type { Item } from "../../gateway/pages.js";
import { itemsIn } from "../../gateway/pages.js";
import { fitsItsDraft } from "../../json/compile-schema.js";
import type { JsonObject } from "../../json/json-object.js";
import { encode, type Json } from "../../json/json-text.js";
import { schemaErrors } from "../../json/schema-errors.js";
import { KINDS, METHODS } from "../../protocol/methods.js";
import { annotationsAreValid } from "../../protocol/mirrored-params.js";
import { COMPLETE, INPUT_REQUIRED, isToolError, PRIVATE, PUBLIC, type Reply } from "../../protocol/reply.js";
import { LEGACY_VERSIONS } from "../../protocol/versions.js";
import { serverInfoOf } from "../../upstream/dialects/greetings.js";
import type { Profile } from "../../upstream/profile.js";
import type { Warning } from "./report.js";

const RULES = {
  "stdout-noise": "It writes text to stdout that is not JSON-RPC. Logs belong on stderr.",
  "stray-answer": "It answers requests twice, or answers ones that were never sent.",
  "own-request": "It sends requests of its own, which a 2026-07-28 server must not.",
  "server-info": "Its serverInfo lacks a name or a version.",
  "protocol-version": "It answers initialize with no protocolVersion, or one that the gateway does not know.",
  "meta-placement": "It reads _meta beside params, not inside.",
  "undeclared-capability": "It serves what its capabilities leave out.",
  "list-refused": "It declares the capability, but refuses the list or does not answer it.",
  "list-order": "A list comes in changing order, which spoils clients' and models' caches.",
  "list-item": "A list is null, or has an item that lacks its name or URI.",
  "unknown-method": "It does not answer an unknown method with error -32601.",
  "result-type": "resultType is missing, or has a value that the protocol does not define.",
  "cache-hints": 'A result lacks a ttlMs of 0 or more, or a cacheScope of "public" or "private".',
  "empty-question": "An input_required result has neither inputRequests nor requestState.",
  "tool-content": "A tool's result has no content array.",
  "tool-output": "A tool's structuredContent is missing, or does not fit its outputSchema.",
  "tool-name": "A tool's name is not 1 to 128 letters, digits, dots, hyphens or underscores.",
  "tool-twice": "Two tools have the same name.",
  "input-schema": 'An inputSchema is not a valid JSON Schema with "type": "object".',
  "header-annotation": "An x-mcp-header is malformed, repeated or misplaced, so HTTP clients drop the tool.",
  "server-unavailable": "The gateway's list leaves out servers that did not answer.",
  "plain-http": "The address is plain HTTP beyond loopback, so tokens can be read on the way.",
} as const;

type Rule = keyof typeof RULES;

const KEPT_SUBJECTS = 100;

/** Collects violations of the specification: each rule once, with what broke it. */
export class Warnings {
  readonly #subjects = new Map<Rule, Set<string>>();

  add(rule: Rule, subject?: string): void {
    const subjects = this.#subjects.get(rule) ?? new Set();
    if (subject !== undefined && subjects.size < KEPT_SUBJECTS) subjects.add(subject);
    this.#subjects.set(rule, subjects);
  }

  list(): Warning[] {
    return [...this.#subjects].map(([rule, subjects]) => ({ rule, message: RULES[rule], subjects: [...subjects] }));
  }
}

export function inspectGreeting({ dialect, greeting, discovery }: Profile, warnings: Warnings): void {
  const info = serverInfoOf(greeting);
  if (info.string("name") === undefined || info.string("version") === undefined) warnings.add("server-info");
  if (dialect !== "legacy") inspectResult("server/discover", greeting, true, warnings);
  else if (!LEGACY_VERSIONS.includes(greeting.string("protocolVersion") ?? "")) warnings.add("protocol-version");
  for (const kind of KINDS) {
    if (discovery.object("capabilities")?.has(kind) && !greeting.object("capabilities")?.has(kind))
      warnings.add("undeclared-capability", kind);
  }
}

/** `result` is as the server wrote it, before a dialect has repaired it. */
export function inspectResult(name: string, result: JsonObject, modern: boolean, warnings: Warnings): void {
  const method = METHODS.get(name);
  if (!method) return;
  const type = result.get("resultType");
  if (modern && type === INPUT_REQUIRED && method.asks) {
    if (!result.has("inputRequests") && !result.has("requestState")) warnings.add("empty-question");
    return;
  }
  if (modern && type !== COMPLETE) warnings.add("result-type", name);
  if (modern && method.cacheable && !hasCacheHints(result)) warnings.add("cache-hints", name);
  if (name === "tools/call" && !result.get("content")?.startsWith("[")) warnings.add("tool-content");

  const { listing } = method;
  if (!listing) return;
  const items = itemsIn(result, listing);
  if (items.length !== result.items(listing.field)?.length || items.some(({ json }) => !json.has("name")))
    warnings.add("list-item", name);
  if (listing.kind !== "tools") return;
  for (const { id, json } of items) {
    if (json.object("inputSchema")?.string("type") !== "object") warnings.add("input-schema", id);
  }
}

function hasCacheHints(result: JsonObject): boolean {
  const ttl = result.parsed("ttlMs");
  const scope = result.get("cacheScope");
  return typeof ttl === "number" && ttl >= 0 && (scope === PUBLIC || scope === PRIVATE);
}

const TOOL_NAME = /^[A-Za-z0-9_.-]{1,128}$/;

type Schema = Record<string, unknown>;

/** `tools` holds every page's items, repeats included. */
export function inspectTools(tools: readonly Item[], warnings: Warnings): void {
  const seen = new Set<string>();
  for (const { id, json } of tools) {
    if (!TOOL_NAME.test(id)) warnings.add("tool-name", id);
    if (seen.has(id)) warnings.add("tool-twice", id);
    seen.add(id);
    const schema = json.parsed("inputSchema");
    if (!isSchema(schema) || !fitsItsDraft(schema)) warnings.add("input-schema", id);
    if (!annotationsAreValid(schema)) warnings.add("header-annotation", id);
  }
}

export function inspectOutput({ id, json }: Item, reply: Reply, warnings: Warnings): void {
  const schema = json.parsed("outputSchema");
  if (!isSchema(schema) || reply.kind === "error" || isToolError(reply)) return;
  const output = reply.body.get("structuredContent");
  if (output === undefined || (output !== "null" && !fits(output, encode(schema)))) warnings.add("tool-output", id);
}

function isSchema(value: unknown): value is Schema {
  return typeof value === "object" && value !== null;
}

/** Nothing fits a schema that cannot be applied. */
function fits(value: Json, schema: Json): boolean {
  try {
    // Only a script can be given a time limit, and a pattern can take for ever.
    return runInNewContext("errors()", { errors: () => schemaErrors(value, schema) }, { timeout: 1000 }).length === 0;
  } catch {
    return false;
  }
}
