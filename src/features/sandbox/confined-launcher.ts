import { createHash } from "node:crypto";
import { appendFileSync, existsSync, mkdirSync, realpathSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { holds } from "../../platform/paths.js";
import { messageOf, quote } from "../../protocol/errors.js";
import { StartError } from "../../upstream/connector.js";
import type { Launcher, Spawn } from "../../upstream/stdio/confinement.js";
import type { Environment } from "../../upstream/stdio/environment.js";
import type { Launch, ServerProcess } from "../../upstream/stdio/launcher.js";
import { spawnConfined } from "./bubblewrap.js";
import { type MountView, mountsFor, writableIn } from "./mounts.js";
import { filesOfProgram, findProgram, gatewayInstallation, systemFiles } from "./programs.js";
import { ReplacedFiles } from "./replaced-files.js";
import { workingBubblewrap } from "./self-test.js";
import type { Sandbox, SandboxLists } from "./settings.js";

/** Inherited variables that name the user's own folders and desktop. */
const USERS_OWN = /^(?:XDG_.*|TMP|TEMP|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS)$/;
const NAMES_CERTIFICATES = /^(?:SSL_CERT_(?:FILE|DIR)|NODE_EXTRA_CA_CERTS|\w+_CA_BUNDLE|PIP_CERT)$/;
const ROOT = 0;

/** What sets the two forms of sandbox apart. */
type Form = Omit<MountView, "readOnly"> & { readonly env: Environment };

export const launcher: Launcher = ({ sandbox, isolation }) =>
  sandbox && {
    identity: sandbox,
    personal: sandbox.lists !== undefined && isolation !== "shared",
    prepare: () => confinedLauncher(sandbox),
  };

/** Rejects if this machine cannot confine a process, so that a server which asked for a sandbox never runs without. */
async function confinedLauncher(sandbox: Sandbox): Promise<Spawn> {
  const bwrap = await workingBubblewrap(sandbox.lists?.network ?? true).catch((error: unknown) => {
    throw new StartError({ problem: `needs a sandbox, but ${messageOf(error)}` });
  });
  return (launch) => launchConfined(bwrap, sandbox, launch);
}

function launchConfined(bwrap: string, sandbox: Sandbox, launch: Launch): ServerProcess {
  const { command, args, cwd = process.cwd() } = launch.server;
  if (!existsSync(cwd)) throw new StartError({ problem: `has the cwd ${quote(cwd)}, which does not exist` });
  const program = findProgram(command, launch.env.PATH, cwd);
  if (!program)
    throw new StartError({ problem: `needs the command ${quote(command)}, which was not found or is not executable` });
  createMountPoints(sandbox);

  const { lists } = sandbox;
  const { env, ...view } = lists ? listedForm(sandbox, lists, launch, program) : minimalForm(sandbox, launch);
  const plan = () => mountsFor({ ...view, readOnly: [...gatewayInstallation(), bwrap, ...(lists?.denyWrite ?? [])] });
  // Noted before the mounts are planned for good, so that a file which is replaced meanwhile counts as replaced.
  const replaced = new ReplacedFiles(plan().fragile);
  try {
    const confined = { command: [program, ...args], env, strict: lists !== undefined, network: lists?.network ?? true };
    const child = spawnConfined(bwrap, { ...confined, mounts: plan() });
    child.once("close", () => replaced.close());
    return Object.assign(child, { isOutdated: () => replaced.any });
  } catch (error) {
    replaced.close();
    throw error;
  }
}

function minimalForm({ hidden }: Sandbox, { server, env }: Launch): Form {
  // Root owns the disks, and could read any file from them.
  const devices = process.getuid?.() !== ROOT;
  return { needed: [], read: [], write: ["/"], hidden, devices, cwd: server.cwd ?? process.cwd(), env };
}

function listedForm(sandbox: Sandbox, lists: SandboxLists, launch: Launch, program: string): Form {
  const { server, owner } = launch;
  const { read, write, network, denyRead } = lists;
  const home = privateHome(sandbox, server.name, owner);
  const variables = Object.entries(launch.env);
  const env = Object.fromEntries([
    ...variables.filter(([name]) => !USERS_OWN.test(name)),
    ...Object.entries({ HOME: home, TMPDIR: "/tmp" }),
    ...variables.filter(([name]) => Object.hasOwn(server.env, name)),
  ]);
  const cwd = server.cwd ?? process.cwd();
  const certificates = variables.flatMap(([name, path]) => (network && NAMES_CERTIFICATES.test(name) ? path : []));
  const usesCwd = server.cwd !== undefined || [...read, ...write].some((path) => holds(cwd, path) || holds(path, cwd));
  return {
    needed: [
      ...systemFiles(),
      ...filesOfProgram(program, env.PATH, cwd, writableIn(write)),
      ...certificates.filter(isAbsolute),
    ],
    read,
    write,
    hidden: [...sandbox.hidden, ...denyRead.filter(existsSync)],
    devices: false,
    home,
    cwd: usesCwd ? cwd : home,
    env,
  };
}

/** It lies in the gateway's home, which every other confined server finds empty. */
function privateHome({ gatewayHome, identity }: Sandbox, server: string, principal: string | undefined): string {
  const digest = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 32);
  const folder = `${server.replace(/\W+/g, "-").slice(0, 32)}-${digest(identity)}`;
  const home = join(gatewayHome, "homes", folder, principal === undefined ? "shared" : digest(principal));
  try {
    mkdirSync(home, { recursive: true, mode: 0o700 });
    return realpathSync(home);
  } catch (error) {
    throw new StartError({
      problem: `needs a private home (${messageOf(error)}). Point GATEHOUSE_HOME at a writable folder`,
    });
  }
}

/** The gateway makes these when it first needs them, and the audit log again after a rotation. */
function createMountPoints({ gatewayHome, auditFile }: Sandbox): void {
  const makeHome = (): unknown => mkdirSync(gatewayHome, { recursive: true, mode: 0o700 });
  const makeLog = (): unknown => auditFile && appendFileSync(auditFile, "", { mode: 0o600 });
  for (const make of [makeHome, makeLog]) {
    try {
      make();
    } catch {
      // What the gateway cannot make, its server cannot either.
    }
  }
}
