import type { Feature } from "../../host/feature.js";

export const servers: Feature = {
  help: { topic: "Set up", about: "choose the servers, and which tools they offer" },
  commands: {
    import: async (cli) => (await import("./import/command.js")).importCommand(cli),
    add: async (cli) => (await import("./add.js")).addCommand(cli),
    remove: async (cli) => (await import("./remove.js")).removeCommand(cli),
    tools: async (cli) => (await import("./tools.js")).toolsCommand(cli),
  },
  start: async (host) => ({ actions: (await import("./actions.js")).toolActions(host) }),
};
