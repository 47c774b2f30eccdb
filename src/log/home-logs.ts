// The service, and any gateway that serves the home's file, keeps its logs in the home, for `logs` and `history`.
import { existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import { homeConfigFile } from "../config/located.js";
import type { Settings } from "../config/settings.js";
import { sameFile } from "../platform/paths.js";

/** Two logs of five such files stay within 100 MB. */
export const ROTATE_AT_BYTES = 9 * 1024 * 1024;
const OLD_FILES = 4;

export function homeLogFile(home: string, name: "gatehouse" | "audit"): string {
  return join(home, "logs", `${name}.jsonl`);
}

export function keepsHomeLogs({ home, configFile, isService }: Settings): boolean {
  return isService || (configFile !== undefined && sameFile(configFile, homeConfigFile(home)));
}

/** Makes room for a new file at `path`, and drops the oldest. */
export function rotate(path: string): void {
  // Windows may refuse this while the file is open, and then no older file must have been dropped for nothing.
  renameSync(path, `${path}.0`);
  for (let age = OLD_FILES - 1; age >= 0; age--)
    if (existsSync(`${path}.${age}`)) renameSync(`${path}.${age}`, `${path}.${age + 1}`);
}

/** The files of a rotated log, oldest first. */
export function filesOf(path: string): string[] {
  return [...Array.from({ length: OLD_FILES }, (_, index) => `${path}.${OLD_FILES - index}`), path];
}
