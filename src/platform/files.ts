import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, type Stats, statSync } from "node:fs";
import { open, rm } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import stubborn from "stubborn-fs";
import { tracePath } from "./paths.js";

/** Windows refuses to rename over a file while anybody reads it. Elsewhere a refusal is final. */
const RETRY = { timeout: process.platform === "win32" ? 5000 : 0, interval: 50 };

/** Changes whenever the file does. A folder's entries do not count. */
export function stampOf(stats: Stats | undefined): string {
  if (!stats) return "absent";
  return stats.isDirectory() ? "folder" : `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}`;
}

/** The same for whichever file the path leads to. */
export function stampAt(path: string): string {
  try {
    return stampOf(statSync(path));
  } catch {
    return stampOf(undefined);
  }
}

export function renameFile(from: string, to: string): Promise<void> {
  return stubborn.retry.rename(RETRY)(from, to);
}

/**
 * Replaces a file in one step, so that no reader and no crash finds it half written. It follows a link, and keeps
 * the file's mode and owner. A new file is for its owner alone.
 */
export async function writeFileAtomic(path: string, content: string | Uint8Array): Promise<void> {
  const file = tracePath(resolve(path)).real;
  const old = statSync(file, { throwIfNoEntry: false });
  const draft = `${file}.${randomUUID()}.tmp`;
  const handle = await open(draft, "wx", 0o600);
  try {
    if (old) await handle.chmod(old.mode);
    if (old && process.getuid?.() === 0) await handle.chown(old.uid, old.gid);
    await handle.writeFile(content);
    await handle.sync();
    await handle.close();
    await renameFile(draft, file);
  } finally {
    await handle.close();
    await rm(draft, { force: true });
  }
}

/** Makes a folder and its parents, for their owner alone. Node's `recursive` option never returns under /proc. */
export function makeFolder(path: string): void {
  const parent = dirname(path);
  if (parent !== path && !existsSync(parent)) makeFolder(parent);
  try {
    mkdirSync(path, 0o700);
  } catch (error) {
    if (!existsSync(path) || !statSync(path).isDirectory()) throw error;
  }
}
