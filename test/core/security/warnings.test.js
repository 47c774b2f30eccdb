import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { warningsFor } from "../../../src/owner/warnings.ts";
import { loadSecrets } from "../../../src/secrets/secret.ts";
import { fixture, newSecret, startGateway, tempDir, writeConfig } from "../../support/index.js";
import { loadSettings } from "../../support/settings.js";
import { reload } from "./setup.js";

/** `make` gets a root that holds the folders home, etc, logs, keys and data, and gives the configuration. */
function warningsOf(make, env = {}) {
  const root = tempDir();
  for (const folder of ["etc", "logs", "keys", "data"]) mkdirSync(join(root, folder));
  for (const file of ["logs/audit.jsonl", "keys/tls.pem"]) writeFileSync(join(root, file), "");
  symlinkSync(join(root, "etc"), join(root, "shortcut"));
  const home = join(root, "home");
  loadSecrets({ home });
  const { server, ...settings } = make(root);
  const config = { ...settings, mcpServers: { files: { command: "files", ...server } } };
  const path = writeConfig(config, join(root, "etc", "gatehouse.json"));
  return warningsFor(loadSettings({ flags: { config: path }, env: { GATEHOUSE_HOME: home, ...env } }).settings);
}

const tls = (root) => ({ tlsCert: `${root}/keys/tls.pem`, tlsKey: `${root}/keys/tls.pem` });

test.each([
  ["the secret", (root) => ({ server: { args: [`${root}/home`] } })],
  ["the secret", (root) => ({ server: { args: ["-v", `${root}:/data:ro`] } })],
  ["the revocations", (root) => ({ server: { args: [`--mount=type=bind,src=${root}/home,dst=/data`] } })],
  ["the configuration", (root) => ({ server: { args: [`--root=${root}/shortcut`] } })],
  ["the configuration", (root) => ({ server: { cwd: `${root}/data`, args: [".."] } })],
  ["the TLS key", (root) => ({ server: { env: { ROOT: `${root}/keys` } }, ...tls(root) })],
  ["the audit log", (root) => ({ server: { cwd: `${root}/logs` }, audit: { file: `${root}/logs/audit.jsonl` } })],
])("a server that is given the folder of %s draws a warning (%#)", (what, make) => {
  expect(warningsOf(make)).toContainEqual(expect.stringContaining(`which holds ${what}`));
});

test("a secret from a variable is exposed by the process table, where there is one", () => {
  const warnings = warningsOf(() => ({ server: { args: ["/"] } }), { GATEHOUSE_SECRET: newSecret() });
  expect(warnings.some((text) => text.includes("holds the secret"))).toBe(existsSync("/proc/self/environ"));
});

test.each([
  ["plain HTTP on 0.0.0.0", { host: "0.0.0.0", publicUrl: "https://gw.example" }],
  ["plain HTTP to http://gw.example", { publicUrl: "http://gw.example" }],
  ["--no-auth lets every program", { noAuth: true }],
  ["one caller can take all", { limits: { callsPerServer: 100 } }],
])("a risky setting draws the warning %j", (warning, settings) => {
  expect(warningsOf(() => settings)).toEqual([expect.stringContaining(warning)]);
});

test("a careful set-up draws no warning", () => {
  const careful = (root) => ({
    server: { args: [`${root}/data`, "https://api.example/v1", "--level=2"] },
    ...{ host: "0.0.0.0", publicUrl: "https://gw.example", ...tls(root) },
  });
  expect(warningsOf(careful)).toEqual([]);
});

test("the gateway logs its warnings at start, and again on a reload", async () => {
  const home = tempDir();
  const config = { mcpServers: { files: { ...fixture(), lazy: true, env: { ROOT: home } } } };
  const gateway = await startGateway({ config, home, secret: null });
  const warning = { level: "warn", msg: /"files" is given .* which holds the secret/ };
  expect(gateway.log.all(warning)).toHaveLength(1);
  await reload(gateway, config);
  expect(gateway.log.all(warning)).toHaveLength(2);
});
