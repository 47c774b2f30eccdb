import type { Feature } from "../../host/feature.js";
import { settings } from "./settings.js";

/** It starts with `sandbox: off` too, since it also says what an unconfined server can reach. */
export const sandbox: Feature = {
  settings,
  start: async (host) => (await import("./start.js")).start(host),
  launcher: async () => new (await import("./sandboxes.js")).Sandboxes().launcher,
  diagnose: async (given) => (await import("./start.js")).diagnose(given),
};
