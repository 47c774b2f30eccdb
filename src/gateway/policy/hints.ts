import type { RuleSettings } from "../../config/settings.js";
import type { JsonObject } from "../../json/json-object.js";

export type Hints = Record<keyof NonNullable<RuleSettings["hints"]>, boolean>;

const READ = new WeakMap<JsonObject, Hints>();

/** What a tool's annotations say, with the specification's default for each that is not `true` or `false`. */
export function hintsOf(tool: JsonObject): Hints {
  const known = READ.get(tool);
  if (known) return known;
  const annotations = tool.object("annotations");
  const readOnly = annotations?.get("readOnlyHint") === "true";
  const hints = {
    readOnly,
    destructive: !readOnly && annotations?.get("destructiveHint") !== "false",
    idempotent: annotations?.get("idempotentHint") === "true",
    openWorld: annotations?.get("openWorldHint") !== "false",
  };
  READ.set(tool, hints);
  return hints;
}

export function compileHints(wanted: NonNullable<RuleSettings["hints"]>): (hints: Hints) => boolean {
  const names = (Object.keys(wanted) as (keyof Hints)[]).filter((name) => wanted[name] !== undefined);
  return (hints) => names.every((name) => hints[name] === wanted[name]);
}
