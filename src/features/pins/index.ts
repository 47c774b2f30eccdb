import type { Feature } from "../../host/feature.js";

export const pins: Feature = {
  commands: { pins: async () => (await import("./commands.js")).pinsCommand() },
  start: async (host) => (await import("./start.js")).start(host),
};
