import type { Revocations } from "../../auth/tokens/revocations.js";
import type { PublicAddress } from "../../config/public-address.js";
import type { Settings } from "../../config/settings.js";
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
  readonly revocations: Revocations;
  readonly log: Log;
  settings(): Settings;
  /** The endpoint that an RFC 8707 resource names, if it is one of this gateway's. */
  endpointOf(resource: string): LoginEndpoint | undefined;
}
