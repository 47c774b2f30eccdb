import type { FeatureSettings } from "../../config/feature-settings.js";
import { count, setting, toggle } from "../../config/values.js";

const declared = {
  keys: {
    codeTool: setting(toggle.prefault(false), "List run_code, with which an agent calls tools from a script.", {
      flag: true,
      reload: true,
    }),
  },
  limits: {
    scripts: setting(count(1).prefault(16), "Scripts of run_code that may run at once. Each takes up to 64 MB."),
    scriptsPerPrincipal: setting(count(1).prefault(4), "Scripts that one principal may have running."),
  },
};

declare module "../../config/settings.js" {
  interface Declared {
    code: typeof declared;
  }
}

export const settings: FeatureSettings = declared;
