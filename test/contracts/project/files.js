import { readdirSync, readFileSync } from "node:fs";
import { join, sep } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));

export const read = (path) => readFileSync(join(ROOT, path), "utf8").replaceAll("\r\n", "\n");

/** Paths from the project's root, with forward slashes. */
export function filesIn(folder, extension) {
  return readdirSync(join(ROOT, folder), { recursive: true })
    .filter((path) => path.endsWith(extension))
    .map((path) => `${folder}/${path.replaceAll(sep, "/")}`);
}
