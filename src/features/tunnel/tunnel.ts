import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { PublicAddress } from "../../config/public-address.js";
import type { Settings } from "../../config/settings.js";
import { SetupError } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import type { Driver } from "./driver.js";
import { driverFor } from "./drivers.js";
import { runEngine } from "./engine.js";
import { untilNameExists } from "./new-name.js";
import { Probe } from "./probe.js";

const FIRST_BACKOFF_MS = 250;
/** A relay may ban an address that offers a refused key every few seconds. */
const REFUSED_BACKOFF_MS = 30_000;
/** An engine that was ready for this long was not part of a loop. */
const STABLE_MS = 30_000;
/** The waits between probes: after a first failure, while all is well, and when there is reason for doubt. */
const SOON_MS = 250;
const SELDOM_MS = 60_000;
const CLOSEST_MS = 5000;
/** An engine that carries nothing for this long is restarted. */
const FROZEN_MS = 10_000;
/** Resolvers remember for 30 minutes that a name of this zone is missing. */
const QUICK_ZONE = "trycloudflare.com";

export interface TunnelStatus {
  /** "unverified" when the engine is ready but the nonce has not come back, and "down" when no engine runs. */
  readonly state: "starting" | "up" | "unverified" | "down";
  readonly engine: string;
  /** What is wrong, and what to do about it. */
  readonly problem?: string | undefined;
}

interface TunnelEvents {
  /** A new URL has had its first probe. */
  probed: [];
  /** It is in another state. */
  changed: [];
}

/** Keeps an engine running, gives the gateway the URL that it reports, and checks that the URL leads here. */
export class Tunnel extends EventEmitter<TunnelEvents> {
  readonly driver: Driver;
  readonly probe = new Probe();
  status: TunnelStatus;
  /** Set by `start`. It resolves once the engine is ready, and rejects if it meets a mistake before that. */
  ready: Promise<void> | undefined;
  readonly #closing = new AbortController();
  #supervising: Promise<void> | undefined;
  #run: AbortController | undefined;
  #doubted = new AbortController();
  /** The URL of the last run that was ready, and of the last that was probed. */
  #url: string | undefined;
  #probedUrl: string | undefined;

  constructor(
    settings: Settings,
    env: NodeJS.ProcessEnv,
    readonly address: PublicAddress,
    readonly log: Log,
  ) {
    super();
    this.driver = driverFor(settings, env);
    this.status = { state: "starting", engine: this.driver.program };
  }

  /** Leads the engine to a loopback port. */
  start(port: number): void {
    // This is the only sign that a child has been suspended.
    process.on("SIGCHLD", this.doubt);
    this.ready = new Promise((resolve, reject) => {
      this.#supervising = this.#supervise(port, resolve).catch(reject);
    });
  }

  /** Brings the next probe forward. Somebody is looking, or something has happened that may have changed the state. */
  readonly doubt = (): void => this.#doubted.abort();

  async close(): Promise<void> {
    process.off("SIGCHLD", this.doubt);
    this.#closing.abort();
    this.#run?.abort("was stopped");
    await this.#supervising;
  }

  async #supervise(port: number, onReady: () => void): Promise<void> {
    const { signal } = this.#closing;
    for (let failures = 0; !signal.aborted; failures++) {
      const run = new AbortController();
      this.#run = run;
      let readyAt = Number.POSITIVE_INFINITY;
      const ready = (url: string): void => {
        readyAt = performance.now();
        this.#url = url;
        this.address.publicUrl = url;
        this.#set({ state: "unverified" });
        onReady();
        void this.#verify(url, run);
      };
      const { message, needsOwner } = await runEngine(this.driver, port, { ready, spoke: this.doubt }, run.signal);
      run.abort();
      this.doubt();
      if (signal.aborted) return;
      if (needsOwner && this.#url === undefined) throw new SetupError(`the tunnel did not start: ${message}`);
      this.#report("down", `${message} It is tried again.`);
      if (performance.now() - readyAt > STABLE_MS) failures = 0;
      const longest = needsOwner ? REFUSED_BACKOFF_MS : this.driver.maxBackoffMs;
      await pause(Math.min(FIRST_BACKOFF_MS * 2 ** failures, longest), signal);
      this.#set({ ...this.status, state: "starting" });
    }
  }

  /** It goes on while the engine runs, since the way in can break without the engine knowing. */
  async #verify(url: string, run: AbortController): Promise<void> {
    const { signal } = run;
    await this.#awaitName(new URL(url).hostname, signal);
    let wasUp = false;
    let failingSince: number | undefined;
    while (!signal.aborted) {
      const startedAt = performance.now();
      this.#doubted = new AbortController();
      const problem = await this.probe.run(url, signal);
      if (signal.aborted) return;
      this.#report(problem === undefined ? "up" : "unverified", problem);
      if (this.#probedUrl !== url) this.#announce(url);
      wasUp ||= problem === undefined;
      failingSince = problem === undefined ? undefined : (failingSince ?? startedAt);

      const failingMs = failingSince === undefined ? undefined : performance.now() - failingSince;
      // A way in that has never worked from here may work from outside, and a restart would only cut its calls.
      if (failingMs !== undefined && failingMs >= FROZEN_MS && !((await this.driver.responds?.()) ?? !wasUp))
        return run.abort("stopped carrying calls");
      // A fault that has lasted long is looked at seldom, since a laptop may be offline all day.
      const waitMs = failingMs === undefined ? SELDOM_MS : Math.min(SOON_MS + failingMs / 4, SELDOM_MS);
      await pause(waitMs, this.#doubted.signal);
      await pause(Math.min(waitMs, CLOSEST_MS) - (performance.now() - startedAt), signal);
    }
  }

  async #awaitName(name: string, ended: AbortSignal): Promise<void> {
    if (!name.toLowerCase().endsWith(`.${QUICK_ZONE}`)) return;
    const problem = "Its name is not in DNS yet. Do not open it now, or it may not be found for 30 minutes.";
    this.#set({ state: "unverified", problem });
    this.log.info({}, "waiting for the tunnel's name to appear in DNS");
    await untilNameExists(name, QUICK_ZONE, ended).catch(() => {});
  }

  #announce(url: string): void {
    if (this.#probedUrl !== undefined) {
      this.log.warn(
        { url: `${url}/mcp` },
        "the tunnel has come back under another name. Tokens for the old one are refused, so clients must be added again.",
      );
    }
    this.#probedUrl = url;
    this.emit("probed");
  }

  /** A failure that repeats is logged once, though its text may differ in a time or a port. */
  #report(state: TunnelStatus["state"], problem: string | undefined): void {
    const old = this.status;
    const fields = { url: this.#url && `${this.#url}/mcp` };
    this.#set({ state, problem });
    if (problem === undefined) {
      if (old.state !== "up") this.log.info(fields, "the tunnel is up");
    } else if (old.problem?.replace(/\d/g, "") !== problem.replace(/\d/g, "")) {
      this.log.warn(fields, `the tunnel is ${state}: ${problem}`);
    }
  }

  #set(status: Omit<TunnelStatus, "engine">): void {
    const changed = status.state !== this.status.state;
    this.status = { ...status, engine: this.driver.program };
    if (changed) this.emit("changed");
  }
}

function pause(ms: number, signal: AbortSignal): Promise<void> {
  return sleep(Math.max(ms, 0), undefined, { signal }).catch(() => {});
}
