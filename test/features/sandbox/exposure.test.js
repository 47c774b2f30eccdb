import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { describe, expect, test } from "vitest";
import { exposuresOf, guardedFiles } from "../../../src/features/sandbox/exposure.ts";
import { reload } from "../../core/security/setup.js";
import {
  fixture,
  newSecret,
  runGatehouse,
  serverArgs,
  startGateway,
  tempDir,
  writeConfig,
} from "../../support/index.js";
import { loadSettings } from "../../support/settings.js";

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

test("with the sandbox off, the gateway warns at its start and again on a reload", async () => {
  const home = tempDir();
  const config = { mcpServers: { files: { ...fixture(), lazy: true, env: { ROOT: home } } } };
  const gateway = await startGateway({ config, home, secret: null });
  const warning = { level: "warn", msg: /"files" is given .* which holds the secret/ };
  expect(gateway.log.all(warning)).toHaveLength(1);
  await reload(gateway, config);
  expect(gateway.log.all(warning)).toHaveLength(2);
});

function pathWith(program, script) {
  const folder = tempDir();
  writeFileSync(join(folder, program), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return folder + delimiter + process.env.PATH;
}

describe.each([
  ["is missing", () => tempDir()],
  ["fails", () => pathWith("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")],
])("where bubblewrap %s", (_how, pathOf) => {
  test("a server that is given a secret needs off in so many words, and status tells of the others", async () => {
    const [home, keys] = [tempDir(), tempDir()];
    const envFile = writeConfig("A=1", join(keys, ".env"));
    const server = fixture();
    const given = (ROOT, more) => ({ ...server, env: { ROOT }, ...more });
    const mcpServers = {
      home: given(home),
      keys: given(keys),
      willing: given(home, { sandbox: "off" }),
      narrow: given(envFile, { envFile }),
    };
    const gateway = await startGateway({ config: { mcpServers }, home, defaults: true, env: { PATH: pathOf() } });
    const client = await gateway.client();
    const replies = await Promise.all(Object.keys(mcpServers).map((name) => client.call(`${name}__pid`)));
    expect(replies.map(({ status }) => status)).toEqual([503, 503, 200, 200]);
    expect(server.starts()).toHaveLength(2);
    const { stdout } = await runGatehouse(["status"], gateway);
    for (const words of [/unconfined.*narrow/, /bubblewrap/, /--sandbox off/]) expect(stdout).toMatch(words);

    // Nothing confines it, so another file of keys is no reason to end it.
    await reload(gateway, { mcpServers: { ...mcpServers, added: given("", { envFile: writeConfig("B=1") }) } });
    expect((await client.call("narrow__pid")).value).toEqual(replies[3].value);
  });

  test("a lone server that is given the home ends the start", async () => {
    const home = tempDir();
    const args = ["--port", "0", ...serverArgs({ ...fixture(), env: { ROOT: home } })];
    const refused = await runGatehouse(args, { home, env: { PATH: pathOf() } });
    expect(refused).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/gatehouse: .*holds the secret.*bubblewrap/),
    });
  });
});

test("the port does not wait for the self-test, and the server does", async () => {
  const [gate, server] = [join(tempDir(), "gate"), fixture()];
  const env = { PATH: pathWith("bwrap", `until [ -e '${gate}' ]; do sleep 0.05; done`) };
  const gateway = await startGateway({ server, defaults: true, env });
  expect(server.starts()).toEqual([]);
  writeFileSync(gate, "");
  expect((await (await gateway.client()).call("echo")).status).toBe(200);
});

test("no sandbox reaches into a container, so its mounts are checked", async () => {
  const home = tempDir();
  const args = ["--port", "0", "--", "docker", "run", "-i", "-v", `${home}:/data`, "files"];
  const refused = await runGatehouse(args, { home, env: { PATH: pathWith("docker", "exit 1") } });
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringMatching(/holds the secret, and its container/) });
});
