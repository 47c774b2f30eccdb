import { randomBytes } from "node:crypto";
import type { Limits } from "../../config/settings.js";
import type { Call } from "../../protocol/call.js";
import type { Caller } from "../../protocol/caller.js";
import { messageOf } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import type { Reply } from "../../protocol/reply.js";
import { type Channel, type Connector, type Link, type ServerFault, StartError } from "../connector.js";
import type { Connection, PeerSettings } from "../dialects/connection.js";
import type { Dialect } from "../dialects/dialect.js";
import type { DialectHint, Handshake } from "../dialects/handshake.js";
import { ServerClient } from "../dialects/server-client.js";
import type { Profile } from "../profile.js";
import { ServerOutput } from "../server-output.js";
import { type Ending, STOPPED } from "../transport.js";
import type { Change, Served } from "../upstream.js";
import { LivenessProbe } from "./liveness-probe.js";

export type WorkerState = "starting" | "ready" | "suspect" | "ended";

export interface WorkerEvents {
  /** A worker that was ready has ended, for whatever reason. */
  ended?(worker: Worker, ending: Ending): void;
  /** It has run out of work, or is no longer suspect. */
  freed?(worker: Worker): void;
  stalled?(): void;
  questionRefused?(): void;
  changed?(worker: Worker, change: Change): void;
  // What its connector reports through the Link.
  outdated?(worker: Worker): void;
  interrupted?(worker: Worker): void;
  unreachable?(): void;
}

export interface WorkerOptions {
  readonly server: PeerSettings;
  readonly connector: Connector;
  readonly caller: Caller | undefined;
  readonly limits: () => Limits;
  readonly log: Log;
  readonly events: WorkerEvents;
}

export interface Answer extends Served {
  /** Left out where no worker was asked. */
  readonly by?: Worker;
}

/** One process of a server, or one session with it, from its handshake to its end. */
export class Worker implements Link {
  readonly id = randomBytes(6).toString("hex");
  readonly output: ServerOutput;
  readonly caller: Caller | undefined;
  readonly startedAt = performance.now();
  readyAt = 0;
  profile: Profile | undefined;
  state: WorkerState = "starting";
  /** The principal that it belongs to, if any. */
  owner: string | undefined;
  /** Requests that wait for its reply. */
  load = 0;
  /** Whether it has ever answered a caller, which sets a crash apart from a crash loop. */
  proven = false;
  lastUsedAt = performance.now();
  readonly #options: WorkerOptions;
  #stopped = false;
  #channel: Channel | undefined;
  #client: ServerClient | undefined;
  #liveness: LivenessProbe | undefined;

  constructor(options: WorkerOptions) {
    this.#options = options;
    this.caller = options.caller;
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

  /** Whether what confines it has stopped holding. */
  get outdated(): boolean {
    return this.connection?.transport.outdated === true;
  }

  /** Whether it seems to have hung. */
  get stalled(): boolean {
    return this.state === "suspect" || (this.state === "ready" && this.#liveness?.stalled === true);
  }

  get backpressured(): boolean {
    return this.#client?.backpressured ?? false;
  }

  get parked(): number {
    return this.#dialect?.parked ?? 0;
  }

  get idle(): boolean {
    return this.state === "ready" && this.load === 0 && this.parked === 0 && (this.#stateless || !this.#dialect?.tasks);
  }

  /** Whether it has been sent nothing but lists. */
  get unused(): boolean {
    return !this.#client?.calls.hasServed;
  }

  /** Whether its owner may lose something when it ends. */
  get holdsState(): boolean {
    return this.owner !== undefined && !this.unused && !this.#stateless;
  }

  /** Never rejects. Unless the outcome is "ready", the worker is of no use and must be stopped. */
  async start(known: DialectHint | undefined): Promise<Handshake> {
    const { server, connector, limits, events } = this.#options;
    try {
      this.#channel = await connector.connect(this);
      if (this.#stopped) return { outcome: "failed", problem: STOPPED.description };
      const client = new ServerClient(server, this.output, this.#channel.open, limits, {
        sent: () => this.#liveness?.callSent(),
        timedOut: () => void this.#liveness?.check(),
        abandoned: () => this.#liveness?.callAbandoned(),
        questionRefused: () => events.questionRefused?.(),
        released: () => this.#noteFreed(),
        changed: (change) => events.changed?.(this, change),
        ended: (ending) => this.#ended(ending),
      });
      this.#client = client;
      const handshake = await client.greet(known);
      if (handshake.outcome === "ready") this.profile = handshake.profile;
      if (client.dialect && !this.ending) this.#becomeReady(client, client.dialect);
      return handshake.outcome === "failed" ? { ...handshake, ...this.explain(handshake) } : handshake;
    } catch (error) {
      if (error instanceof StartError) return { outcome: "failed", ...error.fault };
      const cause = (error as NodeJS.ErrnoException).code ?? messageOf(error);
      return { outcome: "failed", problem: `could not be run (${cause})` };
    }
  }

  explain(fault: ServerFault): ServerFault {
    return this.#channel?.explain?.(fault) ?? fault;
  }

  async serve(call: Call): Promise<Answer> {
    call.record.sendTo(this.id, this);
    call.onDispatch?.();
    this.load++;
    try {
      const reply = await (this.#channel?.serve?.(call, this.#run) ?? this.#run(call));
      this.proven = true;
      return { reply, worker: (this.#stateless && this.#options.connector.anywhere) || this.id, by: this };
    } finally {
      this.load--;
      this.#noteFreed();
    }
  }

  /** A subscription counts as serving its principal, since a server may log or ask about it. */
  watch(added: readonly string[], removed: readonly string[], principals: Iterable<string>): void {
    if (!this.alive) return;
    for (const principal of principals) this.#client?.calls.noteServed(principal);
    this.#dialect?.watch(added, removed);
  }

  async refusals(uris: readonly string[]): Promise<string[]> {
    return (await this.#dialect?.refusals(uris)) ?? [];
  }

  // During a handshake, a refusal is how the dialect is found.
  retire(): void {
    if (this.profile) this.#options.events.outdated?.(this);
  }

  unreachable(): void {
    if (this.profile) this.#options.events.unreachable?.();
  }

  interrupted(): void {
    this.#options.events.interrupted?.(this);
  }

  /** May be called again. It settles when nothing of the peer is left. */
  async stop(ending = STOPPED): Promise<void> {
    this.#stopped = true;
    await this.connection?.transport.close(ending);
  }

  get #dialect(): Dialect | undefined {
    return this.#client?.dialect;
  }

  /** A modern server keeps nothing in a session, not even its tasks. */
  get #stateless(): boolean {
    return this.#options.connector.opens === "session" && this.profile?.dialect !== "legacy";
  }

  readonly #run = (call: Call): Promise<Reply> => (this.#dialect as Dialect).run(call);

  #becomeReady({ connection, calls }: ServerClient, dialect: Dialect): void {
    const { connector, events } = this.#options;
    this.#liveness = new LivenessProbe(connection, {
      replaceable: connector.opens === "process",
      ping: () => dialect.ping(),
      busy: () => this.load > 0,
      // A server that does one thing at a time reads nothing else while it waits for a person.
      excused: () => calls.awaitsAnswer,
      stalled: () => events.stalled?.(),
      suspected: () => {
        this.state = "suspect";
        events.stalled?.();
      },
      cleared: () => {
        this.state = "ready";
        events.freed?.(this);
      },
    });
    this.state = "ready";
    this.readyAt = performance.now();
    this.lastUsedAt = this.readyAt;
  }

  #noteFreed(): void {
    if (this.load > 0) return;
    this.lastUsedAt = performance.now();
    this.#options.events.freed?.(this);
  }

  #ended(ending: Ending): void {
    const wasReady = this.state !== "starting";
    this.state = "ended";
    if (!wasReady) return;
    this.#liveness?.close();
    this.#options.events.ended?.(this, ending);
  }
}
