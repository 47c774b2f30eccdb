import { JsonObject } from "../json/json-object.js";
import { isLarger } from "../json/json-scanner.js";
import { offers } from "../protocol/capabilities.js";
import { APPS_EXTENSION, SKILLS_EXTENSION, TASKS_EXTENSION } from "../protocol/meta-keys.js";
import { ownResult, strictestHints, UNCACHEABLE } from "./results.js";

/** A palette parses the settings of each extension, and real ones have a handful. */
const EXTENSION_VALUES = 1000;
const CARRIED_EXTENSIONS = [APPS_EXTENSION, SKILLS_EXTENSION, TASKS_EXTENSION];

/** Leaves out extensions whose methods the gateway does not carry. */
export function deliverable(discovery: JsonObject): JsonObject {
  const capabilities = discovery.object("capabilities");
  const extensions = capabilities?.object("extensions");
  if (!capabilities || !extensions) return discovery;
  const carried = extensions.filter(
    ({ key, value }) => CARRIED_EXTENSIONS.includes(key) && !isLarger(value, EXTENSION_VALUES, EXTENSION_VALUES),
  );
  return discovery.with(
    "capabilities",
    carried.members.length > 0 ? capabilities.with("extensions", carried) : capabilities.without("extensions"),
  );
}

/** `parts` holds each server's discovery under its prefix, or undefined for one that could not be asked. */
export function mergeDiscoveries(parts: ReadonlyMap<string, JsonObject | undefined>): JsonObject {
  const known = [...parts.values()].filter((part) => part !== undefined);
  const complete = known.length === parts.size;
  const declared = known.map((part) => part.object("capabilities") ?? JsonObject.EMPTY);
  // A legacy client reads capabilities once, so a server that is down now must not cost it a feature for good.
  const some = (name: string): boolean => !complete || declared.some((capabilities) => capabilities.has(name));
  const subscribe = !complete || known.some((part) => offers(part, "resources", "subscribe"));
  const extensions = Object.assign({}, ...declared.map((capabilities) => capabilities.parsed("extensions")));
  const skills = declared.map((capabilities) => capabilities.object("extensions")?.object(SKILLS_EXTENSION));
  if (skills.some((settings) => settings?.get("directoryRead") === "true"))
    extensions[SKILLS_EXTENSION] = { directoryRead: true };
  else if (!complete) extensions[SKILLS_EXTENSION] = {};
  const instructions = [...parts].flatMap(([prefix, part]) => {
    const text = part?.string("instructions");
    return text ? [`## Names that start with ${prefix}__\n\n${text}`] : [];
  });
  return ownResult({
    ...(complete ? strictestHints(known) : UNCACHEABLE),
    // A reload can add to any of the three lists.
    capabilities: {
      tools: { listChanged: true },
      prompts: { listChanged: true },
      resources: { listChanged: true, ...(subscribe && { subscribe }) },
      ...(some("completions") && { completions: {} }),
      ...(some("logging") && { logging: {} }),
      ...(Object.keys(extensions).length > 0 && { extensions }),
    },
    ...(instructions.length > 0 && { instructions: instructions.join("\n\n") }),
  }).body;
}
