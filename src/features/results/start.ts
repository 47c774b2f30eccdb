import type { Extension } from "../../host/extension.js";
import type { Host } from "../../host/host.js";
import { GatewayError } from "../../protocol/errors.js";
import { callActions } from "./actions.js";
import { HandleDelivery } from "./delivery.js";
import { GetResult } from "./get-result.js";
import { ResultStore } from "./result-store.js";
import { givesHandles } from "./settings.js";

export function start(host: Host): Extension {
  const { gateway, grants } = host;
  const store = new ResultStore(host);
  const tools = new GetResult(host, store);
  grants.onEnded(() => {
    const revoked = new GatewayError("token_revoked", "The access of the call's client has ended.");
    store.endAll(({ grant }) => grant !== undefined && grants.whyRevoked(grant) !== undefined, revoked);
  });
  return {
    tools,
    delivery: new HandleDelivery(host, store, tools),
    actions: callActions(gateway, store),
    reconfigure(next) {
      for (const server of next.servers) {
        const before = gateway.routes.backends.get(server.name)?.settings;
        // The core has the new settings by then, unless it has refused them.
        if (before && givesHandles(before) !== givesHandles(server))
          setImmediate(() => gateway.announceTools(server.name));
      }
    },
    close: () => store.endAll(() => true, new GatewayError("shutdown", "The gateway stopped before the call ended.")),
  };
}
