import { IssuerClient } from "../../auth/issuers/issuer-client.js";
import type { Extension } from "../../host/extension.js";
import type { Host, OfflineHost } from "../../host/host.js";
import { RemoteConnector, type Shared } from "./connector.js";
import { ReplyBudget } from "./http/reply-budget.js";
import { signInActions } from "./oauth/actions.js";
import { SignInRecords } from "./oauth/records.js";

export function start(host: OfflineHost & Partial<Pick<Host, "authenticator">>): Extension {
  const shared: Shared = {
    budget: new ReplyBudget(),
    records: new SignInRecords(host),
    issuers: new IssuerClient(),
    tokenOf: (caller) => host.authenticator?.tokenOf(caller),
  };
  return {
    connector: (server, pool) => server.remote && new RemoteConnector(server, server.remote, pool, shared),
    actions: signInActions(host, shared.records),
    close: () => shared.issuers.close(),
  };
}
