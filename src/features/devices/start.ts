import type { Extension } from "../../host/extension.js";
import type { Host } from "../../host/host.js";
import { type Action, change } from "../../owner/actions.js";
import { SetupError } from "../../protocol/errors.js";
import { Devices, LINK_MS } from "./devices.js";
import { OwnerRoutes } from "./routes.js";
import { OWNER_PATH, siteOf } from "./site.js";

export interface PairingLink {
  readonly link: string;
  readonly minutes: number;
  /** Whether the host name, and with it the pairing, ends when the tunnel does. */
  readonly temporary: boolean;
}

export type DeviceActions = { pair: Action<void, PairingLink> };

export function start(host: Host): Extension {
  const devices = new Devices(host);
  const pageUrl = (): string | undefined => {
    const site = siteOf(host);
    return typeof site !== "string" && devices.pairedAt(site).length > 0 ? site.href : undefined;
  };
  const actions: DeviceActions = {
    // It has no route, so neither a token nor a paired device can pair another.
    pair: change({
      async run() {
        const site = siteOf(host);
        if (typeof site === "string") throw new SetupError(site);
        // A browser sends no fragment, so neither a proxy nor a chat's preview learns the secret.
        const link = `${site.href}#pair=${await devices.makeLink(site)}`;
        return { link, minutes: LINK_MS / 60_000, temporary: host.address.temporary };
      },
      audit: () => ({ event: "device", outcome: "invited" }),
    }),
  };
  return {
    actions,
    pageUrl,
    routes: async (app) => void app.register(new OwnerRoutes(host, devices).register, { prefix: OWNER_PATH }),
  };
}
