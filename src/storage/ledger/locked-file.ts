import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { type FileHandle, lchown, mkdir, open, readdir, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { LedgerError } from "./ledger.js";

const ABANDONED_MS = 2000;
const GIVE_UP_MS = 15_000;
const LONGEST_PAUSE_MS = 100;

export const ABSENT = "absent";

/** Changes whenever the file does. */
export function stampOf(file: string): string {
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    return stats ? `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}` : ABSENT;
  } catch (error) {
    // A service account's home may be /dev/null.
    if ((error as NodeJS.ErrnoException).code === "ENOTDIR") return ABSENT;
    throw error;
  }
}

/**
 * Replaces `file` with what `produce` gives, unless that is undefined. No other writer comes between the two.
 *
 * The lock is the draft itself: a writer holds it while its draft is alone in the lock's folder, and one rename both
 * commits and unlocks. Anyone may delete a draft that has lain there too long. If its writer was only slow, its rename
 * fails and it starts again, so safety depends on no clock and no process id.
 */
export async function replaceLocked(file: string, produce: () => string | undefined): Promise<void> {
  const folder = `${file}.lock`;
  await mkdir(folder, { recursive: true, mode: 0o700 });
  // What root writes in another user's home must stay open to that user.
  const owner = process.getuid?.() === 0 ? statSync(dirname(file)) : undefined;
  if (owner?.uid) await lchown(folder, owner.uid, owner.gid);
  const deadline = performance.now() + GIVE_UP_MS;
  for (let attempt = 1; performance.now() < deadline; attempt++) {
    const draft = join(folder, randomUUID());
    const handle = await open(draft, "wx", 0o600);
    try {
      if (owner?.uid) await handle.chown(owner.uid, owner.gid);
      if (await isAlone(draft)) {
        const text = produce();
        if (text === undefined || (await commit(handle, text, draft, file))) return;
      }
    } finally {
      await handle.close();
      await rm(draft, { force: true });
    }
    await sleep(Math.random() * Math.min(2 ** attempt, LONGEST_PAUSE_MS));
  }
  throw new LedgerError(`Other processes have kept ${folder} busy for ${GIVE_UP_MS / 1000} s. Try again.`);
}

async function isAlone(draft: string): Promise<boolean> {
  const folder = dirname(draft);
  const others = (await readdir(folder)).map((name) => join(folder, name)).filter((path) => path !== draft);
  for (const other of others) {
    const stats = statSync(other, { throwIfNoEntry: false });
    if (stats && Math.abs(Date.now() - stats.mtimeMs) > ABANDONED_MS) await rm(other, { force: true, recursive: true });
  }
  return others.length === 0;
}

async function commit(handle: FileHandle, text: string, draft: string, file: string): Promise<boolean> {
  await handle.writeFile(text);
  await handle.sync();
  try {
    await rename(draft, file);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return false;
    throw error;
  }
  // The rename outlasts a power cut only once its folder is on disk. Windows cannot sync a folder.
  if (process.platform === "win32") return true;
  const folder = await open(dirname(file), "r");
  await folder.sync().finally(() => folder.close());
  return true;
}
