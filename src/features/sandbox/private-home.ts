import { existsSync } from "node:fs";
import { cp, lstat, mkdtemp, realpath, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import type { ServerSettings } from "../../config/settings.js";
import { makeFolder } from "../../platform/files.js";
import { sha256Hex } from "../../platform/sha256.js";
import { messageOf } from "../../protocol/errors.js";
import { StartError } from "../../upstream/connector.js";
import type { Sandbox } from "./read-settings.js";

const digest = (text: string): string => sha256Hex(text).slice(0, 32);

/**
 * The lasting home of a server with lists, for one principal or for all. It lies in the gateway's home, which every
 * other confined server finds empty. The names of these folders are a stored format.
 */
export async function privateHome(
  server: ServerSettings,
  sandbox: Sandbox,
  principal: string | undefined,
): Promise<string> {
  const homes = join(
    sandbox.gatewayHome,
    "homes",
    `${server.name.replace(/\W+/g, "-").slice(0, 32)}-${digest(sandbox.identity)}`,
  );
  const shared = join(homes, "shared");
  const home = principal === undefined ? shared : join(homes, digest(principal));
  try {
    // Callers once shared a home by default. Each goes on from a copy of it.
    if (server.isolation === undefined && !existsSync(home) && existsSync(shared)) await copyHome(shared, home);
    makeFolder(home);
    return await realpath(home);
  } catch (error) {
    const remedy = "Point GATEHOUSE_HOME at a writable folder.";
    throw new StartError({ problem: `needs a private home (${messageOf(error)})`, remedy });
  }
}

/** The copy gets its name only once it is whole. */
async function copyHome(from: string, to: string): Promise<void> {
  const draft = await mkdtemp(`${to}.`);
  const filter = async (path: string): Promise<boolean> => {
    const stats = await lstat(path);
    return !stats.isSocket() && !stats.isFIFO();
  };
  try {
    await cp(from, draft, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true, filter });
    if (!existsSync(to)) await rename(draft, to);
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}
