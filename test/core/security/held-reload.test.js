import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { warningsFor } from "../../../src/owner/warnings.ts";
import { fixture, runGatehouse, startGateway, tempDir, writeConfig } from "../../support/index.js";
import { loadSettings } from "../../support/settings.js";
import { verdict } from "./setup.js";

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

test.each([
  ["minimal", "mcp.json", []],
  ["minimal", "link/mcp.json", ["can replace the link"]],
  [{ write: "." }, "mcp.json", []],
  [{ write: ".." }, "link/mcp.json", ["can replace the link"]],
  [{ read: ".." }, "link/mcp.json", []],
  ["off", "mcp.json", ["which holds the configuration"]],
])("with the sandbox %j and the file %s, the warnings are %j", (sandbox, name, warnings) => {
  const project = tempDir();
  mkdirSync(join(project, "real"));
  symlinkSync("real", join(project, "link"));
  const config = writeConfig(
    { mcpServers: { files: { command: "files", args: [project], sandbox } } },
    join(project, name),
  );
  const { settings } = loadSettings({ flags: { config }, env: { GATEHOUSE_HOME: tempDir() } });
  expect(warningsFor(settings)).toEqual(warnings.map((text) => expect.stringContaining(text)));
});
