import type { FeatureSettings } from "../../config/feature-settings.js";
import { setting, toggle } from "../../config/values.js";

const declared = {
  serverDefaults: {
    pinTools: setting(
      toggle.prefault(false),
      "Hide and refuse a tool that is new or has changed, until it is accepted.",
      { flag: true },
    ),
  },
};

declare module "../../config/settings.js" {
  interface Declared {
    pins: typeof declared;
  }
}

export const settings: FeatureSettings = declared;
