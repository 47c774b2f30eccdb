import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { fixture, runGatehouse, startGateway, tempDir, writeConfig } from "../../support/index.js";

const soon = (probe) => vi.waitFor(probe, { timeout: 30_000, interval: 50 });
const namesAt = async (client) => (await client.request("tools/list")).result.tools.map(({ name }) => name);
const server = () => fixture("modern", { tool: ["echo", "pid"] });

test("a change is seen when a link on the file's path is swapped, and when the file comes back", async () => {
  const folder = tempDir();
  // Kubernetes updates a mounted ConfigMap in this way.
  const publish = (name) => {
    mkdirSync(join(folder, name));
    writeConfig({ mcpServers: { [name]: { ...server(), includeTools: "echo" } } }, join(folder, name, "config.json"));
    symlinkSync(name, join(folder, "next"));
    renameSync(join(folder, "next"), join(folder, "data"));
  };
  publish("a");
  symlinkSync("data/config.json", join(folder, "config.json"));
  const gateway = await startGateway({ configFile: join(folder, "config.json") });
  const client = await gateway.client();
  publish("b");
  await soon(async () => expect(await namesAt(client)).toEqual(["b__echo"]));
  rmSync(join(folder, "b"), { recursive: true });
  await gateway.log.waitFor({ msg: /not reloaded/ });
  publish("b");
  writeFileSync(join(folder, "config.json"), JSON.stringify({ mcpServers: { c: server() } }));
  await soon(async () => expect(await namesAt(client)).toEqual(["c__echo", "c__pid"]));
});

test("a server that lacks its secret file fails alone until the file comes, and new settings of Claude's restrict it", async () => {
  const project = tempDir();
  const key = join(tempDir(), "later/key");
  const mcpServers = { a: { ...server(), env: { KEY: `\${file:${key}}` } }, b: server() };
  const gateway = await startGateway({ configFile: writeConfig({ mcpServers }, join(project, ".mcp.json")) });
  const client = await gateway.client();
  expect([await namesAt(client), (await client.call("a__echo")).status]).toEqual([["b__echo", "b__pid"], 503]);
  expect((await runGatehouse(["status"], gateway)).stdout).toContain(`Cannot read ${key}`);

  mkdirSync(join(key, ".."));
  writeFileSync(key, "value");
  await soon(async () => expect(await namesAt(client)).toContain("a__pid"));
  mkdirSync(join(project, ".claude"));
  writeConfig({ permissions: { deny: ["mcp__b", "mcp__a__pid"] } }, join(project, ".claude/settings.local.json"));
  await soon(async () => expect(await namesAt(client)).toEqual(["a__echo"]));
});

test("a change to Claude's settings is held if a server could have made it", async () => {
  const project = tempDir();
  const claude = join(project, ".claude");
  mkdirSync(claude);
  writeConfig({ permissions: { deny: ["mcp__a__pid"] } }, join(claude, "settings.json"));
  const mcpServers = { a: { ...server(), env: { FOLDER: claude } } };
  const gateway = await startGateway({ configFile: writeConfig({ mcpServers }, join(project, ".mcp.json")) });
  writeConfig({}, join(claude, "settings.json"));
  await gateway.log.waitFor({ msg: /waits for SIGHUP/ });
  expect(await namesAt(await gateway.client())).toEqual(["a__echo"]);
});
