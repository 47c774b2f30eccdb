import type { Feature } from "../../host/feature.js";
import { settings } from "./settings.js";

export const pins: Feature = {
  settings,
  commands: { pins: async () => (await import("./commands.js")).pinsCommand() },
  start: async (host) => (await import("./start.js")).start(host),
};
