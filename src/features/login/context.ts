import type { Grants } from "../../auth/grants.js";
import type { PublicAddress } from "../../config/public-address.js";
import type { Settings } from "../../config/settings.js";
import type { Events } from "../../owner/events.js";
import type { Log } from "../../protocol/log.js";
import type { Secrets } from "../../secrets/secret.js";
import type { Ledger } from "../../storage/ledger/ledger.js";

export interface LoginEndpoint {
  readonly url: string;
  /** Undefined for `/mcp`. */
  readonly server: string | undefined;
  /** Those that the policy knows there. */
  readonly scopes: readonly string[];
}

/** What the login needs of the gateway. Settings and endpoints change on a reload, so they are read at each use. */
export interface LoginParts {
  readonly address: PublicAddress;
  readonly secrets: Secrets;
  readonly ledger: Ledger;
  readonly grants: Grants;
  readonly events: Events;
  readonly log: Log;
  settings(): Settings;
  /** The endpoint that these RFC 8707 resources name, if they all name the same one of this gateway's. */
  endpointOf(resources: readonly string[]): LoginEndpoint | undefined;
}
