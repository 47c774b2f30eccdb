import type { Feature } from "../../host/feature.js";
import { Code, entry } from "../../protocol/error-catalogue.js";
import { asks, settings } from "./settings.js";

declare module "../../protocol/error-catalogue.js" {
  interface Catalogue {
    approval_unavailable: ErrorEntry;
  }
}

export const approvals: Feature = {
  settings,
  errors: {
    approval_unavailable: entry(
      503,
      Code.UNAVAILABLE,
      "gateway",
      "Nothing ran. Try again shortly; the gateway's log has the cause.",
    ),
  },
  help: { topic: "Decide", about: "see the calls that wait, and decide on them" },
  commands: {
    approvals: async () => (await import("./commands.js")).approvalsCommand(),
    approve: async () => (await import("./commands.js")).approveCommand(),
    deny: async () => (await import("./commands.js")).denyCommand(),
  },
  enabled: (settings) => asks(settings) || settings.configFile !== undefined,
  start: async (host) => (await import("./start.js")).start(host),
};
