import type { Feature } from "../../host/feature.js";

export const search: Feature = {
  enabled: ({ disclosure, configFile }) => disclosure === "search" || configFile !== undefined,
  async start({ settings }) {
    const { ToolSearch } = await import("./search-tools.js");
    return { tools: new ToolSearch(() => settings().disclosure === "search") };
  },
};
