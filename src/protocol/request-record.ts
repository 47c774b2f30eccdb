import type { Json } from "../json/json-text.js";
import type { Caller } from "./caller.js";
import type { GatewayError } from "./errors.js";
import type { Era } from "./versions.js";

export type Outcome =
  | "ok"
  | "input_required"
  /** The tool ran and its result has `isError`. */
  | "tool_error"
  /** The server answered with a JSON-RPC error. */
  | "server_error"
  /** The gateway turned the request away, and nothing ran. */
  | "refused"
  | "failed"
  | "cancelled";

/** When a worker began to start, and when it was ready. */
export interface Startup {
  readonly startedAt: number;
  readonly readyAt: number;
}

/** What is known of one request, filled in as it goes. It holds no argument, result or token. */
export class RequestRecord {
  readonly startedAt = performance.now();
  caller: Caller | undefined;
  era: Era | undefined;
  /** The JSON-RPC id and the protocol version, once the request has become a Call. */
  id: Json | undefined;
  version: string | undefined;
  /** The HTTP headers of these names. */
  traceparent: string | undefined;
  tracestate: string | undefined;
  /** The trace that the call belongs to, once an observer has found it. */
  traceId: string | undefined;
  /** As the client sent it, so not always a method that exists. */
  method: string | undefined;
  /** A configured server's name, once the call has been routed. */
  server: string | undefined;
  /** The server's own name for the tool, prompt or resource. */
  name: string | undefined;
  /** The name as the caller gave it, which in a palette is another. */
  calledAs: string | undefined;
  /** Set when another replica served the call. */
  replica: string | undefined;
  worker: string | undefined;
  /** The request to the owner that the call has joined, or the approval that let it run. */
  approvalId: string | undefined;
  awaitsApproval = false;
  /** How long it waited for the owner. */
  approvalMs: number | undefined;
  /** For a call of one tool, prompt or resource: when the core took it. */
  routedAt: number | undefined;
  /** When it first went to a worker. */
  sentAt: number | undefined;
  /** How long that worker was starting while the call was there. */
  startMs = 0;
  /** Whether the server has reported progress on it or asked a question, and so was not hanging. */
  responsive = false;
  /** Whether it has been counted toward `limits.requestsPerMinute`. */
  counted = false;
  /** Those who have yet to finish with it: its request, and a call that outlives that. */
  holders = 1;
  status = 0;
  durationMs = 0;
  outcome: Outcome = "ok";
  error: GatewayError | undefined;
  /** The JSON-RPC code of the error, the gateway's or the server's. */
  code: number | undefined;
  /** The gateway's `data.reason`, or the reason that a server gave for denying a tool call. */
  reason: string | undefined;

  constructor(
    readonly requestId: string,
    readonly address: string | undefined,
  ) {}

  /** The call goes to a worker now. Of one on another replica, the start is not known. */
  sendTo(worker: string, startup?: Startup): void {
    this.worker = worker;
    if (this.routedAt === undefined || this.sentAt !== undefined) return;
    this.sentAt = performance.now();
    if (startup) this.startMs = Math.max(0, startup.readyAt - Math.max(startup.startedAt, this.routedAt));
  }
}

/** A notification that was taken, or a request for a document, is not a call. */
export function isCall({ outcome, method, status }: RequestRecord): boolean {
  return outcome !== "ok" || (method !== undefined && status !== 202);
}

export function isProblem({ outcome }: RequestRecord): boolean {
  return outcome !== "ok" && outcome !== "input_required" && outcome !== "cancelled";
}
