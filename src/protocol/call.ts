import { JsonObject } from "../json/json-object.js";
import { EMPTY_OBJECT, encode, type Json } from "../json/json-text.js";
import type { Caller } from "./caller.js";
import { Cancellation } from "./cancellation.js";
import type { Mirrors } from "./header-agreement.js";
import { Meta } from "./meta-keys.js";
import type { Question } from "./questions.js";
import type { Reply } from "./reply.js";
import { RequestRecord } from "./request-record.js";
import type { LogLevel } from "./request-rules.js";

/** Puts a question to the client and gives its answer. It rejects when the question expires or its call ends. */
export type Ask = (question: Question, withdrawal: Cancellation) => Promise<Reply>;

/** A request's part of `limits.bufferedBytes`, for a call that may wait between two of its client's requests. */
export interface CallBudget {
  /** Throws if the request's bytes could not stay held after its response has ended. */
  requireRoom(): void;
  /** Keeps the request's bytes, and `extraBytes`, counted until the function that it gives is called. */
  retain(extraBytes: number): () => void;
}

/** As much of a call of a server's tool as the policy reads. */
export interface JudgedCall {
  readonly server: string;
  readonly name: string;
  /** Undefined if the server does not list the tool. */
  readonly annotations: Json | undefined;
  /** Undefined for a request about a task, whose arguments were judged when it began. */
  readonly given: { readonly arguments: Json | undefined } | undefined;
}

/** One request in the modern era's terms, whichever era its client speaks. */
export interface Call {
  readonly caller: Caller;
  /** The server whose own route was used, or undefined for `/mcp`. */
  readonly endpoint: string | undefined;
  readonly method: string;
  /** Without `_meta`. */
  readonly params: JsonObject;
  /** The part of `_meta` that the gateway passes on unread. */
  meta: JsonObject;
  readonly capabilities: JsonObject;
  readonly clientInfo: Json | undefined;
  readonly logLevel: LogLevel | undefined;
  readonly progressToken: Json | undefined;
  readonly mirrors: Mirrors | undefined;
  readonly cancellation: Cancellation;
  readonly record: RequestRecord;
  readonly budget: CallBudget | undefined;
  readonly notify: (method: string, params: JsonObject) => void;
  /** Reaches a legacy client on its session's own stream, also when the call is over. */
  notifySession: ((method: string, params: JsonObject) => void) | undefined;
  /** Present for a client that takes questions on the call's stream, and not as `input_required`. */
  readonly ask: Ask | undefined;
  /** Set when a model has named the tool through one of the gateway's own, so that no host has seen the name. */
  readonly indirect?: true;
  /** When its client must have an answer, by `performance.now()`. No wait for the owner goes on past it. */
  readonly answerBy?: number;
  /** Whether its client has been given a handle for it, so that it runs on with no request. */
  readonly isDetached?: (() => boolean) | undefined;
  /** Hears of each call of a server's tool that this call leads to, once every check has let that through. */
  readonly onUse?: ((use: JudgedCall) => void) | undefined;
  /** Its upstream calls this when the wait for a worker is over, and the call goes to the server. */
  readonly onDispatch?: () => void;
  /** Set on a list that must come from the worker that takes its caller's calls, and not from a spare or a copy. */
  readonly needsOwnWorker?: boolean;
  /** After a hop, which carries no token: what the first replica got from `Connector.exchangeToken`. */
  readonly exchangedToken?: string | undefined;
}

/** A call that the gateway makes by itself, for `caller`. Nobody hears its notifications. */
export function ownCall(caller: Caller, method: string, params: JsonObject = JsonObject.EMPTY): Call {
  return {
    caller,
    endpoint: undefined,
    method,
    params,
    meta: JsonObject.EMPTY,
    capabilities: JsonObject.EMPTY,
    clientInfo: undefined,
    logLevel: undefined,
    progressToken: undefined,
    mirrors: undefined,
    cancellation: new Cancellation(),
    record: new RequestRecord("", undefined),
    budget: undefined,
    notify: () => {},
    notifySession: undefined,
    ask: undefined,
  };
}

export function argumentsOf({ params }: Call): Json {
  return params.get("arguments") ?? EMPTY_OBJECT;
}

/** Names the caller in `_meta`, for a server with `forwardCaller`. */
export function withCallerNamed(call: Call): Call {
  const { issuer, subject, scopes } = call.caller;
  return { ...call, meta: call.meta.with(Meta.CALLER, encode({ issuer, subject, scopes })) };
}

/** Logs, audit, metrics and traces all listen through this. */
export interface Observer {
  /** Sees a call before the core does. It may replace `call.meta`, which goes on to the server. */
  started?(call: Call): void;
  /** Runs once for every request, refused ones too. */
  finished(record: RequestRecord): void;
}
