import type { Logger } from "pino";
import { usesEmbeddedIssuer } from "../auth/issuers/token-verifier.js";
import { HopSender } from "../cluster/hop-sender.js";
import { loadSettings, type Sources } from "../config/load-settings.js";
import { PublicAddress } from "../config/public-address.js";
import type { Settings } from "../config/settings.js";
import type { ApprovalGate } from "../features/approvals/guard.js";
import { AuditLog } from "../features/audit/audit-log.js";
import { ToolPins } from "../features/pins/tool-pins.js";
import { SandboxDefault } from "../features/sandbox/sandbox-default.js";
import { startTracing } from "../features/tracing/tracing.js";
import { Gateway } from "../gateway/gateway.js";
import { createLogger } from "../log/logger.js";
import { RefusalFloods } from "../log/refusal-floods.js";
import { RequestLog } from "../log/request-log.js";
import { ControlSocket } from "../owner/control-socket.js";
import { Health } from "../owner/health.js";
import { Sealer } from "../secrets/seal.js";
import { loadSecrets } from "../secrets/secret.js";
import { openStorage } from "../storage/storage.js";
import { enforceRevocations, openControlSocket, trackLastSeen, watchHealth } from "./oversight.js";
import { ownerActions } from "./owner-actions.js";
import type { Parts } from "./parts.js";
import { Reloader } from "./reloader.js";
import { Upstreams } from "./upstreams.js";
import { warningsFor } from "./warnings.js";

/** One running gateway process, with all its parts wired together. */
export interface Replica extends Parts {
  /** Settles when each server that starts at once has come up or failed to. */
  readonly warm: Promise<void>;
  /** Drains, and ends every worker. It may be called again. */
  close(): Promise<void>;
}

/** Has a part closed when the replica is, before the parts that were made earlier. */
type Own = <Part extends { close(): unknown } | undefined>(part: Part) => Part;

export async function startReplica(sources: Sources, readableLog: boolean): Promise<Replica> {
  const { settings: given, notices } = loadSettings(sources);
  const log = createLogger({ level: given.logLevel, readable: readableLog });
  const owned: Parameters<Own>[0][] = [];
  const own: Own = (part) => {
    owned.unshift(part);
    return part;
  };
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => {
    closing ??= closeInTurn(owned);
    return closing;
  };
  try {
    const sandboxDefault = await SandboxDefault.test(given, log);
    const settings = sandboxDefault.apply(given);
    const unconfined = sandboxDefault.warningFor(settings);
    if (unconfined) log.warn({}, unconfined);
    const parts = await assemble(sources, settings, sandboxDefault, log, readableLog, own);
    for (const notice of [...notices, ...warningsFor(settings)]) log.warn({}, notice);
    return { ...parts, close };
  } catch (error) {
    await close();
    throw error;
  }
}

async function assemble(
  sources: Sources,
  settings: Settings,
  sandboxDefault: SandboxDefault,
  log: Logger,
  onTerminal: boolean,
  own: Own,
): Promise<Omit<Replica, "close">> {
  const secrets = loadSecrets(settings);
  const audit = new AuditLog(log);
  audit.use(settings.audit);
  own({ close: () => audit.flush() });
  const logs = own(new RefusalFloods([new RequestLog(log), audit]));
  const tracing = own(await startTracing(log));
  const { store, ledger } = own(await openStorage(settings, log));
  const hop = own(new HopSender(new Sealer(secrets, "hop"), settings.advertiseUrl, log));

  const upstreams = own(await Upstreams.load(settings));
  const address = new PublicAddress(settings);
  const tunnels = settings.tunnel === undefined ? undefined : await import("../features/tunnel/start.js");
  const tunnel = own(tunnels && new tunnels.Tunnel(settings, sources.env, address, log));
  const pins = new ToolPins(ledger, settings.palette, {
    record: (event) => audit.record("pin", event),
    accepted: () => gateway.announcePinnedTools(),
  });
  let opening: Promise<ApprovalGate> | undefined;
  const approvalGate = (): Promise<ApprovalGate> => {
    opening ??= import("../features/approvals/start.js").then(({ openApprovals }) =>
      openApprovals({ ledger, secrets, address, audit, log, onTerminal }),
    );
    return opening;
  };
  const gateway: Gateway = own(
    new Gateway(settings, {
      ...{ address, secrets, store, hop, log, pins, approvalGate },
      createUpstream: upstreams.create,
      confirm: (caller): boolean => authenticator?.confirmCaller(caller) ?? true,
    }),
  );
  const core = { gateway, address, secrets, ledger, log };
  const health = own(new Health(() => gateway.routes.backends));

  // These take a while to load, and the servers are starting meanwhile.
  const { adminPort } = settings;
  const [{ PublicServer }, { Authenticator }, { Revocations }, issuers, login, admin] = await Promise.all([
    import("../http/public-server.js"),
    import("../auth/tokens/authenticator.js"),
    import("../auth/tokens/revocations.js"),
    usesEmbeddedIssuer(settings) ? undefined : import("../auth/issuers/external-issuers.js"),
    settings.login ? import("../features/login/start.js") : undefined,
    adminPort === undefined
      ? undefined
      : import("../features/status/start.js").then(({ Admin }) => new Admin(adminPort, { ...core, store, health })),
  ]);
  // These two outlast the public listener, so that a drain can be watched.
  own(admin);
  const control = own(new ControlSocket(settings.home));
  await upstreams.requireRunnable(gateway);
  const warm = upstreams.settle(gateway);
  const embedded = login && new login.LoginIssuer(secrets, address);
  const external = issuers && new issuers.ExternalIssuers(settings, log);
  const authenticator = own(
    settings.auth ? new Authenticator({ ...settings, ...core, embedded, external }) : undefined,
  );
  upstreams.authenticator = authenticator;
  const revocations = authenticator?.revocations ?? own(new Revocations({ ...settings, ledger, log }));
  const observers = [logs, health, admin?.observers ?? [], tracing?.observer ?? []].flat();
  const server = own(
    new PublicServer({
      ...{ ...core, authenticator, store, hop, observers },
      settings: () => gateway.routes.settings,
      scopesFor: (name) => gateway.routes.policy.scopesFor(name),
      backendOf: (name) => gateway.routes.backends.get(name),
    }),
  );
  const setRevoked = (revoked: Settings["revoked"]): void =>
    authenticator ? authenticator.setRevoked(revoked) : revocations.configure(revoked);
  const reloader = own(new Reloader(sources, { gateway, setRevoked, audit, sandboxDefault, log }));
  const parts: Parts = {
    ...core,
    upstreams,
    server,
    tunnel,
    authenticator,
    revocations,
    approvals: async () => (await approvalGate()).approvals,
    health,
    reloader,
    sandboxDefault,
    audit,
    control,
    admin: undefined,
  };
  // Now, since an import that fails under load fails for good. A reload of the file can bring the first ask rule.
  if (gateway.routes.policy.asks) await approvalGate();
  else if (settings.configFile !== undefined) await import("../features/approvals/start.js");
  watchHealth(parts);
  await enforceRevocations(parts);
  own(trackLastSeen(parts));
  await login?.addLogin(parts, onTerminal);
  if (tunnel) tunnels?.addTunnel(parts, tunnel);

  await server.listen();
  parts.admin = await admin?.listen(server.tracker, () => tunnel?.status, ownerActions(parts));
  await openControlSocket(parts);
  if (tunnel) await tunnels?.startTunnel(parts, tunnel);
  return { ...parts, warm };
}

async function closeInTurn(parts: readonly Parameters<Own>[0][]): Promise<void> {
  for (const part of parts) await part?.close();
}
