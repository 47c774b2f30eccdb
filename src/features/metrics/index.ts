import type { Feature } from "../../host/feature.js";

export const metrics: Feature = {
  enabled: ({ adminPort }) => adminPort !== undefined,
  start: async (host) => (await import("./start.js")).start(host),
};
