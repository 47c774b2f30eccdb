import { existsSync } from "node:fs";
import { resolve } from "node:path";
import * as z from "zod";
import { withFolders } from "../../config/clients/entries.js";
import { projectOf } from "../../config/clients/places.js";
import type { EntryReading } from "../../config/feature-settings.js";
import { type ReadContext, readFields } from "../../config/fields.js";
import { absolutePath, type Located } from "../../config/located.js";
import { serverIdentity } from "../../config/server-identity.js";
import type { ServerSettings, Settings } from "../../config/settings.js";
import { text } from "../../config/values.js";
import { holds, tracePath } from "../../platform/paths.js";
import { type GuardedFile, guardedFiles } from "./exposure.js";

/** The paths are absolute. Only VS Code's rules deny any. */
export interface SandboxLists {
  readonly read: readonly string[];
  readonly write: readonly string[];
  readonly network: boolean;
  readonly denyRead: readonly string[];
  readonly denyWrite: readonly string[];
}

/** All that it takes to confine one server. */
export interface Sandbox {
  /** Left out, the sandbox is the minimal one. */
  readonly lists?: SandboxLists | undefined;
  /** Nobody asked for it, so a machine that cannot provide it may go without. */
  readonly byDefault: boolean;
  /** The gateway's own files and folders. Each is hidden, lies in one that is, or is read-only. */
  readonly guarded: readonly GuardedFile[];
  readonly hidden: readonly string[];
  readonly readOnly: readonly string[];
  /** The files of keys that were missing when the settings were read. */
  readonly absent: readonly string[];
  readonly gatewayHome: string;
  readonly logFiles: readonly string[];
  /** Sets the server apart from those of other gateways on the same home. */
  readonly identity: string;
}

type SandboxRequest = "off" | "minimal" | SandboxLists;

interface EntryKeys {
  readonly sandbox?:
    | "off"
    | "minimal"
    | { read?: string[] | undefined; write?: string[] | undefined; network: boolean }
    | undefined;
  readonly sandboxEnabled?: boolean | undefined;
}

/** What a server's entry asks for, in our words or in VS Code's. */
export function readSandbox(
  { sandbox, sandboxEnabled }: EntryKeys,
  server: ServerSettings,
  context: EntryReading,
): SandboxRequest | undefined {
  const { entry, file } = context;
  const { folder } = entry.origin;
  if (sandbox === undefined && sandboxEnabled) {
    const named = server.args
      .map((arg) => resolve(server.cwd ?? "", arg))
      .filter((path, at) => server.args[at] && existsSync(path));
    const readable = [...new Set([projectOf(entry.origin), server.cwd, ...named])].filter((path) => path !== undefined);
    return fromVsCode(entry.at("sandboxEnabled"), [entry.at("sandbox"), file?.at("sandbox")], readable, context);
  }
  if (typeof sandbox !== "object") return sandbox;
  const absolute = (paths: readonly string[] = []): string[] => paths.map((path) => absolutePath(folder, path));
  const [read, write] = [absolute(sandbox.read), absolute(sandbox.write)];
  for (const path of [...read, ...write].filter((each) => !existsSync(each)))
    context.diagnostics.notice(entry.at("sandbox"), `${path} does not exist, so the server cannot use it. Create it.`);
  return { read, write, network: sandbox.network, denyRead: [], denyWrite: [] };
}

export function sandboxOf(
  request: SandboxRequest | undefined,
  server: ServerSettings,
  settings: Settings,
): Sandbox | undefined {
  if (request === "off") return undefined;
  const files = GATEWAY_FILES.get(settings) ?? gatewayFiles(settings);
  GATEWAY_FILES.set(settings, files);
  return {
    ...files,
    lists: typeof request === "object" ? request : undefined,
    byDefault: request === undefined,
    identity: settings.mergesServers ? JSON.stringify([settings.configFile, server.name]) : serverIdentity(server),
  };
}

type GatewayFiles = Omit<Sandbox, "lists" | "byDefault" | "identity">;

/** They are the same for every server of one reading, and there may be a file of keys for each. */
const GATEWAY_FILES = new WeakMap<Settings, GatewayFiles>();

function gatewayFiles(settings: Settings): GatewayFiles {
  const { home, configFile, project, configHoldsSecret, companionFiles, secretFiles, logFiles } = settings;
  const guarded = guardedFiles(settings);
  // A project's own file is usually in git, to which a hidden file looks changed.
  const shownFile = project !== undefined && !configHoldsSecret ? configFile : undefined;
  // The home is hidden whole, so a file that is added there changes no server's sandbox.
  const realHome = tracePath(home).real;
  const isInHome = (path: string): boolean => holds(home, path) && holds(realHome, tracePath(path).real);
  const hidden = guarded
    .map(({ path }) => path)
    .filter((path) => path !== shownFile && !isInHome(path) && !holds("/proc/self", path));
  return {
    guarded,
    hidden: [...new Set([home, ...hidden])].sort(),
    // A missing file takes no mount, so the reload that finds it must see another sandbox.
    readOnly: [...(shownFile ? [shownFile] : []), ...companionFiles.filter(existsSync)],
    absent: secretFiles.filter((file) => !existsSync(file)),
    gatewayHome: home,
    logFiles,
  };
}

const names = z.array(text, { error: 'Write a list, such as ["a", "b"].' }).prefault([]);
const VS_CODE_RULES = {
  filesystem: z.object({ allowWrite: names, denyRead: names, denyWrite: names }).prefault({}),
  network: z.object({ allowedDomains: names, deniedDomains: names }).prefault({}),
};

/**
 * Our nearest form to VS Code's `sandboxEnabled`.
 * `rules` are the server's own and then the file's, of which only the deny rules count.
 */
function fromVsCode(
  enabled: Located,
  rules: readonly (Located | undefined)[],
  readable: readonly string[],
  context: ReadContext,
): SandboxLists {
  const all = rules.map((given) =>
    readFields(VS_CODE_RULES, given?.with(withFolders(given.value, given.origin)).members() ?? new Map(), context),
  );
  const { folder } = enabled.origin;
  const absolute = (paths: readonly string[]): string[] =>
    paths.map((path) => absolutePath(projectOf(enabled.origin) ?? folder, path));
  const denied = (key: "denyRead" | "denyWrite"): string[] => all.flatMap((each) => each.filesystem?.[key] ?? []);
  if ([...denied("denyRead"), ...denied("denyWrite")].some((path) => /[*?]/.test(path)))
    context.diagnostics.error(enabled, "A sandbox here cannot deny paths by a pattern. Name each file or folder.");
  const domains = all[0]?.network?.allowedDomains ?? [];
  const network = domains.includes("*") && all.every((each) => !each.network?.deniedDomains.length);
  const hosts = domains.length > 0 ? ", since hosts cannot be allowed one by one here" : "";
  context.diagnostics.notice(
    enabled,
    `The server runs in a sandbox, where it reads its workspace and arguments and writes to allowWrite. ${network ? "" : `It has no network${hosts}. `}For other rules, give it "sandbox": { "read": […], "write": […], "network": true }.`,
  );
  return {
    read: readable,
    write: absolute(all[0]?.filesystem?.allowWrite ?? []),
    network,
    denyRead: absolute(denied("denyRead")),
    denyWrite: absolute(denied("denyWrite")),
  };
}
