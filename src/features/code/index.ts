import type { Feature } from "../../host/feature.js";
import { settings } from "./settings.js";

export const code: Feature = {
  settings,
  enabled: ({ codeTool, configFile }) => codeTool || configFile !== undefined,
  async start(host) {
    const tools = new (await import("./run-code.js")).RunCode(host);
    tools.threads.keepSpare(host.settings().codeTool);
    return {
      tools,
      reconfigure({ codeTool }) {
        tools.threads.keepSpare(codeTool);
        if (codeTool !== host.settings().codeTool) setImmediate(() => host.gateway.announceTools());
      },
      close: () => tools.threads.keepSpare(false),
    };
  },
};
