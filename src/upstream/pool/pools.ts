import { availableParallelism } from "node:os";
import type { ServerSettings } from "../../config/settings.js";
import { SetupError } from "../../protocol/errors.js";
import { withTimeout } from "../../protocol/with-timeout.js";
import type { Connector, ConnectorFactory, ConnectorHost } from "../connector.js";
import type { Launcher } from "../stdio/confinement.js";
import { stdioConnector } from "../stdio/stdio-connector.js";
import type { UpstreamFactory } from "../upstream.js";
import { Pool } from "./pool.js";
import { RestartNotices } from "./restart-notices.js";

/** A server that takes longer than this to start is probably waiting for something other than the processor. */
const TURN_MS = 1000;

/** Makes each server's pool, and starts the servers a few at a time, so that calls are served meanwhile. */
export class Pools {
  readonly #pools = new Set<Pool>();
  /** By the server's name, since a reload may remove a server and the next one bring it back. */
  readonly #notices = new Map<string, RestartNotices>();
  readonly #queue: (() => Promise<void>)[] = [];
  /** How many servers may be starting at once, and how many are. */
  #turns = 0;
  #starting = 0;
  #connectors: readonly ConnectorFactory[] = [];
  #launcher: Launcher | undefined;

  /** `healthChanged` runs when the state of a server, or a fault of it, has changed. */
  constructor(readonly healthChanged: () => void) {}

  readonly create: UpstreamFactory = (server, limits, log, events) => {
    const notices = this.#notices.get(server.name) ?? new RestartNotices();
    this.#notices.set(server.name, notices);
    const pool: Pool = new Pool({
      ...{ server, limits, log, events, notices },
      connectorFor: (settings, host) => this.#connectorFor(settings, host),
      healthChanged: this.healthChanged,
      queue: (start) => {
        this.#queue.push(start);
        this.#startNext();
      },
      closed: () => this.#pools.delete(pool),
    });
    this.#pools.add(pool);
    return pool;
  };

  /** Takes what the features supply, which is known only after the pools have been made. */
  use(connectors: readonly ConnectorFactory[], launcher: Launcher | undefined): void {
    this.#connectors = connectors;
    this.#launcher = launcher;
    for (const pool of this.#pools) pool.reconfigure(pool.server);
  }

  /** Starts a lone server at once. A command that cannot be run is then a mistake to report, not one to retry. */
  startLone(): void {
    for (const { connector, server } of this.#pools) {
      const fault = connector.check?.();
      if (!fault) continue;
      const quoted = server.args.length === 0 && server.command.includes(" ");
      const remedy = quoted
        ? "No shell reads it, so give the command and its arguments as separate words."
        : fault.remedy;
      throw new SetupError(`the server ${fault.problem}. ${remedy ?? ""}`.trim());
    }
    this.start();
  }

  /** Until this is called, only a call starts a server. It may be called again. */
  start(): void {
    this.#turns = Math.max(2, availableParallelism() - 1);
    this.#startNext();
  }

  /** Settles when each server that is starting has come up or failed to. */
  async settled(): Promise<void> {
    await Promise.all([...this.#pools].map((pool) => pool.settled()));
  }

  #connectorFor(server: ServerSettings, host: ConnectorHost): Connector {
    for (const factory of this.#connectors) {
      const connector = factory(server, host);
      if (connector) return connector;
    }
    return stdioConnector(server, host.limits, this.#launcher);
  }

  #startNext(): void {
    while (this.#starting < this.#turns && this.#queue.length > 0) {
      this.#starting++;
      void withTimeout((this.#queue.shift() as () => Promise<void>)(), TURN_MS).then(() => {
        this.#starting--;
        this.#startNext();
      });
    }
  }
}
