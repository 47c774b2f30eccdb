// Runs the suite's required auth/ scenarios against the gateway as the client of a remote server.
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { readOutcome, readRequirements, spawnSuite } from "./suite.mjs";

const REVISION = "2026-07-28";

export async function runSignIn({ root, folder, output }) {
  const scenarios = readRequirements(folder, REVISION, "client").scored.filter((name) => name.startsWith("auth/"));
  // The suite gives this to a shell.
  const command = [process.execPath, join(root, "scripts/conformance/client.mjs")].map((word) => `"${word}"`).join(" ");
  const log = openSync(join(output, "suite.log"), "w");
  for (const name of scenarios) {
    const flags = ["--command", command, "--scenario", name, "--spec-version", REVISION, "--output-dir", output];
    await once(spawnSuite(folder, ["client", ...flags], log), "exit");
  }
  closeSync(log);
  return scenarios.map((name) => ({ ...readOutcome(join(output, "auth"), name.slice("auth/".length), ""), name }));
}
