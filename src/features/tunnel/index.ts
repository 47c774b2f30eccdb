import type { Feature } from "../../host/feature.js";

export const tunnel: Feature = {
  enabled: (settings) => settings.tunnel !== undefined,
  start: async (host) => (await import("./start.js")).start(host),
};
