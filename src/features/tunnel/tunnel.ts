import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { PublicAddress } from "../../config/public-address.js";
import type { Settings } from "../../config/settings.js";
import { SetupError } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import { cloudflareDriver } from "./cloudflare.js";
import type { Driver } from "./driver.js";
import { runEngine } from "./engine.js";
import { Probe } from "./probe.js";
import { readSshRelay } from "./settings.js";
import { sshDriver } from "./ssh.js";
import { tailscaleDriver } from "./tailscale.js";

const FIRST_BACKOFF_MS = 250;
/** A relay may ban an address that offers a refused key every few seconds. */
const REFUSED_BACKOFF_MS = 30_000;
/** An engine that was ready for this long was not part of a loop. */
const STABLE_MS = 30_000;
const FIRST_PROBE_MS = 250;
const PROBE_EVERY_MS = 5000;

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
}

/** Keeps an engine running, gives the gateway the URL that it reports, and checks that the URL leads here. */
export class Tunnel extends EventEmitter<TunnelEvents> {
  readonly driver: Driver;
  readonly probe = new Probe();
  status: TunnelStatus;
  /** Set by `start`. It resolves once the engine is ready, and rejects if the engine ends before that. */
  ready: Promise<void> | undefined;
  readonly #closing = new AbortController();
  #supervising: Promise<void> | undefined;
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
    this.ready = new Promise((resolve, reject) => {
      this.#supervising = this.#supervise(port, resolve).catch(reject);
    });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#supervising;
  }

  async #supervise(port: number, onReady: () => void): Promise<void> {
    const { signal } = this.#closing;
    for (let failures = 0; !signal.aborted; failures++) {
      const run = new AbortController();
      let readyAt = Number.POSITIVE_INFINITY;
      const ready = (url: string): void => {
        readyAt = performance.now();
        this.#adopt(url);
        onReady();
        void this.#verify(run.signal);
      };
      const { message, needsOwner } = await runEngine(this.driver, port, ready, signal);
      run.abort();
      if (signal.aborted) return;
      if (this.#url === undefined) throw new SetupError(`the tunnel did not start: ${message}`);
      this.#report("down", message);
      if (performance.now() - readyAt > STABLE_MS) failures = 0;
      const longest = needsOwner ? REFUSED_BACKOFF_MS : this.driver.maxBackoffMs;
      await pause(Math.min(FIRST_BACKOFF_MS * 2 ** failures, longest), signal);
      this.status = { ...this.status, state: "starting" };
    }
  }

  #adopt(url: string): void {
    if (this.#url !== undefined && this.#url !== url) {
      this.log.warn(
        { url: `${url}/mcp` },
        "the tunnel has come back under another name. Tokens for the old one are refused, so clients must be added again.",
      );
    }
    this.#url = url;
    this.address.publicUrl = url;
    this.status = { state: "unverified", engine: this.driver.program };
  }

  /** It goes on while the engine runs, since the way in can break without the engine knowing. */
  async #verify(ended: AbortSignal): Promise<void> {
    const url = this.#url as string;
    for (let waitMs = FIRST_PROBE_MS; !ended.aborted; waitMs = Math.min(2 * waitMs, PROBE_EVERY_MS)) {
      const problem = await this.probe.run(url, ended);
      if (ended.aborted) return;
      this.#report(problem === undefined ? "up" : "unverified", problem);
      if (this.#probedUrl !== url) this.emit("probed");
      this.#probedUrl = url;
      await pause(problem === undefined ? PROBE_EVERY_MS : waitMs, ended);
    }
  }

  /** A failure that repeats is logged once, though its text may differ in a time or a port. */
  #report(state: TunnelStatus["state"], problem: string | undefined): void {
    const old = this.status;
    this.status = { state, engine: old.engine, problem };
    if (problem === undefined) {
      if (old.state !== "up") this.log.info({ url: `${this.#url}/mcp` }, "the tunnel is up");
    } else if (old.problem?.replace(/\d/g, "") !== problem.replace(/\d/g, "")) {
      this.log.warn({ url: `${this.#url}/mcp` }, `the tunnel is ${state}: ${problem}`);
    }
  }
}

function driverFor(settings: Settings, env: NodeJS.ProcessEnv): Driver {
  const relay = readSshRelay(settings.tunnel ?? "");
  if (relay) return sshDriver(relay, settings.publicUrl as string, env);
  return settings.tunnel === "tailscale" ? tailscaleDriver(settings) : cloudflareDriver(settings, env);
}

function pause(ms: number, signal: AbortSignal): Promise<void> {
  return sleep(ms, undefined, { signal }).catch(() => {});
}
