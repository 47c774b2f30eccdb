import type { Settings } from "../../config/settings.js";
import type { Feature } from "../../host/feature.js";
import { settings } from "./settings.js";

const validates = ({ servers }: Settings): boolean => servers.some((server) => server.validateArguments);

export const validation: Feature = {
  settings,
  enabled: (settings) => validates(settings) || settings.configFile !== undefined,
  async start({ settings, log }) {
    const guard = new (await import("./guard.js")).ArgumentValidator(log);
    if (validates(settings())) await guard.prepare();
    return {
      guard,
      reconfigure(next) {
        if (validates(next)) void guard.prepare();
      },
      close: () => guard.close(),
    };
  },
};
