import type { FeatureSettings } from "../../config/feature-settings.js";
import type { Settings } from "../../config/settings.js";
import { count, duration, setting, size } from "../../config/values.js";

const declared = {
  limits: {
    approvalsPerPrincipal: setting(
      count(1, 1000).prefault(16),
      "One principal's open requests for approval. At most 1000.",
    ),
    approvalBytes: setting(
      size("16MiB").prefault("1MiB"),
      "The arguments of a call that needs approval. At most 16MiB.",
    ),
  },
  timeLimits: {
    approvalWait: setting(
      duration("0").prefault("45s"),
      "How long a call waits for the owner's decision. Keep it below the clients' timeouts.",
    ),
  },
};

declare module "../../config/settings.js" {
  interface Declared {
    approvals: typeof declared;
  }
}

export const settings: FeatureSettings = declared;

/** Whether any call can need the owner's approval. */
export function asks({ ask, policy = [] }: Settings): boolean {
  return ask !== undefined || policy.some(({ effect }) => effect === "ask");
}
