import type { Feature } from "../../host/feature.js";
import { settings } from "./settings.js";

export const check: Feature = {
  settings,
  help: { topic: "Set up", about: "find out whether a server can run as many copies" },
  commands: { check: async (cli) => (await import("./commands.js")).checkCommand(cli) },
};
