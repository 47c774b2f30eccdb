import type { Feature } from "../../host/feature.js";
import { Code, entry } from "../../protocol/error-catalogue.js";
import { settings } from "./settings.js";

declare module "../../protocol/error-catalogue.js" {
  interface Catalogue {
    remote_failed: ErrorEntry;
    remote_refused: ErrorEntry;
    remote_login_required: ErrorEntry;
  }
}

export const remote: Feature = {
  settings,
  errors: {
    remote_failed: entry(
      200,
      Code.INTERNAL_ERROR,
      "server",
      "The call may have run. Check its effect before you start it again.",
    ),
    remote_refused: entry(
      200,
      Code.INTERNAL_ERROR,
      "gateway",
      "Your own token is not the cause. Ask the gateway's owner to check that server's credentials.",
    ),
    remote_login_required: entry(
      503,
      Code.UNAVAILABLE,
      "gateway",
      "Nothing ran. Ask the gateway's owner to run `gatehouse login` for that server.",
    ),
  },
  commands: {
    login: async (cli) => (await import("./commands.js")).loginCommand(cli),
    logout: async (cli) => (await import("./commands.js")).logoutCommand(cli),
  },
  help: { topic: "Set up", about: "sign in to a remote server, or out of it" },
  // A reload can add a remote server.
  enabled: ({ configFile, servers }) => configFile !== undefined || servers.some((server) => server.remote),
  start: async (host) => (await import("./start.js")).start(host),
  offline: async (host) => (await import("./start.js")).start(host),
};
