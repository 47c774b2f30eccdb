import type { ChildProcess } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { descendantsOf, killSurvivors, listProcesses, taskkill, taskkillSync } from "./windows-tree.js";

/** Elsewhere a server leads a process group, which reaches whatever it has started. */
export const HAS_PROCESS_GROUPS = process.platform !== "win32";
const GRACE_MS = 2000;
const POLL_MS = 10;
/** How long before it is adopted a child may have started its own. */
const SPAWN_MS = 100;

type Child = ChildProcess & { terminate?(): void };

/** When each was started. */
const unfinished = new Map<ChildProcess, number>();

function killUnfinished(): void {
  for (const child of unfinished.keys()) {
    if (HAS_PROCESS_GROUPS) signalGroup(child, "SIGKILL");
    else if (child.pid !== undefined && !hasExited(child)) taskkillSync(child.pid);
  }
}

/** Sees to it that the child ends with this process, even if that ends in a hurry. */
export function adoptTree(child: ChildProcess): void {
  if (unfinished.size === 0) process.once("exit", killUnfinished);
  unfinished.set(child, Date.now() - SPAWN_MS);
}

/** Ends a child and all that it started. If `patient`, it first has time to exit because `closeInput` was called. */
export async function endTree(child: Child, patient: boolean, closeInput?: () => void): Promise<void> {
  const root = { pid: child.pid ?? -1, startedAt: unfinished.get(child) ?? Date.now() };
  const descendants = HAS_PROCESS_GROUPS ? [] : descendantsOf(root, await listProcesses());
  closeInput?.();
  if (patient) await waitUntil(() => hasExited(child));
  if (HAS_PROCESS_GROUPS && signalGroup(child, child.terminate ? 0 : "SIGTERM")) {
    child.terminate?.();
    await waitUntil(() => hasExited(child) && !signalGroup(child, 0));
  }
  if (HAS_PROCESS_GROUPS) signalGroup(child, "SIGKILL");
  else if (!hasExited(child)) await killRoot(child);
  await Promise.all([waitUntil(() => child.pid === undefined || hasExited(child)), killSurvivors(descendants)]);
  unfinished.delete(child);
  if (unfinished.size === 0) process.off("exit", killUnfinished);
}

/** taskkill also reaches the children that no listing showed, but a company's policy may forbid it too. */
async function killRoot(child: ChildProcess): Promise<void> {
  if (child.pid !== undefined) await taskkill(child.pid);
  child.kill();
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
function signalGroup({ pid }: ChildProcess, signal: NodeJS.Signals | 0): boolean {
  try {
    return pid !== undefined && process.kill(-pid, signal);
  } catch {
    return false;
  }
}
