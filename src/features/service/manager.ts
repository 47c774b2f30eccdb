import { execFile } from "node:child_process";
import { excerpt, SetupError } from "../../protocol/errors.js";

const COMMAND_MS = 10 * 60_000;

/** What a service manager is told to run. */
export interface Service {
  /** Node's path, and its arguments. */
  readonly command: readonly [string, ...string[]];
  /** The variables that must be there when Node starts. None is a secret. */
  readonly env: Readonly<Record<string, string>>;
  readonly cwd: string;
  /** How long a stop may take before the gateway is killed. */
  readonly stopSeconds: number;
}

/** The system's way to run one service of the user's own. */
export interface Manager {
  /** Whether the gateway gets time for its running calls when this manager stops it. */
  readonly drains: boolean;
  /** Throws if the manager does not answer. */
  probe(): Promise<void>;
  isInstalled(): Promise<boolean>;
  /** Installs or updates the service, and starts it anew. Gives what the user should know about when it runs. */
  install(service: Service): Promise<string>;
  restart(): Promise<void>;
  remove(): Promise<void>;
}

/** Runs a manager's own program, and gives its output. */
export function run(program: string, ...args: string[]): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(program, args, { timeout: COMMAND_MS, windowsHide: true }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const cause = error.code === "ENOENT" ? "it is not on the PATH" : excerpt(stderr.trim() || error.message, 400);
      reject(new SetupError(`${program} ${args.join(" ")} failed: ${cause}`));
    });
  });
}

export function succeeds(running: Promise<unknown>): Promise<boolean> {
  return running.then(
    () => true,
    () => false,
  );
}

export function xmlText(text: string): string {
  return text.replace(/[<>&"]/g, (character) => `&#${character.charCodeAt(0)};`);
}
