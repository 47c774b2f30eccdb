import { type ChildProcess, spawn } from "node:child_process";
import { EventEmitter, on, once } from "node:events";
import { createInterface } from "node:readline";
import { readBaseUrl } from "../../config/addresses.js";
import { isPassingFault } from "../../config/diagnostics.js";
import { adoptTree, endTree, HAS_PROCESS_GROUPS } from "../../platform/process-tree.js";
import { spawnProgram } from "../../platform/programs.js";
import { excerpt, quote } from "../../protocol/errors.js";
import { withTimeout } from "../../protocol/with-timeout.js";
import { workerEnvironment } from "../../upstream/stdio/environment.js";
import type { Driver, Remedy } from "./driver.js";
import { findEngine } from "./drivers.js";

const READY_WITHIN_MS = 60_000;
/** A program that is about to exit may have more to say, and a child of its own may hold the pipes open for ever. */
const FINAL_OUTPUT_MS = 300;
const GRACE_SECONDS = 2;
const KEPT_LINES = 30;
const QUOTED_LINES = 3;
const LINE_CHARACTERS = 400;

/** Why a run of an engine ended. */
export interface EngineFailure {
  /** Names the cause and the remedy. */
  readonly message: string;
  /** Whether the cause will last until the owner does something. */
  readonly needsOwner: boolean;
}

export interface EngineEvents {
  ready(url: string): void;
  /** It has written a line, which an engine that is ready does when its link changes. */
  spoke(): void;
}

/**
 * Runs the engine once, until it fails or `stop` is aborted, with a reason that completes "The engine …".
 * It settles when no process of it is left.
 */
export async function runEngine(
  driver: Driver,
  port: number,
  { ready, spoke }: EngineEvents,
  stop: AbortSignal,
): Promise<EngineFailure> {
  // In a session of its own it has no terminal to prompt on, and Ctrl-C leaves it running while calls drain.
  const child = spawnProgram(findEngine(driver) ?? driver.program, driver.args(port), {
    env: { ...workerEnvironment({}), ...driver.env },
    stdio: ["ignore", "pipe", "pipe"],
    detached: HAS_PROCESS_GROUPS,
  });
  adoptTree(child);
  const watchdog = startWatchdog(child);

  const output = new EventEmitter();
  const kept: string[] = [];
  for (const input of [child.stdout, child.stderr]) {
    if (!input) continue;
    createInterface({ input }).on("line", (line) => {
      output.emit("line", line);
      const shown = (driver.shown ? driver.shown(line) : line)?.trim();
      if (shown || driver.reconnected?.test(line)) spoke();
      if (shown && kept.push(excerpt(shown, LINE_CHARACTERS)) > KEPT_LINES) kept.shift();
    });
  }

  const run = new AbortController();
  const end = (how: string | NodeJS.ErrnoException): void => run.abort(how);
  const stopped = (): void => end(String(stop.reason));
  const deadline = setTimeout(end, READY_WITHIN_MS, `was not ready within ${READY_WITHIN_MS / 1000} s`);
  const closed = new Promise((resolve) => child.once("close", resolve));
  stop.addEventListener("abort", stopped);
  child
    .on("error", end)
    .on("exit", (code, signal) => end(signal ? `was ended by ${signal}` : `exited with code ${code}`));
  const announce = (given: string): void => {
    const url = readBaseUrl(given);
    clearTimeout(deadline);
    if (url === undefined) end(`gave ${quote(given)} as its URL`);
    else if (!run.signal.aborted) ready(url);
  };
  driver.follow(linesOf(output, run.signal), announce, run.signal).then(() => end("cannot go on"), end);

  await once(run.signal, "abort");
  clearTimeout(deadline);
  stop.removeEventListener("abort", stopped);
  if (!stop.aborted) await withTimeout(closed, FINAL_OUTPUT_MS);
  await endTree(child, false);
  watchdog?.kill("SIGKILL");
  for (const pipe of child.stdio ?? []) pipe?.destroy();
  return explain(driver, run.signal.reason, kept);
}

/**
 * No engine notices that the gateway was killed, and it would lead the internet to whatever takes the port next.
 * So a shell waits for the end of a pipe from the gateway, and then ends the engine's process group.
 */
function startWatchdog({ pid }: ChildProcess): ChildProcess | undefined {
  if (!HAS_PROCESS_GROUPS || pid === undefined) return undefined;
  const script = `read line; kill -s TERM -- -${pid} && sleep ${GRACE_SECONDS}; kill -s KILL -- -${pid}`;
  // An image may have no shell, and the tunnel works without one.
  return spawn("/bin/sh", ["-c", script], { env: {}, stdio: ["pipe", "ignore", "ignore"], detached: true }).on(
    "error",
    () => {},
  );
}

async function* linesOf(output: EventEmitter, signal: AbortSignal): AsyncIterable<string> {
  for await (const [line] of on(output, "line", { signal })) yield line;
}

function explain(driver: Driver, how: string | NodeJS.ErrnoException, output: readonly string[]): EngineFailure {
  const { program, installation, mistakes, hindrances = [] } = driver;
  if (typeof how !== "string") {
    const problem = how.code === "ENOENT" ? "is not on the PATH" : `could not be run (${how.code ?? how.message})`;
    return { message: `${program} ${problem}. ${installation}`, needsOwner: !isPassingFault(how) };
  }
  const shows = ([symptom]: Remedy): boolean => output.some((line) => symptom.test(line));
  const mistake = mistakes.find(shows);
  const [, remedy] = mistake ?? hindrances.find(shows) ?? [];
  const said = output.length > 0 ? `, saying ${JSON.stringify(output.slice(-QUOTED_LINES).join(" "))}` : "";
  return {
    message: `${program} ${how}${said}. ${remedy ?? "Check that this machine is online, and that the address is right."}`,
    needsOwner: mistake !== undefined,
  };
}
