import type { Authenticator } from "../auth/tokens/authenticator.js";
import type { Settings } from "../config/settings.js";
import type { Issuers } from "../features/remote/credentials.js";
import type { RemoteServer } from "../features/remote/remote-server.js";
import type { Gateway } from "../gateway/gateway.js";
import { SetupError } from "../protocol/errors.js";
import { IsolationMemory } from "../upstream/pool/isolation-memory.js";
import { Pool } from "../upstream/pool/pool.js";
import type { UpstreamFactory } from "../upstream/upstream.js";

/**
 * Makes each server's upstream, and follows their first starts.
 * A lone command that cannot be run is a mistake to report, not one to retry.
 */
export class Upstreams {
  #mistake: SetupError | undefined;
  #settled: (() => void) | undefined;
  #noted: (() => void) | undefined;
  readonly #waiting: (() => void)[] = [];
  readonly #first = new Promise<void>((resolve) => {
    this.#noted = resolve;
  });

  /** Set once it has been made, which is after the servers have begun to start. */
  authenticator: Authenticator | undefined;
  #remote: { readonly RemoteServer: typeof RemoteServer; readonly issuers: Issuers } | undefined;

  constructor(readonly settings: Settings) {}

  static async load(settings: Settings): Promise<Upstreams> {
    const upstreams = new Upstreams(settings);
    if (!settings.remoteServers) return upstreams;
    const [{ RemoteServer }, { IssuerClient }] = await Promise.all([
      import("../features/remote/remote-server.js"),
      import("../auth/issuers/issuer-client.js"),
    ]);
    const issuers: Issuers = {
      client: new IssuerClient(),
      tokenOf: (caller) => upstreams.authenticator?.tokenOf(caller),
    };
    upstreams.#remote = { RemoteServer, issuers };
    return upstreams;
  }

  readonly create: UpstreamFactory = (spec, limits, log, given) => {
    const events = {
      ...given,
      failed: (problem: string, fatal = false) => this.#note({ problem, fatal }),
      ready: () => {
        given.ready();
        this.#note();
      },
    };
    if (spec.remote && this.#remote)
      return new this.#remote.RemoteServer(spec, limits, log, events, this.#remote.issuers);
    return new Pool(spec, limits, log, events, new IsolationMemory(this.settings.home, log));
  };

  async close(): Promise<void> {
    await this.#remote?.issuers.client.close();
  }

  /** Says whether the failure will be reported here, so that the log need not. */
  #note(failure?: { problem: string; fatal: boolean }): boolean {
    this.#noted?.();
    if (this.#settled) this.#settled();
    else if (failure?.fatal && !this.settings.mergesServers) this.#mistake = this.#explain(failure.problem);
    return this.#mistake !== undefined;
  }

  async requireRunnable(gateway: Gateway): Promise<void> {
    // A worker with no process id has failed to spawn, and is about to say why.
    const spawned = gateway
      .status()
      .every(({ state, workers }) => state !== "starting" || workers.some(({ pid }) => pid));
    if (!spawned && !this.settings.mergesServers) await this.#first;
    if (this.#mistake) throw this.#mistake;
  }

  /** Settles when no server is starting. Failures from now on are the log's to report. */
  settle(gateway: Gateway): Promise<void> {
    this.#settled ??= () => {
      if (gateway.status().some(({ state }) => state === "starting")) return;
      for (const resolve of this.#waiting.splice(0)) resolve();
    };
    const settled = new Promise<void>((resolve) => this.#waiting.push(resolve));
    this.#settled();
    return settled;
  }

  #explain(problem: string): SetupError {
    const quoted = this.settings.servers.some(({ command, args }) => args.length === 0 && command.includes(" "));
    const remedy = quoted ? " No shell reads it, so give the command and its arguments as separate words." : "";
    return new SetupError(`the server ${problem}.${remedy}`);
  }
}
