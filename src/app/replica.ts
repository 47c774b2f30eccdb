import type { Logger } from "pino";
import { Grants } from "../auth/grants.js";
import { usesEmbeddedIssuer } from "../auth/issuers/token-verifier.js";
import { Authenticator } from "../auth/tokens/authenticator.js";
import { HopSender, hopSealer } from "../cluster/hop-sender.js";
import { loadSettings, type Sources } from "../config/load-settings.js";
import { PublicAddress } from "../config/public-address.js";
import type { Settings } from "../config/settings.js";
import { Gateway } from "../gateway/gateway.js";
import type { Extension } from "../host/extension.js";
import type { Host } from "../host/host.js";
import { PublicServer } from "../http/public-server.js";
import { homeLogFile, keepsHomeLogs } from "../log/home-logs.js";
import { createLogger } from "../log/logger.js";
import { RefusalFloods } from "../log/refusal-floods.js";
import { RequestLog } from "../log/request-log.js";
import { accessActions } from "../owner/access-actions.js";
import { keepAccess } from "../owner/access-keeper.js";
import { ActionTable } from "../owner/actions.js";
import { AdminServer } from "../owner/admin-server.js";
import { ControlSocket } from "../owner/control-socket.js";
import { Events } from "../owner/events.js";
import { Health, warning } from "../owner/health.js";
import { statusActions } from "../owner/status-actions.js";
import { warningsFor } from "../owner/warnings.js";
import { requirePrivateHome } from "../platform/private-folder.js";
import { loadSecrets } from "../secrets/secret.js";
import { openStorage } from "../storage/storage.js";
import { Pools } from "../upstream/pool/pools.js";
import { FEATURES } from "./features.js";
import { Lifetime } from "./lifetime.js";
import { Reloader } from "./reloader.js";

/** One running gateway process. */
export interface Replica {
  readonly host: Host;
  readonly admin: AdminServer | undefined;
  /** Resolves once clients can reach it. If it rejects, the replica should be closed. */
  readonly ready: Promise<unknown>;
  /** Settles when each server that starts at once has come up or failed to. */
  readonly warm: Promise<void>;
  /** Drains, and ends every worker. It may be called again. */
  close(): Promise<void>;
}

/** Resolves once the gateway listens, or rejects and leaves nothing running. */
export async function startReplica(sources: Sources, onTerminal: boolean): Promise<Replica> {
  const { settings, notices } = loadSettings(sources);
  requirePrivateHome(settings.home);
  const file = keepsHomeLogs(settings) ? homeLogFile(settings.home, "gatehouse") : undefined;
  const log = createLogger({ level: settings.logLevel, readable: onTerminal, file });
  // Stopping goes the other way: the listener drains, the servers end, and the features close before the ledger.
  const [foundation, features, servers, listeners] = [new Lifetime(), new Lifetime(), new Lifetime(), new Lifetime()];
  const lifetime = new Lifetime();
  for (const stage of [foundation, features, servers, listeners]) lifetime.own(stage);
  try {
    const events = new Events();
    const pools = new Pools(() => events.emit("health"));
    const extensions: Extension[] = [];
    const host = await openCore(
      { settings, log, onTerminal, env: sources.env, extensions, events, pools },
      foundation,
      servers,
    );
    const { gateway, http, control, health, actions, collect } = host;

    for (const { enabled, start } of FEATURES)
      if (start && (enabled?.(settings) ?? true)) extensions.push(features.own(await start(host)));
    const logs = features.own(new RefusalFloods([new RequestLog(log), ...collect("writer")]));
    gateway.observers.add(logs, health, ...collect("observer"));
    gateway.extend(collect("guard"), collect("tools"), collect("delivery")[0]);
    pools.use(collect("connector"), collect("launcher")[0]);
    if (!settings.mergesServers) pools.startLone();
    for (const verifier of collect("verifier")) host.authenticator?.use(verifier);

    const warnings = (given: Settings): string[] =>
      [...collect("warnings"), warningsFor].flatMap((each) => each(given));

    // These two outlast the public listener, so that a drain can be watched.
    const admin = listeners.own(settings.adminPort === undefined ? undefined : new AdminServer(host));
    listeners.own(control);
    listeners.own(http);
    const reloader = listeners.own(
      new Reloader(sources, {
        ...{ gateway, log, events, warnings },
        writerOf: (file) => collect("writerOf")[0]?.(file),
        settle: () => pools.settled(),
        setRevoked: (revoked) => host.grants.configure(revoked),
        reconfigure(next) {
          for (const reconfigure of collect("reconfigure")) reconfigure(next);
        },
      }),
    );
    for (const concern of [reloader.concerns, ...collect("concerns")].flat()) health.add(concern);
    const own = { ...statusActions(host, extensions, admin), ...accessActions(host, host), ...reloader.actions };
    for (const each of [own, ...collect("actions")]) actions.add(each);

    // Whoever finds a server missing must find the reason in the log already.
    for (const notice of notices) log.warn({}, notice);
    log.flush();
    await http.listen(extensions);
    await admin?.listen(collect("page"), collect("adminRoutes"));
    await openControlSocket(host);
    for (const listening of collect("listening")) await listening();
    for (const notice of warnings(settings)) log.warn({}, notice);
    pools.start();
    const ready = Promise.all(collect("ready").map((wait) => wait()));
    return { host, admin, ready, warm: pools.settled(), close: lifetime.close };
  } catch (error) {
    await lifetime.close();
    throw error;
  }
}

interface CoreOptions extends Pick<Host, "env" | "onTerminal" | "events"> {
  readonly settings: Settings;
  readonly log: Logger;
  readonly pools: Pools;
  /** Filled in as the features start. */
  readonly extensions: readonly Extension[];
}

/** Makes all that a gateway has with no feature. */
async function openCore(options: CoreOptions, foundation: Lifetime, servers: Lifetime): Promise<Host> {
  const { settings, log, env, onTerminal, events, pools, extensions } = options;
  const collect: Host["collect"] = (kind) => extensions.map((each) => each[kind]).filter((each) => each != null);
  const secrets = loadSecrets(settings);
  const address = new PublicAddress(settings);
  const storage = foundation.own(await openStorage(settings, log, { serving: true }));
  const { store, ledger } = storage;
  const grants = new Grants(storage, settings.revoked);
  const hop = foundation.own(new HopSender(hopSealer(secrets, settings), settings.advertiseUrl, log));

  const issuers = usesEmbeddedIssuer(settings) ? undefined : await import("../auth/issuers/external-issuers.js");
  const external = issuers && new issuers.ExternalIssuers(settings, log);
  const authenticator = foundation.own(
    settings.auth ? new Authenticator({ ...settings, secrets, grants, log, external }) : undefined,
  );

  const gateway: Gateway = servers.own(
    new Gateway(settings, {
      ...{ address, secrets, store, hop, log },
      createUpstream: pools.create,
      confirm: (caller): boolean => authenticator?.confirmCaller(caller) ?? true,
    }),
  );
  const shared = { log, secrets, address, store, hop, gateway, authenticator, settings: () => gateway.routes.settings };
  const http = new PublicServer({
    ...shared,
    ledger,
    scopesFor: (name) => gateway.routes.policy.scopesFor(name),
  });

  const health = new Health(() => gateway.routes.backends);
  health.add(() => http.tracker.draining && warning("Shutting down"));
  health.add(() => http.certificate?.concern);

  const actions = new ActionTable(events);
  const control = new ControlSocket(settings.home);
  const host = { ...shared, env, onTerminal, ledger, grants, events, http, control, health, actions, collect };
  servers.own(keepAccess(host, storage));
  return host;
}

async function openControlSocket({ control, address, actions, log }: Host): Promise<void> {
  await control.listen(address.port, (name, input) => actions.run(name, input, { role: "owner", by: "socket" }));
  if (control.problem === undefined) return;
  log.warn(
    { cause: control.problem },
    "there is no control socket, so commands such as `gatehouse status` cannot reach this gateway. It needs a writable GATEHOUSE_HOME.",
  );
}
