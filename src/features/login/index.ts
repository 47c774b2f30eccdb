import type { Feature } from "../../host/feature.js";
import { Code, entry } from "../../protocol/error-catalogue.js";
import { settings } from "./settings.js";

declare module "../../protocol/error-catalogue.js" {
  interface Catalogue {
    login_refused: ErrorEntry;
  }
}

export const login: Feature = {
  settings,
  errors: {
    login_refused: entry(
      400,
      Code.UNAUTHENTICATED,
      "caller",
      "The client was given this as an OAuth error, or on the sign-in page.",
    ),
  },
  help: { topic: "Give access", about: "print a code with which one client signs in" },
  commands: { invite: async (cli) => (await import("./commands.js")).inviteCommand(cli) },
  enabled: (settings) => settings.login,
  start: async (host) => (await import("./start.js")).start(host),
  offline: async (host) => ({ actions: (await import("./actions.js")).loginActions(host) }),
};
