import type { Feature } from "../../host/feature.js";
import { settings } from "./settings.js";

export const search: Feature = {
  settings,
  enabled: ({ disclosure, configFile }) => disclosure === "search" || configFile !== undefined,
  async start({ settings, gateway }) {
    const { ToolSearch } = await import("./search-tools.js");
    return {
      tools: new ToolSearch(() => settings().disclosure === "search"),
      reconfigure({ disclosure }) {
        if (disclosure !== settings().disclosure) setImmediate(() => gateway.announceTools());
      },
    };
  },
};
