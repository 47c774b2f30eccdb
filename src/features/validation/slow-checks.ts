import { once } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Worker } from "node:worker_threads";
import { Turns } from "../../gateway/turns.js";
import type { Json } from "../../json/json-text.js";
import { startThread } from "../../platform/threads.js";
import type { Call } from "../../protocol/call.js";
import { GatewayError, messageOf } from "../../protocol/errors.js";
import { LATE, withTimeout } from "../../protocol/with-timeout.js";
import type { Job } from "./thread.js";

/** A server's pattern can take for ever on a caller's text. */
const TIME_LIMIT_MS = 1000;
const TOO_SLOW =
  "The tool was not called, because its inputSchema took over a second to apply. The operator can turn validateArguments off for this server.";

/**
 * Runs checks one at a time in a thread, which is ended if one takes too long. The time limit of `node:vm` would be
 * simpler, but it aborts the process when there is no file descriptor left.
 */
export class SlowChecks {
  readonly #turns = new Turns();
  #thread: Promise<Worker> | undefined;

  /** Starts the thread, unless it runs. One that fails to start is tried again by the next check. */
  start(): Promise<Worker> {
    if (!this.#thread) {
      this.#thread = startChecker();
      this.#thread.catch(() => {
        this.#thread = undefined;
      });
    }
    return this.#thread;
  }

  /** Gives what the model should correct, or undefined if the arguments fit. */
  run({ caller, cancellation }: Call, job: Job): Promise<string | undefined> {
    return this.#turns.take(caller.principal, () => {
      if (cancellation.reason) throw cancellation.reason;
      return this.#check(job).catch((error: unknown) => {
        const remedy = "Nothing ran. Try again in a moment.";
        throw new GatewayError("overloaded", `The arguments could not be checked: ${messageOf(error)}.`, { remedy });
      });
    });
  }

  async close(): Promise<void> {
    await this.#turns.drained;
    await (await this.#thread?.catch(() => undefined))?.terminate();
  }

  async #check(job: Job): Promise<string | undefined> {
    const thread = await this.start();
    let mistakes: string | undefined | typeof LATE = LATE;
    try {
      const answer = ask(thread, job);
      mistakes = await withTimeout(answer, TIME_LIMIT_MS);
      // After a stall of the event loop, the timer runs before an answer that came in time.
      if (mistakes === LATE) mistakes = await Promise.race([answer, nextTurn(LATE)]);
      return mistakes === LATE ? TOO_SLOW : mistakes;
    } finally {
      if (mistakes === LATE) {
        void thread.terminate();
        this.#thread = undefined;
        void this.start();
      }
    }
  }
}

/** Its first answer shows that it has loaded, which is no part of any check's time. */
async function startChecker(): Promise<Worker> {
  const thread = startThread(new URL("./thread.js", import.meta.url));
  await ask(thread, { given: undefined, schema: "true" as Json });
  return thread;
}

async function ask(thread: Worker, job: Job): Promise<string | undefined> {
  thread.postMessage(job);
  return (await once(thread, "message"))[0];
}
