// What a script may use, and what the gateway and a script's thread say to each other.

export const MEMORY_BYTES = 64 * 1024 * 1024;
export const CPU_MS = 5000;
export const MAX_CALLS = 200;
export const LOG_CHARACTERS = 64 * 1024;

export const OUT_OF_MEMORY = "The script needed more than its 64 MB of memory.";

export type ToThread =
  | { readonly type: "run"; readonly code: string }
  /** `text` is the result's JSON, or the message to throw. */
  | { readonly type: "settle"; readonly id: number; readonly ok: boolean; readonly text: string };

export type FromThread =
  | { readonly type: "ready" }
  /** `params` is the JSON of a `tools/call`. */
  | { readonly type: "call"; readonly id: number; readonly params: string }
  /** A `settle` has left the thread's queue. */
  | { readonly type: "taken"; readonly id: number }
  | { readonly type: "log"; readonly line: string }
  /** `text` is the returned value's JSON, or what went wrong. A thread that is `worn` holds much memory. */
  | { readonly type: "end"; readonly ok: boolean; readonly text: string; readonly worn: boolean };
