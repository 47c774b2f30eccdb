import type { Extension } from "../../host/extension.js";
import type { Host } from "../../host/host.js";
import { type Concern, warning } from "../../owner/health.js";
import { pinActions, pinnedServers } from "./actions.js";
import { ToolPins } from "./tool-pins.js";

export function start({ gateway, ledger, events, settings }: Host): Extension {
  const pins = new ToolPins(ledger, settings().mergesServers, {
    withheld: (entry) => events.emit("audit", { event: "pin", ...entry }),
    accepted() {
      for (const { name } of pinnedServers(gateway)) gateway.announceTools(name);
    },
  });
  const withheld = (): string[] => pinnedServers(gateway).flatMap((each) => (pins.withholds(each) ? each.name : []));
  const hidden: Concern = () => {
    const [name] = withheld();
    return name !== undefined && warning(`${name} has new or changed tools, which are hidden. Run: gatehouse pins`);
  };
  return {
    guard: pins,
    actions: pinActions(gateway, pins),
    concerns: [hidden],
    status: () => ({ withheld: withheld() }),
  };
}
