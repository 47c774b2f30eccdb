import type { Feature } from "../../host/feature.js";
import { Code, entry } from "../../protocol/error-catalogue.js";
import { settings } from "./settings.js";

declare module "../../protocol/error-catalogue.js" {
  interface Catalogue {
    tool_not_accepted: ErrorEntry;
  }
}

export const pins: Feature = {
  settings,
  errors: {
    tool_not_accepted: entry(
      403,
      Code.FORBIDDEN,
      "caller",
      "Nothing ran. Ask the gateway's owner to review it with gatehouse pins.",
    ),
  },
  help: { topic: "Decide", about: "see new and changed tools, and accept them" },
  commands: { pins: async () => (await import("./commands.js")).pinsCommand() },
  start: async (host) => (await import("./start.js")).start(host),
};
