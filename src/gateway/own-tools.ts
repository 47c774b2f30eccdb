import { FLAT, JsonObject } from "../json/json-object.js";
import { JsonScanner, JsonWidthError } from "../json/json-scanner.js";
import { arrayOf, type Json } from "../json/json-text.js";
import type { Call } from "../protocol/call.js";
import { TOOLS } from "../protocol/methods.js";
import { type Reply, resultOf } from "../protocol/reply.js";
import { ownResult } from "./results.js";
import type { View } from "./view.js";

const LIST_TTL_MS = 60_000;
const MAX_ARGUMENTS = 100;

/** Tools that the gateway serves itself, beside its servers'. No policy rule or guard judges them. */
export interface OwnTools {
  /** Their definitions, as the call's endpoint lists them. */
  list(call: Call, view: View): readonly Json[];
  /** Whether an endpoint lists them in place of its servers' tools. */
  replaceList?(endpoint: string | undefined): boolean;
  /** Whether a `tools/call` of this name is for one of them. */
  claim(name: string, call: Call, view: View): boolean;
  /** The call of another tool that a claimed call stands for, if it does. That one is then judged like any other. */
  unwrap?(call: Call): Call | undefined;
  run(call: Call, view: View): Promise<Reply>;
}

/** Answers `tools/list`. The gateway's own tools follow the servers' last page. */
export async function listTools(call: Call, view: View, sources: readonly OwnTools[]): Promise<Reply> {
  const reply = sources.some((source) => source.replaceList?.(call.endpoint))
    ? ownResult({ ttlMs: LIST_TTL_MS, cacheScope: "private", tools: [] })
    : await view.list(call, TOOLS);
  if (reply.kind === "error" || reply.body.string("nextCursor")) return reply;
  const own = sources.flatMap((source) => source.list(call, view));
  if (own.length === 0) return reply;
  return resultOf(reply.body.with(TOOLS.field, arrayOf([...(reply.body.items(TOOLS.field) ?? []), ...own])));
}

/** Arguments may have millions of keys, so the gateway's own tools read no more than a few. Too many count as none. */
export function ownArguments({ params }: Call): JsonObject {
  const given = params.get("arguments");
  try {
    return given?.startsWith("{") ? JsonObject.scan(new JsonScanner(given), FLAT, MAX_ARGUMENTS) : JsonObject.EMPTY;
  } catch (error) {
    if (error instanceof JsonWidthError) return JsonObject.EMPTY;
    throw error;
  }
}
