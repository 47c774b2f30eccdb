import { Grants } from "../auth/grants.js";
import { PublicAddress } from "../config/public-address.js";
import type { Cli, OfflineHost } from "../host/host.js";
import { createLogger } from "../log/logger.js";
import { accessActions } from "../owner/access-actions.js";
import { ActionTable } from "../owner/actions.js";
import { Events } from "../owner/events.js";
import { requirePrivateHome } from "../platform/private-folder.js";
import { loadSecrets } from "../secrets/secret.js";
import { openStorage } from "../storage/storage.js";
import type { ConnectorFactory } from "../upstream/connector.js";
import { FEATURES } from "./features.js";
import { Lifetime } from "./lifetime.js";

/** Runs the owner's actions straight on the ledger, for a command that finds no gateway. */
export const offline: Cli["offline"] = async (settings, work) => {
  requirePrivateHome(settings.home);
  const lifetime = new Lifetime();
  try {
    const log = createLogger({ level: "silent", readable: true });
    const storage = lifetime.own(await openStorage(settings, log));
    const [{ ledger }, grants] = [storage, new Grants(storage, settings.revoked)];
    const host: OfflineHost = {
      ...{ env: process.env, log, ledger, grants, events: new Events(), address: new PublicAddress(settings) },
      settings: () => settings,
      // A revocation needs no secret, and must not fail for want of one.
      get secrets() {
        return loadSecrets(settings);
      },
    };
    const actions = new ActionTable(host.events);
    actions.add(accessActions(host));
    const connectors: ConnectorFactory[] = [];
    for (const feature of FEATURES) {
      const extension = lifetime.own(await feature.offline?.(host));
      actions.add(extension?.actions ?? {});
      if (extension?.connector) connectors.push(extension.connector);
    }
    return await work(actions.as("command"), connectors);
  } finally {
    await lifetime.close();
  }
};
