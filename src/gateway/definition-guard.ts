import { requireParamAgreement } from "../protocol/mirrored-params.js";
import type { Guard } from "./guard.js";
import { isVisibleToModel } from "./palette/apps.js";
import type { ToolUse } from "./tool-use.js";
import { unknownName } from "./view.js";

/** Holds each call to its tool's definition. It refuses none by a list that may be out of date. */
export const DEFINITION_GUARD: Guard = {
  step: "definition",
  applies: (use) => !use.tool || objectionTo(use) !== undefined,
  async around(use, next) {
    await use.relist();
    const objection = objectionTo(use);
    if (objection) throw objection;
    return next();
  },
};

function objectionTo({ route: { call, name }, target, tool }: ToolUse): unknown {
  // Outside a palette, a name that no list holds is left for the server to judge.
  if (!tool) return target.prefix === undefined ? undefined : unknownName("tools", name);
  if (call.indirect && !isVisibleToModel(tool.definition)) return unknownName("tools", name);
  try {
    if (call.mirrors) requireParamAgreement(call.mirrors, tool.mirrored, call.params.get("arguments"));
    return undefined;
  } catch (error) {
    return error;
  }
}
