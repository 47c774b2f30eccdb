import { randomBytes } from "node:crypto";
import type { Limits } from "../../config/limits-schema.js";
import type { ServerSettings } from "../../config/settings.js";
import type { Call } from "../../protocol/call.js";
import { messageOf } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import type { Connection } from "../dialects/connection.js";
import type { Dialect, Profile } from "../dialects/dialect.js";
import type { DialectHint, Handshake } from "../dialects/handshake.js";
import { ServerClient } from "../dialects/server-client.js";
import { ServerOutput } from "../server-output.js";
import { type Environment, workerEnvironment } from "../stdio/environment.js";
import { LaunchError, type Launcher, launchPlain } from "../stdio/launcher.js";
import { StdioTransport } from "../stdio/stdio-transport.js";
import { type Ending, type OpenTransport, STOPPED } from "../transport.js";
import type { Change, Served } from "../upstream.js";
import { LivenessProbe } from "./liveness-probe.js";

export type WorkerState = "starting" | "ready" | "suspect" | "ended";

export interface WorkerEvents {
  /** A worker that was ready has ended, for whatever reason. */
  ended(worker: Worker, ending: Ending): void;
  /** It has run out of work, or is no longer suspect. */
  freed(worker: Worker): void;
  asked(worker: Worker): void;
  questionRefused(): void;
  changed(worker: Worker, change: Change): void;
}

export interface WorkerOptions {
  readonly spec: ServerSettings;
  readonly env: Environment;
  readonly owner: string | undefined;
  readonly limits: () => Limits;
  readonly log: Log;
  readonly events: WorkerEvents;
  /** Puts another transport in front of the process, as `gatehouse check` does to record it. */
  readonly intercept?: (open: OpenTransport) => OpenTransport;
}

/** One process of a server, from its handshake to its end. */
export class Worker {
  readonly id = randomBytes(6).toString("hex");
  readonly output: ServerOutput;
  readonly spec: ServerSettings;
  readonly startedAt = performance.now();
  readyAt = 0;
  profile: Profile | undefined;
  state: WorkerState = "starting";
  /** Requests that wait for its reply. */
  load = 0;
  /** Whether it has ever answered a caller, which sets a crash apart from a crash loop. */
  proven = false;
  lastUsedAt = performance.now();
  readonly #options: WorkerOptions;
  #launcher: Launcher = launchPlain;
  #stopped = false;
  #client: ServerClient | undefined;
  #liveness: LivenessProbe | undefined;

  constructor(options: WorkerOptions) {
    this.#options = options;
    this.spec = options.spec;
    this.output = new ServerOutput(options.log.child({ worker: this.id }));
  }

  get connection(): Connection | undefined {
    return this.#client?.connection;
  }

  get pid(): number | undefined {
    return this.connection?.transport.pid;
  }

  get ending(): Ending | undefined {
    return this.connection?.ending;
  }

  get alive(): boolean {
    return this.#dialect !== undefined && this.connection?.transport.usable === true;
  }

  /** Whether it takes new calls. */
  get available(): boolean {
    return this.state === "ready" && this.alive;
  }

  get backpressured(): boolean {
    return this.#client?.backpressured ?? false;
  }

  get parked(): number {
    return this.#dialect?.parked ?? 0;
  }

  get idle(): boolean {
    return this.state === "ready" && this.load === 0 && this.parked === 0 && !this.#dialect?.tasks;
  }

  get solePrincipal(): string | undefined {
    return this.#client?.calls.solePrincipal;
  }

  /** Whether it has been sent nothing but lists. */
  get unused(): boolean {
    return !this.#client?.calls.hasServed;
  }

  /** Never rejects. Unless the outcome is "ready", the worker is of no use and must be stopped. */
  async start(known: DialectHint | undefined): Promise<Handshake> {
    const { spec, limits, events, intercept } = this.#options;
    try {
      if (spec.sandbox) {
        const { confinedLauncher } = await import("../../features/sandbox/confined-launcher.js");
        this.#launcher = await confinedLauncher(spec.sandbox);
        if (this.#stopped) return { outcome: "failed", problem: STOPPED.description };
      }
      const client = new ServerClient(spec, this.output, intercept?.(this.#openStdio) ?? this.#openStdio, limits, {
        timedOut: () => void this.#liveness?.check(),
        abandoned: () => this.#liveness?.checkIfSilent(),
        asked: () => events.asked(this),
        questionRefused: events.questionRefused,
        released: () => this.#noteFreed(),
        changed: (change) => events.changed(this, change),
        ended: (ending) => this.#ended(ending),
      });
      this.#client = client;
      const handshake = await client.greet(known);
      if (handshake.outcome === "ready") this.profile = handshake.profile;
      if (client.dialect && !this.ending) this.#becomeReady(client, client.dialect);
      if (handshake.outcome !== "failed" || !spec.sandbox?.lists) return handshake;
      const where = "in a sandbox that has only what sandbox.read, sandbox.write and sandbox.network give it";
      return { ...handshake, problem: `${handshake.problem}, ${where}` };
    } catch (error) {
      if (error instanceof LaunchError) return { outcome: "failed", problem: error.message };
      return {
        outcome: "failed",
        problem: `could not be run (${(error as NodeJS.ErrnoException).code ?? messageOf(error)})`,
      };
    }
  }

  async serve(call: Call): Promise<Served> {
    call.record.sendTo(this.id, this);
    call.onDispatch?.();
    this.load++;
    try {
      const reply = await (this.#dialect as Dialect).run(call);
      this.proven = true;
      return { reply, worker: this.id };
    } finally {
      this.load--;
      this.#noteFreed();
    }
  }

  /** A subscription counts as serving its principal, since a server may log or ask about it. */
  watch(uris: ReadonlySet<string>, principals: Iterable<string>): void {
    for (const principal of principals) this.#client?.calls.noteServed(principal);
    this.#dialect?.watch(uris);
  }

  async refusals(uris: readonly string[]): Promise<string[]> {
    return (await this.#dialect?.refusals(uris)) ?? [];
  }

  /** May be called again. It settles when no process is left. */
  async stop(ending = STOPPED): Promise<void> {
    this.#stopped = true;
    await this.connection?.transport.close(ending);
  }

  get #dialect(): Dialect | undefined {
    return this.#client?.dialect;
  }

  readonly #openStdio: OpenTransport = (receiver) => {
    const { spec, env, owner, limits } = this.#options;
    const launch = { server: spec, env: workerEnvironment(env), owner };
    const { output } = this;
    return new StdioTransport(
      { launcher: this.#launcher, launch, maxLineBytes: () => limits().messageBytes, output },
      receiver,
    );
  };

  #becomeReady({ connection, calls }: ServerClient, dialect: Dialect): void {
    this.#liveness = new LivenessProbe(connection, {
      ping: () => dialect.ping(),
      // A server that does one thing at a time reads nothing else while it waits for a person.
      excused: () => calls.awaitsAnswer,
      suspected: () => {
        this.state = "suspect";
      },
      cleared: () => {
        this.state = "ready";
        this.#options.events.freed(this);
      },
    });
    this.state = "ready";
    this.readyAt = performance.now();
    this.lastUsedAt = this.readyAt;
  }

  #noteFreed(): void {
    if (this.load > 0) return;
    this.lastUsedAt = performance.now();
    this.#options.events.freed(this);
  }

  #ended(ending: Ending): void {
    const wasReady = this.state !== "starting";
    this.state = "ended";
    if (!wasReady) return;
    this.#liveness?.close();
    this.#options.events.ended(this, ending);
  }
}
