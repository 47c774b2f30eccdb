import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll } from "vitest";
import { SetupError } from "../../src/protocol/errors.ts";
import { loadSettings } from "./settings.js";

export const folder = mkdtempSync(join(tmpdir(), "gatehouse-config-"));
afterAll(() => rmSync(folder, { recursive: true }));

export function write(name, content) {
  const path = join(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  return path;
}

/** Loads `file` from disk if there is one, and otherwise serves a command. */
export function load({ file, name = "gatehouse.json", flags = {}, ...sources }) {
  if (file === undefined) return loadSettings({ flags, env: {}, command: ["server"], ...sources });
  return loadSettings({ flags: { config: write(name, file), ...flags }, env: {}, ...sources });
}

/** The message with which these sources are refused. */
export function refusal(sources) {
  try {
    load(sources);
  } catch (error) {
    if (error instanceof SetupError) return error.message;
    throw error;
  }
  throw new Error("The settings were accepted.");
}

/** A file with one server, `a`, and more keys in its entry and at the top level. */
export const oneServer = (entry = {}, top = {}) => ({ mcpServers: { a: { command: "server", ...entry } }, ...top });

/** A placeholder as it stands in a file. */
export const ref = (inside) => `\${${inside}}`;

/** Why the last server of these sources cannot start. */
export const lacks = (sources) => load(sources).settings.servers.at(-1).lacks;
