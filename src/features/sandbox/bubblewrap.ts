import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import type { Readable, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { Environment } from "../../upstream/stdio/environment.js";
import type { ServerProcess } from "../../upstream/stdio/launcher.js";
import type { Mounts } from "./mounts.js";
import type { SandboxLists } from "./read-settings.js";

const ARGS_FD = 3;
const INFO_FD = 4;
const POLL_MS = 10;

export interface Confined {
  readonly command: readonly string[];
  readonly env: Environment;
  readonly mounts: Mounts;
  /** With lists it may be hostile code, and not only an honest server with a hostile caller. */
  readonly lists: Pick<SandboxLists, "network"> | undefined;
}

/** Runs a command under the bubblewrap at `bwrap`. All that the command starts ends with the process that this gives. */
export function spawnConfined(bwrap: string, { command, env, mounts, lists }: Confined): ServerProcess {
  const options = [
    ["--unshare-user", "--unshare-pid", "--die-with-parent", "--new-session", "--cap-drop", "ALL"],
    lists ? ["--unshare-ipc", "--unshare-cgroup-try"] : [],
    lists?.network === false ? ["--unshare-net"] : [],
    // With a namespace of its own, code could shed the mounts that keep it from renaming a file.
    lists && mounts.guardsRenames ? ["--disable-userns"] : [],
    mounts.args,
    Object.entries(env).flatMap(([name, value]) => ["--setenv", name, value]),
  ].flat();
  if (options.some((option) => option.includes("\0"))) throw new Error("a variable or a path holds a NUL character");

  // The variables go through a pipe. As arguments any user could read them, and as bubblewrap's own
  // environment an LD_PRELOAD would act outside the sandbox.
  const child = spawn(bwrap, ["--args", String(ARGS_FD), "--info-fd", String(INFO_FD), "--", ...command], {
    env: {},
    stdio: ["pipe", "pipe", "pipe", "pipe", "pipe"],
    detached: true,
  }) as ChildProcessWithoutNullStreams;
  if (child.pid === undefined) return child;
  // A bubblewrap that reads none of this exits, which is reported.
  (child.stdio[ARGS_FD] as Writable).on("error", () => {}).end(options.map((option) => `${option}\0`).join(""));
  const info = text(child.stdio[INFO_FD] as Readable).catch(() => "");
  return Object.assign(child, { terminate: () => void terminate(child, info).catch(() => child.kill("SIGKILL")) });
}

/**
 * Sends SIGTERM inside. bubblewrap kills the whole sandbox when it gets that signal itself, and when the command exits,
 * which a wrapper script does long before the server has cleaned up. So it is stopped until the sandbox is empty.
 */
async function terminate(bwrap: ChildProcess, info: Promise<string>): Promise<void> {
  const init: number = JSON.parse(await info)["child-pid"];
  if (!bwrap.kill("SIGSTOP")) return;
  process.kill(-init, "SIGTERM");
  while (!/\) Z /.test(readFileSync(`/proc/${init}/stat`, "utf8"))) await sleep(POLL_MS);
  bwrap.kill("SIGCONT");
}
