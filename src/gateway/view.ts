import type { JsonObject } from "../json/json-object.js";
import type { Call } from "../protocol/call.js";
import { GatewayError, quote } from "../protocol/errors.js";
import { type Kind, type Listing, PROMPTS, TOOLS } from "../protocol/methods.js";
import type { Reply } from "../protocol/reply.js";
import type { Backend } from "./backend.js";
import type { Policy } from "./policy/policy.js";

/** A tool, prompt or resource, by its server and that server's own name for it. */
export interface Target {
  readonly backend: Backend;
  readonly name: string;
  /** What stands for the server in a palette's names and URIs. */
  readonly prefix?: string;
}

/** What one endpoint shows: a single server as it is, or several as a palette. */
export interface View {
  readonly backends: ReadonlyMap<string, Backend>;
  discover(call: Call): Promise<JsonObject>;
  /** The kinds of list whose changes the endpoint reports. */
  changingLists(call: Call): Promise<readonly Kind[]>;
  /** Holds only what the caller may use. */
  list(call: Call, listing: Listing): Promise<Reply>;
  /** The server that a tool of this name would belong to. */
  serverOf(name: string): Backend | undefined;
  /** What a name stands for, if that is known without asking a server. */
  locate(call: Call, kind: Kind, name: string): Target | undefined;
  /** Asks servers what a name stands for. That is work for them, so the quota must have let the call in. */
  lookUp(call: Call, kind: Kind, name: string): Promise<Target>;
  /** The same for many resources, at the cost of one. */
  lookUpAll(call: Call, uris: readonly string[]): Promise<(Target | GatewayError)[]>;
  /** Gives the URIs in a server's result the form in which this endpoint takes them back. */
  present(call: Call, backend: Backend, reply: Reply): Promise<Reply>;
}

export function unknownName(kind: Kind, name: string): GatewayError {
  return new GatewayError("name_unknown", `No server here has the ${kind.slice(0, -1)} ${quote(name)}.`);
}

/** A caller who may use nothing of a server gets none of its instructions. A rule may leave that to its lists. */
export async function shownDiscovery(
  discovery: JsonObject,
  call: Call,
  backend: Backend,
  policy: Policy,
): Promise<JsonObject> {
  const { caller } = call;
  const { name: server, lists } = backend;
  if (!discovery.has("instructions") || policy.surelyAdmits(caller, server)) return discovery;
  for (const listing of [TOOLS, PROMPTS].filter(({ kind }) => policy.allowsAny(caller, server, kind))) {
    const part = lists.catalog(caller).part(listing);
    if (!part.lastKnown) await lists.all(call, listing).catch(() => {});
    for (const [name, { definition }] of part.lastKnown ?? [])
      if (policy.allows(caller, server, listing.kind, name, definition)) return discovery;
  }
  return discovery.without("instructions");
}
