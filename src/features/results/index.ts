import type { Feature } from "../../host/feature.js";
import { Code, entry } from "../../protocol/error-catalogue.js";
import { settings } from "./settings.js";

declare module "../../protocol/error-catalogue.js" {
  interface Catalogue {
    call_ended: ErrorEntry;
  }
}

export const results: Feature = {
  settings,
  errors: {
    call_ended: entry(
      200,
      Code.INTERNAL_ERROR,
      "caller",
      "It may have run in part. Ask the owner before you send it again.",
    ),
  },
  help: { topic: "Look", about: "the calls that are running" },
  commands: { calls: async () => (await import("./commands.js")).callsCommand() },
  start: async (host) => (await import("./start.js")).start(host),
};
