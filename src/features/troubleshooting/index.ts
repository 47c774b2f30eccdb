import type { Feature } from "../../host/feature.js";

export const troubleshooting: Feature = {
  help: { topic: "Look", about: "read the log, or check the setup for problems" },
  commands: {
    logs: async () => (await import("./logs.js")).logsCommand(),
    doctor: async (cli) => (await import("./doctor.js")).doctorCommand(cli),
  },
};
