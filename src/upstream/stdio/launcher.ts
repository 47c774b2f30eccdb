import type { ChildProcessWithoutNullStreams } from "node:child_process";
import type { ServerSettings } from "../../config/settings.js";
import { HAS_PROCESS_GROUPS } from "../../platform/process-tree.js";
import { spawnProgram } from "../../platform/programs.js";
import type { Environment } from "./environment.js";

export interface Launch {
  readonly server: ServerSettings;
  /** The process's whole environment. */
  readonly env: Environment;
  /** The principal that the process is started for. A shared worker has none, and nor has a trial start. */
  readonly owner: string | undefined;
}

export interface ServerProcess extends ChildProcessWithoutNullStreams {
  /** Sends SIGTERM, where a signal to the process group would not do. */
  terminate?(): void;
  /** Whether its sandbox has stopped hiding a file. */
  isOutdated?(): boolean;
}

/** Its message completes "The server …". */
export class LaunchError extends Error {}

/** Turns a server's command into a process with three pipes, which leads a process group where there are any. */
export type Launcher = (launch: Launch) => ServerProcess;

export const launchPlain: Launcher = ({ server: { command, args, cwd }, env }) =>
  spawnProgram(command, args, { cwd, env, detached: HAS_PROCESS_GROUPS }) as ChildProcessWithoutNullStreams;
