import { appendFileSync, existsSync, readdirSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import type { ServerSettings } from "../../config/settings.js";
import { makeFolder } from "../../platform/files.js";
import { holds, holdsFile } from "../../platform/paths.js";
import { findProgram } from "../../platform/programs.js";
import { quote } from "../../protocol/errors.js";
import { StartError } from "../../upstream/connector.js";
import type { Environment } from "../../upstream/stdio/environment.js";
import type { Launch, ServerProcess } from "../../upstream/stdio/launcher.js";
import { spawnConfined } from "./bubblewrap.js";
import { exposuresOf, pathsNamedBy } from "./exposure.js";
import { listedView, type Mounts, type MountView, minimalView, mountsFor, writableIn } from "./mounts.js";
import { filesOfProgram, gatewayInstallation, systemFiles } from "./programs.js";
import type { Sandbox, SandboxLists } from "./read-settings.js";
import { ReplacedFiles } from "./replaced-files.js";
import { startUpFiles } from "./start-up-files.js";

/** Inherited variables that name the user's own folders and desktop. */
const USERS_OWN = /^(?:XDG_.*|TMP|TEMP|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS)$/;
const NAMES_CERTIFICATES = /^(?:SSL_CERT_(?:FILE|DIR)|NODE_EXTRA_CA_CERTS|\w+_CA_BUNDLE|PIP_CERT)$/;
/** Without these, a package runner with no network tries again for minutes before it uses its cache or gives up. */
const OFFLINE = { npm_config_offline: "true", UV_OFFLINE: "1", PIP_RETRIES: "0" };
/** What editors put around a file's name, for its backup or while it is open. */
const EDITORS_MARKS = /^\.?#|^\.(?=.*\.sw.$)|(?:[~#]|\.(?:sw.|bak|orig|save))$/g;

/** What sets the two forms of sandbox apart. */
type Form = MountView & { readonly env: Environment };

/** Starts a server under the bubblewrap at `bwrap`. One with lists has a private `home`. */
export function launchConfined(
  bwrap: string,
  sandbox: Sandbox,
  home: string | undefined,
  launch: Launch,
): ServerProcess {
  const { command, args, cwd = process.cwd() } = launch.server;
  // bubblewrap would make a missing cwd, and the connector says which of the two it is.
  const program = existsSync(cwd) && findProgram(command, { env: launch.env, cwd });
  if (!program) throw new StartError({ problem: `cannot run ${quote(command)} in ${quote(cwd)}` });
  createMountPoints(sandbox);

  const { lists } = sandbox;
  const { env, ...view } =
    lists && home ? listedForm(sandbox, lists, launch, program, home) : minimalForm(sandbox, launch);
  const readOnly = [...gatewayInstallation(), bwrap, ...sandbox.readOnly, ...view.readOnly].filter(existsSync);
  const plan = (): Mounts => mountsFor({ ...view, readOnly });
  // Noted before the mounts are planned for good, so that a file which is replaced meanwhile counts as replaced.
  const replaced = ReplacedFiles.among(plan().fragile);
  try {
    const child = spawnConfined(bwrap, { command: [program, ...args], env, lists, mounts: plan() });
    child.once("close", () => replaced.close());
    return Object.assign(child, { isOutdated: () => replaced.any });
  } catch (error) {
    replaced.close();
    throw error;
  }
}

function minimalForm(sandbox: Sandbox, { server, env }: Launch): Form {
  const cwd = server.cwd ?? process.cwd();
  const hidden = [...sandbox.hidden, ...folderOfConfiguration(sandbox, server, cwd)];
  return { ...minimalView(), readOnly: startUpFiles(), hidden, mayBeMade: sandbox.absent, cwd, env };
}

/**
 * The mask on a file ends when an editor replaces it, and then the worker must end too, with its caller's state.
 * So a folder that holds only the gateway's files, and that the server has no use for, is hidden whole.
 */
function folderOfConfiguration({ guarded, hidden }: Sandbox, server: ServerSettings, cwd: string): string[] {
  const file = guarded.find(({ what, path }) => what === "the configuration" && hidden.includes(path));
  if (!file || exposuresOf(server, [file], false).length > 0) return [];
  const folder = dirname(file.path);
  const used = [cwd, homedir(), tmpdir(), ...pathsNamedBy(server).map(({ real }) => real)];
  if (used.some((path) => holdsFile(folder, path))) return [];
  const isOwn = (name: string): boolean =>
    [name, name.replace(EDITORS_MARKS, "")].some((each) => hidden.includes(join(folder, each)));
  try {
    return readdirSync(folder).every(isOwn) ? [folder] : [];
  } catch {
    return [];
  }
}

function listedForm(sandbox: Sandbox, lists: SandboxLists, launch: Launch, program: string, home: string): Form {
  const { server } = launch;
  const { read, write, network, denyRead, denyWrite } = lists;
  const variables = Object.entries(launch.env);
  const env = Object.fromEntries([
    ...variables.filter(([name]) => !USERS_OWN.test(name)),
    ...Object.entries({ HOME: home, TMPDIR: "/tmp", ...(!network && OFFLINE) }),
    ...variables.filter(([name]) => Object.hasOwn(server.env, name)),
  ]);
  const cwd = server.cwd ?? process.cwd();
  const certificates = variables.flatMap(([name, path]) => (network && NAMES_CERTIFICATES.test(name) ? path : []));
  const needed = [
    ...systemFiles(),
    ...filesOfProgram(program, { env, cwd }, writableIn(write)),
    ...certificates.filter(isAbsolute),
  ];
  const usesCwd = server.explicitCwd || [...read, ...write].some((path) => holds(cwd, path) || holds(path, cwd));
  return {
    ...listedView(lists, needed, home),
    // One that is listed by its own name is meant to be written.
    readOnly: [...denyWrite, ...startUpFiles().filter((file) => !write.some((path) => holds(file, path)))],
    hidden: [...sandbox.hidden, ...denyRead.filter(existsSync)],
    cwd: usesCwd ? cwd : home,
    env,
  };
}

/** The gateway makes these when it first needs them, and a log again after a rotation. */
function createMountPoints({ gatewayHome, logFiles }: Sandbox): void {
  const makeLogs = logFiles.map((file) => () => appendFileSync(file, "", { mode: 0o600 }));
  for (const make of [() => makeFolder(gatewayHome), ...makeLogs]) {
    try {
      make();
    } catch {
      // What the gateway cannot make, its server cannot either.
    }
  }
}
