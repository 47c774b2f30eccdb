// Windows has no process groups, and `taskkill /T` finds no child whose parent has exited. So a server's descendants
// are listed while it still runs, and those that outlive it are ended one by one.
import { execFile, spawnSync } from "node:child_process";
import { systemProgram } from "./programs.js";

const LIST_WITHIN_MS = 5000;

export const LIST_PROCESSES =
  "Get-CimInstance Win32_Process | ForEach-Object { '{0} {1} {2}' -f " +
  "$_.ProcessId, $_.ParentProcessId, ([DateTimeOffset]$_.CreationDate).ToUnixTimeMilliseconds() }";

export interface ListedProcess {
  readonly pid: number;
  readonly parent: number;
  /** Windows soon gives an id to another process, and this tells the two apart. */
  readonly startedAt: number;
}

let listing: Promise<ListedProcess[]> | undefined;

/** Servers that end together share one listing. It is empty where PowerShell may not run. */
export function listProcesses(): Promise<ListedProcess[]> {
  listing ??= new Promise((resolve) => {
    const args = ["-NoProfile", "-NonInteractive", "-Command", LIST_PROCESSES];
    const options = { timeout: LIST_WITHIN_MS, windowsHide: true };
    execFile(systemProgram("WindowsPowerShell\\v1.0\\powershell.exe"), args, options, (_error, stdout) => {
      listing = undefined;
      resolve(readProcesses(stdout));
    });
  });
  return listing;
}

export function readProcesses(text: string): ListedProcess[] {
  return [...text.matchAll(/^(\d+) (\d+) (\d+)\r?$/gm)].map(([, pid, parent, startedAt]) => ({
    pid: Number(pid),
    parent: Number(parent),
    startedAt: Number(startedAt),
  }));
}

/** A process that is older than its parent had another parent with the same id. */
export function descendantsOf(root: Omit<ListedProcess, "parent">, all: readonly ListedProcess[]): ListedProcess[] {
  const found = new Set<ListedProcess>();
  const visit = ({ pid, startedAt }: typeof root): void => {
    for (const each of all)
      if (each.parent === pid && each.startedAt >= startedAt && !found.has(each) && found.add(each)) visit(each);
  };
  visit(root);
  return [...found];
}

export async function killSurvivors(listed: readonly ListedProcess[]): Promise<void> {
  if (listed.length === 0) return;
  const survivors = (await listProcesses()).filter((now) =>
    listed.some(({ pid, startedAt }) => pid === now.pid && startedAt === now.startedAt),
  );
  for (const { pid } of survivors) {
    try {
      process.kill(pid);
    } catch {
      // It has ended meanwhile.
    }
  }
}

const taskkillCommand = (pid: number): [string, string[]] => [
  systemProgram("taskkill.exe"),
  ["/pid", String(pid), "/T", "/F"],
];

export function taskkill(pid: number): Promise<unknown> {
  return new Promise((resolve) => execFile(...taskkillCommand(pid), { windowsHide: true }, resolve));
}

/** For a gateway that is about to exit, and can wait for nothing. */
export function taskkillSync(pid: number): void {
  spawnSync(...taskkillCommand(pid), { stdio: "ignore", windowsHide: true });
}
