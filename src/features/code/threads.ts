import { once } from "node:events";
import type { Worker } from "node:worker_threads";
import { startThread } from "../../platform/threads.js";

/** Gives each script a thread of its own. One is kept ready, since starting it takes far longer than a script does. */
export class ScriptThreads {
  #spare: Promise<Worker> | undefined;
  #keepsSpare = false;

  keepSpare(keep: boolean): void {
    this.#keepsSpare = keep;
    if (keep) this.#offer(start);
    else {
      this.#spare?.then((thread) => thread.terminate()).catch(ignore);
      this.#spare = undefined;
    }
  }

  async take(): Promise<Worker> {
    const spare = this.#spare;
    this.#spare = undefined;
    return spare?.catch(start) ?? start();
  }

  /** A thread is `clean` if its script has returned and left little behind. Any other is ended, whatever it is doing. */
  giveBack(thread: Worker, clean: boolean): void {
    if (clean && this.#offer(() => whenReady(thread))) return;
    void thread.terminate();
    this.#offer(start);
  }

  #offer(make: () => Promise<Worker>): boolean {
    if (this.#spare || !this.#keepsSpare) return false;
    this.#spare = make();
    // The script that takes it tries again, and reports the failure.
    this.#spare.catch(ignore);
    return true;
  }
}

async function start(): Promise<Worker> {
  return whenReady(startThread(new URL("./thread.js", import.meta.url)));
}

async function whenReady(thread: Worker): Promise<Worker> {
  await once(thread, "message");
  return thread;
}

function ignore(): void {}
