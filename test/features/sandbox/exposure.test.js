import { writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { describe, expect, test } from "vitest";
import { reload } from "../../core/security/setup.js";
import { fixture, runGatehouse, serverArgs, startGateway, tempDir, writeConfig } from "../../support/index.js";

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

  test.each(["HOME", "/nowhere, HOME", "HOME/**"])("a lone server that is given %s ends the start", async (form) => {
    const home = tempDir();
    const args = ["--port", "0", ...serverArgs({ ...fixture(), env: { ROOT: form.replace("HOME", home) } })];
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
