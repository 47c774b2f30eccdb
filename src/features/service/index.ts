import type { Feature } from "../../host/feature.js";
import { settings } from "./settings.js";

export const service: Feature = {
  settings,
  help: { topic: "Set up", about: "run it in the background, now and after a reboot" },
  commands: {
    up: async (cli) => (await import("./commands.js")).upCommand(cli),
    down: async () => (await import("./commands.js")).downCommand(),
    restart: async (cli) => (await import("./commands.js")).restartCommand(cli),
  },
  enabled: ({ isService }) => isService === true,
  start: async (host) => (await import("./running.js")).start(host),
  diagnose: async (settings) => (await import("./diagnose.js")).diagnose(settings),
};
