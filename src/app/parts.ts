import type { Logger } from "pino";
import type { Authenticator } from "../auth/tokens/authenticator.js";
import type { Revocations } from "../auth/tokens/revocations.js";
import type { PublicAddress } from "../config/public-address.js";
import type { Approvals } from "../features/approvals/approvals.js";
import type { AuditLog } from "../features/audit/audit-log.js";
import type { SandboxDefault } from "../features/sandbox/sandbox-default.js";
import type { Tunnel } from "../features/tunnel/tunnel.js";
import type { Gateway } from "../gateway/gateway.js";
import type { PublicServer } from "../http/public-server.js";
import type { AdminServer } from "../owner/admin-server.js";
import type { ControlSocket } from "../owner/control-socket.js";
import type { Health } from "../owner/health.js";
import type { Secrets } from "../secrets/secret.js";
import type { Ledger } from "../storage/ledger/ledger.js";
import type { Reloader } from "./reloader.js";
import type { Upstreams } from "./upstreams.js";

/** The parts of a running gateway, for the features and the owner's commands that are wired to them. */
export interface Parts {
  readonly gateway: Gateway;
  readonly upstreams: Upstreams;
  readonly server: PublicServer;
  readonly address: PublicAddress;
  readonly tunnel: Tunnel | undefined;
  /** Undefined with `--no-auth`. */
  readonly authenticator: Authenticator | undefined;
  /** With `--no-auth`, they concern only owners' tokens. */
  readonly revocations: Revocations;
  readonly secrets: Secrets;
  readonly ledger: Ledger;
  /** Loads approvals, if nothing has yet. */
  readonly approvals: () => Promise<Approvals>;
  readonly health: Health;
  readonly reloader: Reloader;
  readonly sandboxDefault: SandboxDefault;
  readonly audit: AuditLog;
  readonly control: ControlSocket;
  /** Set once the listener of `--admin-port` is up. */
  admin: AdminServer | undefined;
  readonly log: Logger;
}
