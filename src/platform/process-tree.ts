import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { systemProgram } from "./programs.js";

/** Elsewhere a server leads a process group, which reaches whatever it has started. */
export const HAS_PROCESS_GROUPS = process.platform !== "win32";
const GRACE_MS = 2000;
const POLL_MS = 10;

const unfinished = new Set<ChildProcess>();

function killUnfinished(): void {
  for (const child of unfinished) signalTree(child, "SIGKILL");
}

/** Sees to it that the child ends with this process, even if that ends in a hurry. */
export function adoptTree(child: ChildProcess): void {
  if (unfinished.size === 0) process.once("exit", killUnfinished);
  unfinished.add(child);
}

/** Gives a child whose input has been closed time to exit, then ends it and all that it started. */
export async function endTree(child: ChildProcess & { terminate?(): void }, patient: boolean): Promise<void> {
  if (patient) await waitUntil(() => hasExited(child));
  if (signalTree(child, child.terminate ? 0 : "SIGTERM")) {
    child.terminate?.();
    await waitUntil(() => hasExited(child) && !signalTree(child, 0));
    signalTree(child, "SIGKILL");
    await waitUntil(() => hasExited(child));
  }
  unfinished.delete(child);
  if (unfinished.size === 0) process.off("exit", killUnfinished);
}

function hasExited(child: ChildProcess): boolean {
  return child.exitCode !== null || child.signalCode !== null;
}

/** A group's end raises no event, so it has to be polled. */
async function waitUntil(condition: () => boolean): Promise<void> {
  const deadline = performance.now() + GRACE_MS;
  while (!condition() && performance.now() < deadline) await sleep(POLL_MS);
}

/** Says whether there was anything left to signal. */
function signalTree(child: ChildProcess, signal: NodeJS.Signals | 0): boolean {
  if (child.pid === undefined) return false;
  if (!HAS_PROCESS_GROUPS) {
    if (hasExited(child)) return false;
    if (signal !== 0) taskkill(child.pid, signal === "SIGKILL");
    return true;
  }
  try {
    return process.kill(-child.pid, signal);
  } catch {
    return false;
  }
}

/** Windows' way to end a tree. Waiting for it stalls every call, so only the last resort does. */
function taskkill(pid: number, wait: boolean): void {
  const program = systemProgram("taskkill.exe");
  const args = ["/pid", String(pid), "/T", "/F"];
  const options = { stdio: "ignore", windowsHide: true, env: {} } as const;
  if (wait) spawnSync(program, args, options);
  else spawn(program, args, options).on("error", () => {});
}
