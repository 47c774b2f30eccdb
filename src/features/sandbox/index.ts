import type { Feature } from "../../host/feature.js";
import { settings } from "./settings.js";

export const sandbox: Feature = {
  settings,
  start: async () => ({ launcher: (await import("./confined-launcher.js")).launcher }),
};
