import type { ServerSettings } from "./settings.js";

/**
 * What a server runs and where, or its URL. A name does not say that, and every lone server has the same one.
 * Stored records and folders are named after it.
 */
export function serverIdentity({ url, command, args, cwd = process.cwd() }: ServerSettings): string {
  return url ?? JSON.stringify([cwd, command, ...args]);
}
