import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { messageOf } from "../../protocol/errors.js";
import { spawnConfined } from "./bubblewrap.js";
import { mountsFor } from "./mounts.js";
import { filesOfProgram, findProgram, systemFiles } from "./programs.js";

const TIMEOUT_MS = 20_000;
const READER = `for (const file of process.argv.slice(1)) try { console.log(fs.readFileSync(file, "utf8")); } catch {}`;

const tests = new Map<boolean, Promise<string>>();

/**
 * Gives the path of a bubblewrap that has passed the self-test, or rejects with the reason that there is none.
 * A pass lasts as long as the process. Some machines allow all but a private network, so that is tried apart.
 */
export function workingBubblewrap(network: boolean): Promise<string> {
  const test = tests.get(network) ?? selfTest(network);
  tests.set(network, test);
  test.catch(() => tests.delete(network));
  return test;
}

async function selfTest(network: boolean): Promise<string> {
  if (process.platform !== "linux") throw new Error("bubblewrap runs on Linux only");
  const found = findProgram("bwrap", process.env.PATH, process.cwd());
  if (!found) throw new Error("bubblewrap is not installed, or bwrap is not on the PATH");
  try {
    const bwrap = realpathSync(found);
    await tryToRead(bwrap, network);
    return bwrap;
  } catch (error) {
    throw new Error(`bubblewrap failed its self-test (${messageOf(error)})`);
  }
}

/** A program must run, and of three planted files read only the one that is not hidden. */
async function tryToRead(bwrap: string, network: boolean): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), "gatehouse-"));
  try {
    const [open, masked, covered] = [join(folder, "open"), join(folder, "masked"), join(folder, "covered", "file")];
    mkdirSync(dirname(covered));
    for (const file of [open, masked, covered]) writeFileSync(file, file);
    const mounts = mountsFor({
      needed: [...systemFiles(), ...filesOfProgram(process.execPath, undefined, folder, () => false)],
      read: [],
      write: [folder],
      readOnly: [],
      hidden: [masked, dirname(covered)],
      devices: false,
      cwd: folder,
    });
    const command = [process.execPath, "-e", READER, open, masked, covered];
    const child = spawnConfined(bwrap, { command, env: {}, mounts, strict: false, network });
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const ran = Promise.all([once(child, "exit", { signal }), text(child.stdout), text(child.stderr)]);
    const [, read, complaint] = await ran.finally(() => child.kill("SIGKILL"));
    if (read === "") throw new Error(complaint.trim().split("\n")[0] || "no program ran");
    if (read !== `${open}\n`) throw new Error("a hidden file could be read");
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
