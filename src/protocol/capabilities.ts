import { JsonObject } from "../json/json-object.js";
import { TASKS_EXTENSION } from "./meta-keys.js";
import type { Listing } from "./methods.js";

/** What a client declares that takes every kind of elicitation and sampling. */
export const QUESTION_CAPABILITIES = { elicitation: { form: {}, url: {} }, sampling: { tools: {} } };

/** Whether a result of `server/discover` declares a feature, such as `subscribe` of `resources`. */
export function offers(discovery: JsonObject, capability: string, feature: string): boolean {
  return discovery.object("capabilities")?.object(capability)?.get(feature) === "true";
}

/** Whether a result of `server/discover` says that the server has a list. */
export function declares(discovery: JsonObject, { kind, extension }: Listing): boolean {
  const capabilities = discovery.object("capabilities");
  return (extension ? capabilities?.object("extensions")?.has(extension) : capabilities?.has(kind)) === true;
}

/** The extension's methods are modern, so no legacy client or server can use it. */
export function withoutTasksExtension(capabilities: JsonObject): JsonObject {
  const extensions = capabilities.object("extensions");
  return extensions ? capabilities.with("extensions", extensions.without(TASKS_EXTENSION)) : capabilities;
}

/** A discovery that declares the tasks extension, as the gateway may make tasks of its own. */
export function withTasksExtension(discovery: JsonObject): JsonObject {
  const capabilities = discovery.object("capabilities") ?? JsonObject.EMPTY;
  const extensions = capabilities.object("extensions") ?? JsonObject.EMPTY;
  if (extensions.has(TASKS_EXTENSION)) return discovery;
  return discovery.with(
    "capabilities",
    capabilities.with("extensions", extensions.with(TASKS_EXTENSION, JsonObject.EMPTY)),
  );
}
