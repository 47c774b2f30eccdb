// The seam between the one pool and the ways to reach a server: a process over stdio, or a feature's own.

import type { Limits, ServerSettings } from "../config/settings.js";
import type { Call } from "../protocol/call.js";
import type { Caller } from "../protocol/caller.js";
import { GatewayError } from "../protocol/errors.js";
import type { Log } from "../protocol/log.js";
import type { MirroredParam } from "../protocol/mirrored-params.js";
import type { Reply } from "../protocol/reply.js";
import type { Profile } from "./profile.js";
import type { ServerOutput } from "./server-output.js";
import type { OpenTransport } from "./transport.js";

/** What is wrong with a server, and what its owner can do. It holds no secret and none of the server's stderr. */
export interface ServerFault {
  /** Completes "The server …". */
  readonly problem: string;
  readonly remedy?: string | undefined;
  /** What callers get, where `server_unavailable` would not say it well. */
  readonly error?: GatewayError | undefined;
  /** Only the owner can mend it, so only a call tries another start. The verdict then gives `problem` and `remedy`. */
  readonly needsOwner?: boolean | undefined;
}

/** A worker cannot be started. */
export class StartError extends Error {
  constructor(readonly fault: ServerFault) {
    super(fault.problem);
  }
}

/** The server has certainly not run the call, so the pool sends it once more, to the worker that is then current. */
export class NotRunError extends GatewayError {}

/** The request got no answer, and may have run. The pool sends a list once more, since the fault often passes. */
export class NoAnswerError extends GatewayError {}

/** Gives undefined for a server that is not its kind. It must be cheap: a reload makes one just to compare it. */
export type ConnectorFactory = (server: ServerSettings, host: ConnectorHost) => Connector | undefined;

export interface ConnectorHost {
  readonly log: Log;
  limits(): Limits;
  /** Which arguments a call's tool wants in headers too. Only the core has read its definition. */
  mirroredParams(call: Call): readonly MirroredParam[];
  /** Puts a fault in the server's health record, where it stays until this is called with none. */
  report(fault: ServerFault | undefined): void;
  /** Replaces every worker, and forgets the failures so far. */
  reset(): void;
}

/** Opens the workers of one server, for as long as what starts and confines them stays the same. */
export interface Connector {
  /**
   * Processes count toward `limits.workersPerServer`, and sessions toward `limits.sessionsPerServer`.
   * With a legacy server each principal has a session of their own. With a modern one, a session holds no state.
   */
  readonly opens: "process" | "session";
  /** What starts a worker. While this stays deeply equal, a reload keeps the workers and this connector. */
  readonly identity: unknown;
  /** What confines a worker. When this changes, old workers take no new call even while their successors start. */
  readonly confinement?: unknown;
  /** Whether a worker cannot start before its caller is known. */
  readonly personal: boolean;
  /** Stands for every session with a modern server in a seal, so that any replica can take a retry or a poll. */
  readonly anywhere?: string;
  /** If `personal`: differs when the server would take the caller for somebody else. It throws to refuse them. */
  identityOf(caller: Caller): string;
  /** Finds, without starting anything, why no worker could start. */
  check?(): ServerFault | undefined;
  /** Runs before a call is given a worker or causes one to start. It rejects to refuse the call. */
  admit?(call: Call): Promise<void>;
  /** Gets ready to open one worker. It rejects with a StartError. */
  connect(link: Link): Promise<Channel>;
  /** What a call that goes over the hop needs in place of its caller's token, if anything. */
  exchangeToken?(caller: Caller): Promise<string | undefined>;
  /** Runs once its last worker has gone. */
  close?(): Promise<void>;
}

/** A worker, as its connector sees it. */
export interface Link {
  /** If the connector is `personal`, whom the worker is for. */
  readonly caller: Caller | undefined;
  readonly output: ServerOutput;
  /** Set once the handshake has succeeded. */
  readonly profile: Profile | undefined;
  /** The peer no longer honours the handshake. The worker finishes its running calls, and another takes its place. */
  retire(): void;
  /** Notifications may have been missed. */
  interrupted(): void;
  /** The server could not be reached. A new handshake shows whether it is down, and callers keep their own sessions. */
  unreachable(): void;
}

export interface Channel {
  /** Called once. It may throw a StartError. */
  readonly open: OpenTransport;
  /** Wraps each call, which `run` sends to the peer. */
  serve?(call: Call, run: (call: Call) => Promise<Reply>): Promise<Reply>;
  /** Says better why the worker failed to start. */
  explain?(fault: ServerFault): ServerFault;
}
