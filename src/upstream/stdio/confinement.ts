import type { ServerSettings } from "../../config/settings.js";
import type { ServerFault } from "../connector.js";
import type { Launch, ServerProcess } from "./launcher.js";

/** Gives undefined for a server that runs unconfined. It must be cheap: a reload calls it just to compare. */
export type Launcher = (server: ServerSettings) => Confinement | undefined;

/** Turns a server's command into a process with three pipes, which leads a process group where there are any. */
export type Spawn = (launch: Launch) => ServerProcess;

/** How the processes of one server are confined. */
export interface Confinement {
  /** When this is no longer deeply equal after a reload, the old workers only finish their running calls. */
  readonly identity: unknown;
  /** Whether a process is confined for one principal, and so cannot start before they are known. */
  readonly personal: boolean;
  /** Finds, without starting anything, why no process could start. */
  check?(): ServerFault | undefined;
  /** Runs before each start, which is for `owner` if it is personal. It rejects with a StartError, and what it gives may throw one. */
  prepare(owner: string | undefined): Promise<Spawn>;
  /** Says what a process that failed to start probably lacks. */
  explain?(fault: ServerFault): ServerFault;
}
