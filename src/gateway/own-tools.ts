import { FLAT, JsonObject } from "../json/json-object.js";
import { JsonScanner, JsonWidthError } from "../json/json-scanner.js";
import { arrayOf, type Json } from "../json/json-text.js";
import type { Call } from "../protocol/call.js";
import type { Caller } from "../protocol/caller.js";
import { TOOLS } from "../protocol/methods.js";
import { type Reply, resultOf } from "../protocol/reply.js";
import type { Screen } from "./guard.js";
import { ownResult } from "./results.js";
import type { View } from "./view.js";

const LIST_TTL_MS = 60_000;
const MAX_ARGUMENTS = 100;

/** Tools that the gateway serves itself, beside its servers'. No policy rule or guard judges them. */
export interface OwnTools {
  /** What a call of one counts as, if not as a call in flight. With "none", it does not count toward the rate either. */
  readonly quota?: "streams" | "none";
  /** Their definitions, as the call's endpoint lists them. */
  list(call: Call, view: View): readonly Json[] | Promise<readonly Json[]>;
  /** Whether an endpoint lists them in place of its servers' tools. */
  replaceList?(endpoint: string | undefined): boolean;
  /** Whether a `tools/call` of this name is for one of them. */
  claim(name: string, call: Call, view: View): boolean;
  /** Whether a task is one of theirs, so that `run` gets the requests about it. */
  claimTask?(taskId: string): boolean;
  /** Whether a claimed call only asks for a result that this replica holds, or is still at work on. */
  collects?(call: Call): boolean;
  /** The call of another tool that a claimed call stands for, if it does. That one is then judged like any other. */
  unwrap?(call: Call): Call | undefined;
  run(call: Call, view: View): Promise<Reply>;
}

/** Stands between a client and `dispatch`, and may hand a tool's result over in another way than as the reply. */
export interface Delivery extends Screen {
  /** Dispatches the call itself, or gives undefined to leave it alone. */
  deliver(call: Call, view: View): Promise<Reply> | undefined;
  /** Whether a call on this endpoint may become a task. */
  makesTasks(view: View): boolean;
  /** What answers another replica's requests about something that is held here, while it is. */
  holderOf(id: string): ((call: Call) => Promise<Reply>) | undefined;
}

/** Answers `tools/list`. The gateway's own tools follow the servers' last page. */
export async function listTools(call: Call, view: View, sources: readonly OwnTools[]): Promise<Reply> {
  const reply = sources.some((source) => source.replaceList?.(call.endpoint))
    ? ownResult({ ttlMs: LIST_TTL_MS, cacheScope: "private", tools: [] })
    : await view.list(call, TOOLS);
  if (reply.kind === "error" || reply.body.string("nextCursor")) return reply;
  const own = (await Promise.all(sources.map((source) => source.list(call, view)))).flat();
  if (own.length === 0) return reply;
  return resultOf(reply.body.with(TOOLS.field, arrayOf([...(reply.body.items(TOOLS.field) ?? []), ...own])));
}

/** The name for one of the gateway's own tools. Outside a palette, the server may be known to have taken it. */
export function freeName(name: string, caller: Caller, view: View): string {
  const taken = view.serverOf(name)?.lists.catalog(caller).part(TOOLS).lastKnown?.has(name);
  return taken ? freeName(`gatehouse_${name}`, caller, view) : name;
}

/** The same, but it asks the server for its tools if they are not known. */
export async function findFreeName(name: string, call: Call, view: View): Promise<string> {
  const lists = view.serverOf(name)?.lists;
  if (lists && !lists.catalog(call.caller).part(TOOLS).current) await lists.refresh(call, TOOLS);
  return freeName(name, call.caller, view);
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
