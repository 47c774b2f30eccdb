import type { Feature } from "../../host/feature.js";
import { settings } from "./settings.js";

export const notify: Feature = {
  settings,
  enabled: ({ notify, configFile }) => notify !== undefined || configFile !== undefined,
  start: async (host) => (await import("./start.js")).start(host),
};
