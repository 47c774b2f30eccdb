import type { Feature } from "../../host/feature.js";
import { settings } from "./settings.js";

export const service: Feature = {
  settings,
  help: { topic: "Set up", about: "run it in the background, now and after a reboot" },
  commands: {
    up: async (cli) => (await import("./commands.js")).upCommand(cli),
    down: async () => (await import("./commands.js")).downCommand(),
    restart: async () => (await import("./commands.js")).restartCommand(),
  },
  enabled: ({ isService }) => isService === true,
  start: async (host) => ({ actions: (await import("./running.js")).serviceActions(host) }),
  diagnose: async (settings) => (await import("./diagnose.js")).diagnose(settings),
};
