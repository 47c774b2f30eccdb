// Runs one script at a time, each in a QuickJS engine of its own. The engine has no file, network or module.

import { readFileSync } from "node:fs";
import { type MessagePort, parentPort } from "node:worker_threads";
import { JSException, type JSValueHandle, QuickJS, type QuickJSOptions } from "quickjs-wasi";
import { type FromThread, LOG_CHARACTERS, MAX_CALLS, MEMORY_BYTES, OUT_OF_MEMORY, type ToThread } from "./messages.js";

/** An engine never gives memory back, so a thread whose script has used more is not kept. */
const WORN_BYTES = 16 * 1024 * 1024;
const ERROR_CHARACTERS = 2000;
const SHOWN_UNCAUGHT = 10;

/** Gives a script its `call` and `console`. It takes what it needs first, since the script may change any built-in. */
const PRELUDE = `(send, print, end) => {
  const { parse, stringify } = JSON;
  const pending = new Map();
  const show = (value) => {
    try {
      return typeof value === "object" && !(value instanceof Error) ? stringify(value) : String(value);
    } catch {
      return String(value);
    }
  };
  const log = (...values) => print(values.map(show).join(" "));
  globalThis.console = { log, info: log, warn: log, error: log, debug: log };
  globalThis.call = (name, args) => {
    // Made now, so that it has the line of the call.
    const error = new Error();
    return new Promise((resolve, reject) => {
      if (typeof name !== "string" || typeof (args ?? {}) !== "object" || Array.isArray(args))
        throw new TypeError("call takes a tool's name, and an object with its arguments.");
      pending.set(send(stringify({ name, arguments: args ?? {} })), (ok, text) =>
        ok ? resolve(parse(text)) : reject(Object.assign(error, { message: text })));
    });
  };
  return {
    run: (script) => script().then((value) => end(true, stringify(value) ?? "null")).catch((error) =>
      end(false, show(error), String(error?.stack))),
    settle: (id, ok, text) => pending.get(id)(ok, text),
  };
}`;

/** Node has it, but its types are among the browser's. */
declare const WebAssembly: { compile(bytes: Uint8Array): Promise<QuickJSOptions["wasm"]> };

const port = parentPort as MessagePort;
const wasm = await WebAssembly.compile(readFileSync(new URL(import.meta.resolve("quickjs-wasi/quickjs.wasm"))));

function post(message: FromThread): void {
  port.postMessage(message);
}

/** One script, from a fresh engine to its end. */
class Script {
  /** The size of each open call's arguments, which count as the script's memory. */
  readonly #open = new Map<number, number>();
  /** The errors of rejected promises that nothing has caught so far, by each promise's identity. */
  readonly #uncaught = new Map<number, readonly [promise: JSValueHandle, error: JSValueHandle]>();
  readonly #guest: JSValueHandle;
  #calls = 0;
  #logRoom = LOG_CHARACTERS;
  #outcome: { ok: boolean; text: string } | undefined;

  constructor(readonly vm: QuickJS) {
    const send = vm.newFunction("send", (params) => vm.newNumber(this.#send(String(params))));
    const print = vm.newFunction("print", (line) => {
      if (this.#logRoom > 0) this.#print(String(line));
      return vm.undefined;
    });
    const end = vm.newFunction("end", (ok, text, stack) => {
      this.#outcome ??= ok?.toNumber() ? { ok: true, text: String(text) } : failure(String(text), String(stack));
      return vm.undefined;
    });
    this.#guest = vm.callFunction(vm.evalCode(PRELUDE, "prelude"), vm.undefined, send, print, end);
  }

  /** Runs until the script waits for a call, and says whether it has ended. Calls that it never awaited are waited for. */
  take(message: ToThread): boolean {
    try {
      this.#step(message);
      if (this.#open.size === 0 && this.#outcome?.ok) this.#printUncaught();
    } catch (error) {
      const { name, message: text, stack = "" } = error as Error;
      this.#outcome = failure(`${name}: ${text}`, error instanceof JSException ? stack : "");
    }
    if (this.#open.size > 0 && this.#outcome?.ok !== false) return false;
    const outcome = this.#outcome ?? { ok: false, text: "The script waits for a promise that nothing will settle." };
    post({ type: "end", ...outcome, worn: this.vm.getLinearMemorySize() > WORN_BYTES });
    return true;
  }

  /** It holds the promise too, since another would take the identity of one that has been freed. */
  noteRejection(promise: JSValueHandle, error: JSValueHandle, caught: boolean): void {
    if (caught) {
      for (const held of this.#uncaught.get(promise.identity) ?? []) held.dispose();
      this.#uncaught.delete(promise.identity);
    } else if (this.#uncaught.size < MAX_CALLS) this.#uncaught.set(promise.identity, [promise.dup(), error.dup()]);
  }

  /** Otherwise a model would take a refused call that it forgot to await for one that ran. */
  #printUncaught(): void {
    for (const [, error] of [...this.#uncaught.values()].slice(0, SHOWN_UNCAUGHT))
      post({ type: "log", line: `Not caught: ${String(error).slice(0, ERROR_CHARACTERS)}` });
  }

  #step(message: ToThread): void {
    const { vm } = this;
    if (message.type === "run") {
      // On the first line, so that the script's lines keep their numbers.
      const script = vm.evalCode(`(async function () {${message.code}\n})`, "script");
      vm.callFunction(this.#guest.getProp("run"), vm.undefined, script);
    } else {
      const { id, ok, text } = message;
      post({ type: "taken", id });
      this.#open.delete(id);
      const settle = this.#guest.getProp("settle");
      vm.newString(text).consume((given) =>
        vm.callFunction(settle, vm.undefined, vm.newNumber(id), ok ? vm.true : vm.false, given),
      );
    }
    vm.executePendingJobs();
  }

  #send(params: string): number {
    const id = ++this.#calls;
    const held = [...this.#open.values()].reduce((sum, size) => sum + size, params.length);
    const limit =
      id > MAX_CALLS ? `The script may make ${MAX_CALLS} calls, and no more.` : held > MEMORY_BYTES && OUT_OF_MEMORY;
    if (limit) {
      // The script could catch an error, so the gateway is told to end the thread.
      post({ type: "end", ok: false, text: limit, worn: true });
      process.exit();
    }
    this.#open.set(id, params.length);
    post({ type: "call", id, params });
    return id;
  }

  #print(line: string): void {
    const cut = line.length >= this.#logRoom;
    post({ type: "log", line: cut ? `${line.slice(0, this.#logRoom)}\n[The rest of the log is left out.]` : line });
    this.#logRoom -= line.length + 1;
  }
}

function failure(error: string, stack: string): { ok: false; text: string } {
  if (error.startsWith("InternalError: out of memory")) return { ok: false, text: OUT_OF_MEMORY };
  const line = /\bscript:(\d+)/.exec(stack)?.[1];
  return { ok: false, text: `The script failed${line ? ` at line ${line}` : ""}: ${error.slice(0, ERROR_CHARACTERS)}` };
}

for (;;) {
  const vm = await QuickJS.create({
    wasm,
    memoryLimit: MEMORY_BYTES,
    onUnhandledRejection: (promise: JSValueHandle, error: JSValueHandle, caught: boolean) =>
      script.noteRejection(promise, error, caught),
  });
  const script: Script = new Script(vm);
  post({ type: "ready" });
  await new Promise<void>((resolve) => {
    port.on("message", (message: ToThread) => script.take(message) && resolve());
  });
  port.removeAllListeners("message");
  vm.dispose();
}
