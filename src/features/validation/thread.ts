import { parentPort } from "node:worker_threads";
import type { Json } from "../../json/json-text.js";
import { mistakesIn } from "./mistakes.js";

export interface Job {
  readonly given: Json | undefined;
  readonly schema: Json;
}

parentPort?.on("message", ({ given, schema }: Job) => parentPort?.postMessage(mistakesIn(given, schema)));
