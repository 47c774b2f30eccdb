import { chmodSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fixture, freePort, runGatehouse, startGateway, tempDir, writeConfig } from "../../support/index.js";

function homeWith(config) {
  const home = tempDir();
  chmodSync(writeConfig(config, join(home, "config.json")), 0o600);
  return home;
}

/** Gives the exit code, and each problem's line with its remedy. */
async function doctor(home) {
  const { code, stdout } = await runGatehouse(["doctor"], { home });
  return [code, ...[...stdout.matchAll(/^PROBLEM +(.*)\n +(.+)/gm)].map(([, text, remedy]) => `${text} ${remedy}`)];
}

test("no service, no sandbox and the gateway's own use of its port are no problems, but another's use is", async () => {
  const config = { port: await freePort(), sandbox: "off", mcpServers: { notes: fixture() } };
  const home = homeWith(config);
  expect(await doctor(home)).toEqual([0]);
  await startGateway({ home, port: config.port, secret: null });
  expect(await doctor(home)).toEqual([0]);
  expect(await doctor(homeWith(config))).toEqual([1, expect.stringContaining(`Another program uses ${config.port}`)]);
});

test("each server that cannot start is named, by its own PATH and folder", async () => {
  const mcpServers = {
    lost: { command: "node", env: { PATH: tempDir() } },
    moved: { ...fixture(), cwd: join(tempDir(), "gone") },
  };
  expect(await doctor(homeWith({ port: 0, sandbox: "off", mcpServers }))).toEqual([
    1,
    expect.stringMatching(/lost.*"node" was not found/),
    expect.stringMatching(/moved.*does not exist/),
  ]);
});

test("each mistake in the file is named with its place", async () => {
  const home = homeWith({ prot: 1, timeout: "soon", mcpServers: {} });
  expect(await doctor(home)).toEqual([
    1,
    expect.stringMatching(/config\.json.*prot/),
    expect.stringMatching(/config\.json.*timeout/),
  ]);
});

test.skipIf(process.platform === "win32")(
  "a home or a secret that others can open gets the command that mends it",
  async () => {
    const home = homeWith({
      port: 0,
      sandbox: "off",
      mcpServers: { notes: { ...fixture(), env: { KEY: `\${file:keys/notes}` } } },
    });
    mkdirSync(join(home, "keys"), 0o700);
    const key = writeConfig("made-up", join(home, "keys/notes"));
    for (const path of [home, key]) chmodSync(path, 0o755);
    expect(await doctor(home)).toEqual([1, ...[home, key].map((path) => expect.stringContaining(`chmod go= ${path}`))]);
  },
);
