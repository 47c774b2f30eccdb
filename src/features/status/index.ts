import type { Feature } from "../../host/feature.js";

export const status: Feature = {
  enabled: ({ adminPort }) => adminPort !== undefined,
  start: async (host) => (await import("./start.js")).start(host),
};
