import { JsonObject } from "../json/json-object.js";
import type { Json } from "../json/json-text.js";
import type { Call } from "../protocol/call.js";
import type { Caller } from "../protocol/caller.js";
import type { Reason } from "../protocol/error-catalogue.js";
import { type ErrorDetails, GatewayError } from "../protocol/errors.js";
import type { Reply } from "../protocol/reply.js";

export const HOP_PATH = "/hop";
/** Holds the request's ticket, and the response's receipt. */
export const HOP_HEADER = "gatehouse-hop";
export const HOP_SEAL_MS = 30_000;
export const HEARTBEAT_MS = 5000;

/** A replica, and where other replicas can reach it. */
export interface ReplicaRef {
  readonly replica: string;
  readonly address?: string | undefined;
}

/** A worker, anywhere in the deployment. */
export interface WorkerRef extends ReplicaRef {
  readonly server: string;
  readonly worker: string;
}

/** Travels in a header, so that the receiver reads no body from a stranger. */
export interface Ticket {
  /** A "preflight" asks whether a worker is there. A "message" is one that a feature has relayed. */
  readonly step: "preflight" | "call" | "answer" | "message";
  readonly replica: string;
  readonly nonce: string;
  readonly server?: string;
  readonly worker?: string;
}

export interface CallMessage
  extends Pick<Call, "method" | "clientInfo" | "logLevel" | "progressToken" | "exchangedToken"> {
  readonly requestId: string;
  readonly caller: Caller;
  readonly params: Json;
  readonly meta: Json;
  readonly capabilities: Json;
}

export interface AnswerMessage {
  readonly question: string;
  readonly reply: PackedReply;
}

export interface PackedReply extends Omit<Reply, "body"> {
  readonly body: Json;
}

export interface HopFailure {
  readonly reason: Reason;
  readonly problem: string;
  readonly details: ErrorDetails;
}

/**
 * The receiver's sealed word, since anything at its address can send a status.
 * "gone": it is another replica, or no longer has that worker or question. Only after "taken" can anything have run.
 */
export type Receipt = "taken" | "gone" | HopFailure;

/** One sealed line of the response to a call. */
export type Frame =
  { readonly notification: string; readonly params: Json } | { readonly reply: PackedReply } | HopFailure;

export const Binding = {
  ticket: ["ticket"],
  body: (nonce: string): string[] => ["body", nonce],
  receipt: (nonce: string): string[] => ["receipt", nonce],
  /** The index keeps frames from being dropped, repeated or swapped. */
  frame: (nonce: string, index: number): string[] => ["frame", nonce, String(index)],
} as const;

export function unpack(text: Json): JsonObject {
  return JsonObject.from(text) ?? JsonObject.EMPTY;
}

export function packReply(reply: Reply): PackedReply {
  return { ...reply, body: reply.body.toJson() };
}

export function unpackReply(reply: PackedReply): Reply {
  return { ...reply, body: unpack(reply.body) };
}

export function packError({ reason, problem, details }: GatewayError): HopFailure {
  return { reason, problem, details };
}

export function unpackError({ reason, problem, details }: HopFailure): GatewayError {
  return new GatewayError(reason, problem, details);
}

export function packCall(call: Call): CallMessage {
  const { caller, method, clientInfo, logLevel, progressToken, exchangedToken } = call;
  const texts = { params: call.params.toJson(), meta: call.meta.toJson(), capabilities: call.capabilities.toJson() };
  return {
    requestId: call.record.requestId,
    caller,
    method,
    clientInfo,
    logLevel,
    progressToken,
    exchangedToken,
    ...texts,
  };
}
