import { closeSync, openSync } from "node:fs";
import { devNull } from "node:os";
import { Worker } from "node:worker_threads";

/** A thread takes a handful, and connections may take more while it starts. */
const SPARE_DESCRIPTORS = 32;

/** Throws if few file descriptors are left, since a thread that runs out while it starts can abort the process. */
export function startThread(module: URL): Worker {
  const opened: number[] = [];
  try {
    while (opened.length < SPARE_DESCRIPTORS) opened.push(openSync(devNull, "r"));
  } finally {
    for (const descriptor of opened) closeSync(descriptor);
  }
  // The flags of the program that embeds the gateway may be ones that a thread refuses.
  const thread = new Worker(module, { execArgv: [] });
  // Whoever waits for the thread hears of its failure. With no listener, it would end the process.
  return thread.on("error", () => {});
}
