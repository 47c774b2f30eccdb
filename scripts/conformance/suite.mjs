// Installs the official conformance suite, runs it, and reads what it found.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, mkdirSync, openSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import crossSpawn from "cross-spawn";

const SUITE = "@modelcontextprotocol/conformance";
export const SUITE_VERSION = "0.2.0-alpha.12";

const MANIFEST = JSON.stringify({
  private: true,
  dependencies: { [SUITE]: SUITE_VERSION, node: "22" },
  // The node package fetches its binary in an install script.
  allowScripts: { node: true },
});

/** Installs into a folder that is on nobody's PATH, so the suite's Node 22 runs the suite and nothing else. */
export function installSuite(folder) {
  const stamp = join(folder, "installed.json");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === MANIFEST) return;
  console.log(`Installing ${SUITE}@${SUITE_VERSION} and Node 22 in ${folder}`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), MANIFEST);
  const flags = ["--no-audit", "--no-fund", "--no-package-lock", "--loglevel=error"];
  const { status } = crossSpawn.sync("npm", ["install", ...flags], { cwd: folder, stdio: "inherit" });
  if (status !== 0) throw new Error("npm could not install the suite. Its output is above.");
  writeFileSync(stamp, MANIFEST);
}

/** The scenarios that the suite scores for a revision and a role, and those that it only reports. */
export function readRequirements(folder, revision, role = "server") {
  const home = join(folder, "node_modules", SUITE);
  const { parse } = createRequire(join(home, "package.json"))("yaml");
  const listed = parse(readFileSync(join(home, "requirements", `${revision}.yaml`), "utf8"));
  const unscored = listed.not_scored.filter(({ leg }) => leg === role).map(({ scenario }) => scenario);
  return { scored: listed[role], unscored };
}

export function readOutcome(output, name, prefix = "server-") {
  const run = readdirSync(output).find((entry) => new RegExp(`^${prefix}${name}-\\d{4}-`).test(entry));
  const file = run && join(output, run, "checks.json");
  if (!file || !existsSync(file)) return { name, verdict: "failed", notes: ["The suite left no result."] };

  const checks = JSON.parse(readFileSync(file, "utf8"));
  const having = (...statuses) => checks.filter(({ status }) => statuses.includes(status));
  const notes = having("FAILURE", "WARNING").map(({ id, errorMessage }) => `${id}: ${errorMessage}`);
  if (having("FAILURE").length > 0) return { name, verdict: "failed", notes };
  if (having("WARNING").length > 0) return { name, verdict: "warned", notes };
  return { name, verdict: having("SUCCESS").length > 0 ? "passed" : "skipped", notes };
}

export function spawnSuite(folder, args, output) {
  const program = join(folder, "node_modules", SUITE, "dist/index.js");
  return spawn(join(folder, "node_modules/node/bin/node"), [program, ...args], { stdio: ["ignore", output, output] });
}

/** Runs one revision's scenarios against `url`. The suite's log and its checks stay in `output`. */
export async function runSuite({ folder, revision, url, output }) {
  const log = openSync(join(output, "suite.log"), "w");
  const suite = spawnSuite(folder, ["server", "--url", url, "--requirements", revision, "--output-dir", output], log);
  closeSync(log);
  // Its exit code cannot tell an expected failure from a new one; its checks can.
  await once(suite, "exit");
  const { scored, unscored } = readRequirements(folder, revision);
  const outcomes = (names) => names.map((name) => readOutcome(output, name));
  return { scored: outcomes(scored), unscored: outcomes(unscored) };
}
