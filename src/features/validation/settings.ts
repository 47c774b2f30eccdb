import type { FeatureSettings } from "../../config/feature-settings.js";
import { setting, toggle } from "../../config/values.js";

const declared = {
  serverDefaults: {
    validateArguments: setting(toggle.prefault(false), "Check arguments against each tool's inputSchema.", {
      flag: true,
    }),
  },
};

declare module "../../config/settings.js" {
  interface Declared {
    validation: typeof declared;
  }
}

export const settings: FeatureSettings = declared;
