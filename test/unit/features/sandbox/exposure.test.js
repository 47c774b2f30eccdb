import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { exposuresOf, guardedFiles } from "../../../../src/features/sandbox/exposure.ts";
import { newSecret, tempDir, writeConfig } from "../../../support/index.js";
import { loadSettings } from "../../../support/settings.js";

/** `make` gets a root that holds the folders home, etc, logs, keys and data, and gives the configuration. */
function causesOf(make, { env, file = "etc/gatehouse.json" } = {}) {
  const root = tempDir();
  for (const folder of ["home", "etc", "logs", "keys", "data"]) mkdirSync(join(root, folder));
  for (const name of ["logs/audit.jsonl", "keys/tls.pem"]) writeFileSync(join(root, name), "");
  symlinkSync("etc", join(root, "shortcut"));
  const { server, ...top } = make(root);
  const config = writeConfig(
    { sandbox: "off", ...top, mcpServers: { files: { command: "files", ...server } } },
    join(root, file),
  );
  const { settings } = loadSettings({ flags: { config }, env: { GATEHOUSE_HOME: join(root, "home"), ...env } });
  return exposuresOf(settings.servers[0], guardedFiles(settings), true).map(({ cause }) => cause);
}

const tls = (root) => ({ tlsCert: `${root}/keys/tls.pem`, tlsKey: `${root}/keys/tls.pem` });

test.each([
  ["the secret", (root) => ({ server: { args: [`${root}/home`] } })],
  ["the secret", (root) => ({ server: { args: ["-v", `${root}:/data:ro`] } })],
  ["the secret", (root) => ({ server: { args: ["-c", `exec files ${root}`] } })],
  ["the secret", (root) => ({ server: { env: { ROOTS: JSON.stringify([root]) } } })],
  ["the gateway's home", (root) => ({ server: { args: [`--mount=type=bind,src=${root}/home,dst=/data`] } })],
  ["the configuration", (root) => ({ server: { args: [`--root=${root}/shortcut`] } })],
  ["the configuration", (root) => ({ server: { cwd: `${root}/data`, args: [".."] } })],
  ["the TLS key", (root) => ({ server: { env: { ROOT: `${root}/keys` } }, ...tls(root) })],
  ["the audit log", (root) => ({ server: { cwd: `${root}/logs` }, auditFile: `${root}/logs/audit.jsonl` })],
])("an unconfined server reaches %s through a folder that it is given (%#)", (what, make) => {
  expect(causesOf(make)).toContainEqual(expect.stringContaining(`which holds ${what}`));
});

test("a secret from a variable is exposed by the process table, where there is one", () => {
  const causes = causesOf(() => ({ server: { args: ["/"] } }), { env: { GATEHOUSE_SECRET: newSecret() } });
  expect(causes.some((text) => text.includes("holds the secret"))).toBe(existsSync("/proc/self/environ"));
});

test("a narrow folder, a URL and the project in which a server starts unasked give nothing away", () => {
  const make = (root) => ({ server: { args: [`${root}/data`, "https://api.example/v1", "--level=2"] }, ...tls(root) });
  expect(causesOf(make, { file: ".mcp.json" })).toEqual([]);
});

test.each([
  ["minimal", "etc", []],
  ["minimal", "shortcut", ["can replace the link"]],
  [{ write: "." }, "etc", []],
  [{ write: ".." }, "shortcut", ["can replace the link"]],
  [{ read: ".." }, "shortcut", []],
])("with the sandbox %j and the file in %s, what is left is %j", (sandbox, folder, causes) => {
  const found = causesOf((root) => ({ server: { args: [root], sandbox } }), { file: `${folder}/gatehouse.json` });
  expect(found).toEqual(causes.map((text) => expect.stringContaining(text)));
});
