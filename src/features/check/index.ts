import type { Feature } from "../../host/feature.js";

export const check: Feature = {
  commands: { check: async (cli) => (await import("./commands.js")).checkCommand(cli.serverCommand) },
};
