import type { Limits, ServerSettings } from "../config/settings.js";
import type { JsonObject } from "../json/json-object.js";
import type { Call } from "../protocol/call.js";
import type { Caller } from "../protocol/caller.js";
import type { Log } from "../protocol/log.js";
import type { Kind } from "../protocol/methods.js";
import type { MirroredParam } from "../protocol/mirrored-params.js";
import type { Reply } from "../protocol/reply.js";
import type { Connector } from "./connector.js";
import type { Health, RecordedFault } from "./health.js";
import type { DialectName, Profile } from "./profile.js";

/** One configured server. Whatever it speaks and wherever it runs, it looks like a modern one from here. */
export interface Upstream {
  /** Whether it has workers. How well they serve is in `status`. */
  readonly state: UpstreamState;
  readonly health: Health;
  readonly opens: Connector["opens"];
  /** What the last handshake found out. */
  readonly profile: Profile | undefined;
  /** What the server last said of itself, as a result of `server/discover`. */
  readonly discovery: JsonObject | undefined;
  /** Whether each principal has workers of their own. */
  readonly separate: boolean;
  /** Whether a worker cannot start before its caller is known. */
  readonly personal: boolean;
  /** Whether it waits for its turn to start, so that a call would start it at once. */
  readonly queued: boolean;
  /**
   * A server that has long failed to start, or to stay up, rests between attempts, so it may have been mended unnoticed.
   * This is how long the attempt that a call or `retry` brings about is worth waiting for, and otherwise 0.
   */
  readonly retryPatienceMs: number;
  /** Tries a server that rests, and settles when that has ended or is no longer worth waiting for. */
  retry(): Promise<void>;
  /** Equal for callers who share workers, and empty when all do. It throws for a caller who can have none. */
  keyOf(caller: Caller): string;
  /** Starts a worker before any call has come, when it is this server's turn. */
  warmUp(): void;
  /** `worker` should take the call if it still lives. A refusal with status 503 means that nothing ran. */
  send(call: Call, worker?: string): Promise<Served>;
  /** Whether a retry or a task's poll can still reach this worker. */
  holds(worker: string): boolean;
  /** What a call that goes over the hop needs in place of its caller's token, if anything. */
  exchangeToken(caller: Caller): Promise<string | undefined>;
  /** Has the server report updates of `uris` for `principal`, until the function that it gives is called. */
  watch(principal: string, uris: readonly string[]): () => void;
  /** Which of `uris`, just watched for the caller, the server will not report. Silence is no refusal. It never rejects. */
  refusals(call: Call, uris: readonly string[]): Promise<ReadonlySet<string>>;
  /** Ends, at once, the workers that belong to these principals. */
  evict(matches: (principal: string) => boolean): void;
  status(): UpstreamStatus;
  /** Says whether the workers are replaced, as they are if what starts or confines them has changed. */
  reconfigure(server: ServerSettings): boolean;
  /** Takes no new call, and settles when nothing is left. With `drain`, open requests finish first, but not tasks. */
  close(options?: { drain: boolean }): Promise<void>;
}

export interface Served {
  readonly reply: Reply;
  /** The process, or the session with a remote server, that holds whatever the call left behind. */
  readonly worker: string;
  /** Set on a list that came from a spare or a copy, since its caller has no worker of their own yet. */
  readonly borrowed?: boolean | undefined;
}

export type UpstreamFactory = (
  server: ServerSettings,
  limits: () => Limits,
  log: Log,
  events: UpstreamEvents,
) => Upstream;

export interface UpstreamEvents {
  /** A worker has come up. */
  ready(): void;
  /** A worker has gone, and what its successor offers may differ. */
  lost(owner: string | undefined): void;
  changed(change: Change): void;
  /** The server has put a question that no client could be given. */
  questionRefused(): void;
  /** Asks which arguments a call's tool wants in headers too. Only the core has read its definition. */
  mirroredParams(call: Call): readonly MirroredParam[];
}

/** A list that changed, or, with `uri`, a resource that did. */
export interface Change {
  readonly kind: Kind;
  readonly uri?: string | undefined;
  /** The notification's params, with whatever else the server put there. */
  readonly params: JsonObject;
  /** Set when it came from one principal's own worker, and so is for them alone. */
  readonly owner?: string | undefined;
}

/** A server is "dormant" when no worker is ready and none has to be, since a call would start its own. */
export type UpstreamState = "dormant" | "starting" | "ready" | "failing";

/** Why the gateway ended a healthy worker, and whatever it had in memory. */
export type EvictionReason = "room" | "idle" | "revoked";

export interface UpstreamStatus {
  readonly name: string;
  /** A "degraded" server has a fault, but may still serve. */
  readonly state: UpstreamState | "degraded";
  /** The worst comes first. */
  readonly faults: readonly RecordedFault[];
  readonly dialect: DialectName | undefined;
  readonly version: string | undefined;
  readonly isolation: "shared" | "principal";
  /** In flight or queued. */
  readonly calls: number;
  readonly queued: number;
  readonly parked: number;
  readonly restarts: number;
  readonly evictions: Readonly<Record<EvictionReason, number>>;
  /** Why it cannot start. Completes "The server …". */
  readonly failure: string | undefined;
  /** While it has a fault, what the worker that had it last wrote. */
  readonly stderr: readonly string[];
  readonly workers: readonly WorkerStatus[];
}

export interface WorkerStatus {
  readonly id: string;
  readonly pid: number | undefined;
  readonly state: "starting" | "ready" | "suspect" | "retiring" | "ended";
  readonly calls: number;
  /** The principal that it belongs to, if it is not shared. */
  readonly owner: string | undefined;
  readonly stderr: readonly string[];
}
