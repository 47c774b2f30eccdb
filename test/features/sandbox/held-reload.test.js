import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { verdict } from "../../core/security/setup.js";
import { fixture, runGatehouse, startGateway, tempDir, writeConfig } from "../../support/index.js";

const HELD = { level: "warn", msg: /waits for SIGHUP or "gatehouse reload", because the server "files"/ };

test("a file that a server could have written waits for the owner, but for added revocations", async () => {
  const project = tempDir();
  const files = { ...fixture(), env: { ROOT: project } };
  const configFile = writeConfig({ mcpServers: { files }, revoked: { subjects: "old" } }, join(project, "mcp.json"));
  const gateway = await startGateway({ configFile });
  const [old, bob] = [
    await gateway.client("modern", { subject: "old" }),
    await gateway.client("modern", { subject: "bob" }),
  ];
  const statuses = async () => [(await old.call("files__echo")).status, (await bob.call("files__echo")).status];
  const status = async () => JSON.parse((await runGatehouse(["status", "--json"], { home: gateway.home })).stdout);

  // The file also stops giving the folder away, which must not count before it is applied.
  gateway.writeConfig({ mcpServers: { files: fixture(), added: fixture() }, revoked: { subjects: "bob" } });
  await gateway.log.waitFor(HELD);
  expect(await statuses()).toEqual([401, 401]);
  expect(await status()).toMatchObject({ verdict: { level: "warning", text: HELD.msg }, servers: [{ name: "files" }] });

  gateway.signal("SIGHUP");
  await gateway.log.waitFor({ msg: "configuration reloaded", servers: ["files", "added"] });
  expect(await statuses()).toEqual([200, 401]);
  expect((await status()).verdict.text).not.toMatch(HELD.msg);
});

test("a file waits too once a server has put it in the place of a link", async () => {
  const project = tempDir();
  const mcpServers = { files: { ...fixture(), env: { ROOT: project } } };
  const configFile = join(project, "mcp.json");
  symlinkSync(writeConfig({ mcpServers, policy: [] }), configFile);
  const gateway = await startGateway({ configFile });
  gateway.writeConfig({ mcpServers });
  await gateway.log.waitFor(HELD);
  expect(verdict(await (await gateway.client()).call("files__echo"))).toBe("403 policy_denied");
});
