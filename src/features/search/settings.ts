import type { FeatureSettings } from "../../config/feature-settings.js";
import { choice, setting } from "../../config/values.js";

const declared = {
  keys: {
    disclosure: setting(
      choice("full", "search").prefault("full"),
      "List every tool (full), or three that find and call the rest (search).",
      { flag: "<mode>", reload: true },
    ),
  },
};

declare module "../../config/settings.js" {
  interface Declared {
    search: typeof declared;
  }
}

export const settings: FeatureSettings = declared;
