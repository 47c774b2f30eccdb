import type { ChildProcessWithoutNullStreams } from "node:child_process";
import type { ServerSettings } from "../../config/settings.js";
import { HAS_PROCESS_GROUPS } from "../../platform/process-tree.js";
import { spawnProgram } from "../../platform/programs.js";
import type { Environment } from "./environment.js";

export interface Launch {
  readonly server: ServerSettings;
  /** The process's whole environment. */
  readonly env: Environment;
}

export interface ServerProcess extends ChildProcessWithoutNullStreams {
  /** Sends SIGTERM, where a signal to the process group would not do. */
  terminate?(): void;
  /** Whether its sandbox has stopped hiding a file. */
  isOutdated?(): boolean;
}

export function launchPlain({ server: { command, args, cwd }, env }: Launch): ServerProcess {
  return spawnProgram(command, args, { cwd, env, detached: HAS_PROCESS_GROUPS, windowsHide: true }) as ServerProcess;
}
