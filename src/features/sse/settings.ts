import type { FeatureSettings } from "../../config/feature-settings.js";
import { setting, toggle } from "../../config/values.js";

const declared = {
  keys: {
    legacySse: setting(toggle.prefault(false), "Serve HTTP+SSE, the transport of 2024-11-05, at /sse.", { flag: true }),
  },
};

declare module "../../config/settings.js" {
  interface Declared {
    sse: typeof declared;
  }
}

export const settings: FeatureSettings = {
  ...declared,

  derive({ legacySse, modernOnly }, { given, diagnostics }): undefined {
    if (legacySse && modernOnly)
      diagnostics.error(given.get("legacySse"), "Its clients are legacy ones. Remove --legacy-sse or --modern-only.");
  },
};
