import { Worker } from "node:worker_threads";

/** Whoever waits for the thread hears of its failure. When nobody does, that must not end the process. */
export function startThread(module: URL): Worker {
  // The flags of the program that embeds the gateway may be ones that a thread refuses.
  return new Worker(module, { execArgv: [] }).on("error", () => {});
}
