import type { Extension } from "../../host/extension.js";
import type { Feature } from "../../host/feature.js";
import type { OfflineHost } from "../../host/host.js";
import { settings } from "./settings.js";

export const audit: Feature = {
  settings,
  help: { topic: "Look", about: "list the calls and the decisions so far" },
  commands: { history: async () => (await import("./commands.js")).historyCommand() },
  enabled: ({ auditFile, configFile }) => auditFile !== undefined || configFile !== undefined,
  start,
  // A file that cannot be written must not stand in the way of a revocation.
  offline: (host) => start(host).catch(() => ({})),
};

async function start({ settings, events, log }: OfflineHost): Promise<Extension> {
  const writer = new (await import("./audit-log.js")).AuditLog(log);
  writer.use(settings());
  events.on("audit", (entry) => writer.record(entry));
  return { writer, reconfigure: (next) => writer.use(next), close: () => writer.flush() };
}
