import type { Feature } from "../../host/feature.js";
import { warning } from "../../owner/health.js";

export const pins: Feature = {
  commands: { pins: async () => (await import("./commands.js")).pinsCommand() },
  async start({ gateway }) {
    const { pinActions } = await import("./actions.js");
    const hidden = (): ReturnType<typeof warning> | undefined => {
      const backend = [...gateway.routes.backends.values()].find(
        (each) => each.settings.pinTools && each.pins.withholds(each),
      );
      return backend && warning(`${backend.name} has new or changed tools, which are hidden. Run: gatehouse pins`);
    };
    return { actions: pinActions(gateway), concerns: [hidden] };
  },
};
