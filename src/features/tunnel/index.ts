import type { Feature } from "../../host/feature.js";
import { settings } from "./settings.js";

export const tunnel: Feature = {
  settings,
  enabled: (settings) => settings.tunnel !== undefined,
  start: async (host) => (await import("./start.js")).start(host),
  diagnose: async (settings) => (settings.tunnel ? [(await import("./drivers.js")).diagnose(settings)] : []),
};
