import { JsonObject } from "../../json/json-object.js";
import { encode } from "../../json/json-text.js";
import { sha256Hex } from "../../platform/sha256.js";
import type { Call } from "../../protocol/call.js";
import { NOBODY, subjectOf } from "../../protocol/caller.js";
import { KINDS, TOOLS } from "../../protocol/methods.js";
import { PRODUCT } from "../../protocol/product.js";
import type { Reply } from "../../protocol/reply.js";
import type { DialectName, Profile } from "../profile.js";
import type { PeerSettings } from "./connection.js";
import { frameModern, modernMeta } from "./modern-framing.js";
import type { Framing } from "./running-calls.js";

/** NEXUS keeps its state in the app, so any worker can serve any caller. */
export const NEXUS_WORKERS = 2;

/** Only in the modern era can each request name its agent. */
export function isPooledNexus(profile: Profile | undefined): boolean {
  return profile?.nexus === true && profile.dialect !== "legacy";
}

export function isNexus(serverInfo: JsonObject): boolean {
  return serverInfo.string("name") === "nexus-mcp";
}

/** NEXUS keeps memory and approvals for each agent. The prefix keeps a caller from passing for a local one. */
export function agentName(principal: string): string {
  if (principal === NOBODY.principal) return `${PRODUCT.name}/gateway`;
  const digest = sha256Hex(principal).slice(0, 20);
  return `${PRODUCT.name}/${subjectOf(principal)
    .replace(/[^\w.@-]+/g, "-")
    .slice(0, 40)}-${digest}`;
}

/** How a modern server's requests are written. No caller gets to tell NEXUS which agent it is. */
export function framingOf(dialect: DialectName, { clientName }: Pick<PeerSettings, "clientName">): Framing {
  const named = clientName === undefined ? undefined : encode({ ...PRODUCT, name: clientName });
  if (dialect !== "nexus") return named ? (call, id) => frameModern({ ...call, clientInfo: named }, id) : frameModern;
  // NEXUS looks for `_meta` beside `params`; a copy inside suits a build that follows the specification.
  return (call, id) => {
    const clientInfo = named ?? encode({ ...PRODUCT, name: agentName(call.caller.principal) });
    const meta = `"_meta":${modernMeta(call, id, clientInfo)}`;
    return `"params":${call.params.toJson(meta)},${meta}`;
  };
}

/** With no workspace running, NEXUS fails its list of tools with no stable code. */
export function markOutage({ method }: Call, error: Reply): Reply {
  return method === TOOLS.method ? { ...error, outage: true } : error;
}

/** NEXUS declares tools alone, but has prompts and resources too. */
export function withNexusCapabilities(declared: JsonObject): JsonObject {
  return KINDS.reduce((all, kind) => (all.has(kind) ? all : all.with(kind, JsonObject.EMPTY)), declared);
}
