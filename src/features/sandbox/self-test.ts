import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { isPassingFault } from "../../config/diagnostics.js";
import { findProgram } from "../../platform/programs.js";
import { messageOf } from "../../protocol/errors.js";
import { spawnConfined } from "./bubblewrap.js";
import { listedView, type MountView, minimalView, mountsFor } from "./mounts.js";
import { filesOfProgram, systemFiles } from "./programs.js";
import type { SandboxLists } from "./read-settings.js";

const TIMEOUT_MS = 20_000;
const APPARMOR_PROFILE = fileURLToPath(new URL("../../../deploy/apparmor/bwrap", import.meta.url));
const USES_APPARMOR = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

/** Why this machine cannot confine a process. */
export class NoSandbox extends Error {
  constructor(
    problem: string,
    readonly remedy: string,
  ) {
    super(problem);
  }
}

/** Each form needs its own of the kernel and of bubblewrap, and some machines allow all but a private network. */
type Form = Pick<SandboxLists, "network"> | undefined;

const passes = new Map<boolean | undefined, Promise<string>>();

/**
 * Gives the path of a bubblewrap that has passed the self-test in this form, which is minimal if it is left out.
 * A pass lasts as long as the process. It rejects with a NoSandbox, unless the machine is only short of something.
 */
export function workingBubblewrap(lists?: Form): Promise<string> {
  const test = passes.get(lists?.network) ?? selfTest(lists);
  passes.set(lists?.network, test);
  test.catch(() => passes.delete(lists?.network));
  return test;
}

/** What can be told without running anything. */
export function findBubblewrap(): string | NoSandbox {
  if (process.platform !== "linux")
    return new NoSandbox(
      "bubblewrap runs on Linux only",
      "To confine a server here, make its command a container or another wrapper.",
    );
  const remedy = `Install the package bubblewrap. ${profileAdvice()}`;
  return findProgram("bwrap") ?? new NoSandbox("bubblewrap is not installed, or bwrap is not on the PATH", remedy);
}

function profileAdvice(): string {
  const commands = `sudo cp '${APPARMOR_PROFILE}' /etc/apparmor.d/ && sudo systemctl reload apparmor`;
  return existsSync(USES_APPARMOR)
    ? `Give it the AppArmor profile that it needs here: ${commands}.`
    : `Ubuntu 24.04 and later also need the AppArmor profile ${APPARMOR_PROFILE}.`;
}

async function selfTest(lists: Form): Promise<string> {
  const found = findBubblewrap();
  if (found instanceof NoSandbox) throw found;
  try {
    const bwrap = realpathSync(found);
    await tryToRead(bwrap, lists);
    return bwrap;
  } catch (error) {
    if (isPassingFault(error)) throw error;
    const remedy = `It must be ${lists ? "version 0.8 or later, and " : ""}allowed to make user namespaces. ${profileAdvice()}`;
    throw new NoSandbox(`bubblewrap failed its self-test (${messageOf(error)})`, remedy);
  }
}

/** A program must run, and of three planted files read only the one that is not hidden. */
async function tryToRead(bwrap: string, lists: Form): Promise<void> {
  const cat = findProgram("cat", { env: {} }) ?? findProgram("cat") ?? "cat";
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "gatehouse-")));
  try {
    const [open, masked, covered] = [join(folder, "open"), join(folder, "masked"), join(folder, "covered", "file")];
    const home = join(dirname(covered), "home");
    mkdirSync(home, { recursive: true });
    for (const file of [open, masked, covered]) writeFileSync(file, file);
    const needed = lists ? [...systemFiles(), ...filesOfProgram(cat, {}, () => false)] : [];
    const view: MountView = {
      ...(lists ? listedView({ read: [], write: [folder] }, needed, home) : minimalView()),
      ...{ readOnly: [], hidden: [masked, dirname(covered)], cwd: folder },
    };
    const child = spawnConfined(bwrap, {
      command: [cat, open, masked, covered],
      env: {},
      mounts: mountsFor(view),
      lists,
    });
    // With no file descriptor left it has no pipes, only an error.
    await once(child, "spawn");
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const ran = Promise.all([once(child, "exit", { signal }), text(child.stdout), text(child.stderr)]);
    const [, read, complaint] = await ran.finally(() => child.kill("SIGKILL"));
    if (read === "") throw new Error(complaint.trim().split("\n")[0] || "no program ran");
    if (read !== open) throw new Error("a hidden file could be read");
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
