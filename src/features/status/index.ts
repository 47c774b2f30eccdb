import type { Feature } from "../../host/feature.js";

/** It is always on, since a device can be paired at any time, and should then see what has failed so far. */
export const status: Feature = {
  start: async (host) => (await import("./start.js")).start(host),
};
