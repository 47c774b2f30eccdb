import type { Limits } from "../../config/settings.js";
import type { JsonObject } from "../../json/json-object.js";
import type { Json } from "../../json/json-text.js";
import type { Call } from "../../protocol/call.js";
import type { Reply } from "../../protocol/reply.js";
import type { Connection } from "./connection.js";
import type { RunningCalls } from "./running-calls.js";

/** What a dialect may use of its client. */
export interface DialectHost {
  readonly connection: Connection;
  readonly calls: RunningCalls;
  limits(): Limits;
  /** A question, or a round of them, could be given to no client. */
  questionRefused(): void;
  /** `parked` has gone down. */
  released(): void;
}

/** Makes one peer look like a modern server, whatever it speaks. */
export interface Dialect {
  /** Calls that wait for a client's answer, and would be lost with the process. */
  readonly parked: number;
  /** Unfinished tasks, which would be lost too. */
  readonly tasks: number;
  run(call: Call): Promise<Reply>;
  /** From now on the server should report list changes, and updates of the resources that have been added. */
  watch(added: readonly string[], removed: readonly string[]): void;
  /** Those of the watched `uris` that the server has turned down. What it turned down earlier is asked for again. */
  refusals(uris: readonly string[]): Promise<string[]>;
  /** Asks for any sign of life. */
  ping(): Promise<unknown>;
  /** Takes a request of the server's own, and says whether the dialect has such a thing. */
  request(id: Json, method: string, params: JsonObject): boolean;
  /** Takes a notification that is neither progress nor a log message, and says whether it may be passed on. */
  notification(method: string, params: JsonObject): boolean;
  close(): void;
}
