import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { onCleanUp } from "./cleanup.js";
import { Feed, lineSplitter, parseOrUndefined } from "./feed.js";

const GRACE_MS = 6_000;
const FIRST_PORT = 20_000;
const PORT_BLOCKS = 12;
const PORTS_IN_BLOCK = 1000;

/** Two runs on one machine begin at different places. */
let portsTried = randomInt(PORTS_IN_BLOCK);

export const projectPath = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** Node's flags for a program, given next, that imports from src/. */
export const RUN_SOURCE = [
  "--import",
  new URL("../../scripts/source-loader.mjs", import.meta.url).href,
  "--input-type=module",
  "-e",
];

const ambientEnv = () => Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^GATEHOUSE_/.test(name)));

/** Starts a program that clean-up will stop. A variable set to undefined in `env` is left out. */
export function startProcess(command, args, { env, cwd } = {}) {
  const child = spawn(command, args, { env: { ...ambientEnv(), ...env }, cwd });
  const running = {
    child,
    pid: child.pid,
    stdout: "",
    stderr: "",
    /** Each line of stderr: its JSON, or `{ text }` where it is not JSON. */
    log: new Feed("The log"),
    exited: new Promise((resolve) => {
      child.on("error", (error) => resolve({ code: null, signal: null, error }));
      child.on("close", (code, signal) => resolve({ code, signal }));
      // A descendant that outlives the program can hold its pipes open.
      child.on("exit", (code, signal) => setTimeout(resolve, 1_000, { code, signal }).unref());
    }),
    signal: (name) => child.kill(name),
    /** Sends the signal and resolves with `{ code, signal }`. */
    stop(name = "SIGTERM") {
      child.kill(name);
      return running.exited;
    },
  };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (chunk) => {
      running[stream] += chunk;
    });
  }
  const logLine = (text) => running.log.push((text.startsWith("{") && parseOrUndefined(text)) || { text });
  child.stderr.on("data", lineSplitter(logLine));
  child.stdin.on("error", () => {});
  running.exited.then(() => running.log.end());
  onCleanUp(async () => {
    const timer = setTimeout(running.signal, GRACE_MS, "SIGKILL");
    await running.stop();
    clearTimeout(timer);
  });
  return running;
}

/** Runs a program to its end, and resolves with `{ code, signal, stdout, stderr }`. */
export async function runProcess(command, args, { input, ...options } = {}) {
  const running = startProcess(command, args, options);
  running.child.stdin.end(input);
  return { ...(await running.exited), stdout: running.stdout, stderr: running.stderr };
}

export function isAlive(pid) {
  try {
    process.kill(pid, 0);
    // In a container whose first process reaps nothing, an orphan stays a zombie.
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

/** Polls, because the end of a process that is not our child sends no event. */
export async function waitUntilGone(pid, timeoutMs = 15_000) {
  const deadline = Date.now() + timeoutMs;
  while (isAlive(pid)) {
    if (Date.now() > deadline) throw new Error(`Process ${pid} is still running`);
    await sleep(20);
  }
}

/**
 * For when an address must be known before its program starts. Prefer port 0 elsewhere. The port lies below those that
 * the system gives out, and in this test worker's own block, so that nothing takes it meanwhile.
 */
export async function freePort() {
  const block = FIRST_PORT + (Number(process.env.VITEST_POOL_ID ?? 0) % PORT_BLOCKS) * PORTS_IN_BLOCK;
  for (let tries = 1; ; tries++) {
    const port = block + (portsTried++ % PORTS_IN_BLOCK);
    const server = createServer();
    try {
      await once(server.listen(port, "127.0.0.1"), "listening");
      await once(server.close(), "close");
      return port;
    } catch (error) {
      if (tries === PORTS_IN_BLOCK) throw error;
    }
  }
}
