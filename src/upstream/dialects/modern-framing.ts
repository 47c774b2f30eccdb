import type { JsonObject } from "../../json/json-object.js";
import { encode, type Json } from "../../json/json-text.js";
import { type Call, ownCall } from "../../protocol/call.js";
import { NOBODY } from "../../protocol/caller.js";
import { Meta } from "../../protocol/meta-keys.js";
import { PRODUCT } from "../../protocol/product.js";
import { MODERN_VERSION } from "../../protocol/versions.js";
import type { Framing } from "./running-calls.js";

const OWN_CLIENT_INFO = encode(PRODUCT);
const VERSION_MEMBER = `"${Meta.VERSION}":"${MODERN_VERSION}"`;

export function modernMeta(call: Call, id: number, clientInfo: Json): Json {
  let members = `${VERSION_MEMBER},"${Meta.CLIENT_INFO}":${clientInfo},"${Meta.CAPABILITIES}":${call.capabilities.toJson()}`;
  if (call.logLevel) members += `,"${Meta.LOG_LEVEL}":"${call.logLevel}"`;
  if (call.progressToken !== undefined) members += `,"${Meta.PROGRESS_TOKEN}":${id}`;
  return call.meta.toJson(members);
}

export const frameModern: Framing = (call, id) =>
  `"params":${call.params.toJson(`"_meta":${modernMeta(call, id, call.clientInfo ?? OWN_CLIENT_INFO)}`)}`;

/** The payload of a request that the gateway makes on nobody's behalf. */
export function ownPayload(frame: Framing, params?: JsonObject): string {
  return frame(ownCall(NOBODY, "", params), 0);
}
