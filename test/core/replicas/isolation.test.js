import { expect, test } from "vitest";
import { fixture, newSecret, runGatehouse, serverArgs, startGateway, writeConfig } from "../../support/index.js";

const ADVERTISED = ["--advertise-url", "http://127.0.0.1:1"];
const REMEDIES = /--isolation shared.*one gateway.*gatehouse check --call TOOL /s;

test.each([
  ["modern", ADVERTISED],
  ["nexus", ["--dialect", "nexus", "--redis-url", "redis://127.0.0.1:1"]],
])("a replica does not start a %s server for which no isolation is named", async (dialect, flags) => {
  const server = fixture(dialect);
  const { code, stderr } = await runGatehouse(["--port", "0", ...flags, ...serverArgs(server)], {
    secret: newSecret(),
  });

  expect([code, server.starts()]).toEqual([2, []]);
  expect(stderr).toMatch(REMEDIES);
  expect(stderr).toContain(server.args[0]);
});

test("a reload that adds such a server is refused whole, and a remote server needs no isolation", async () => {
  const mcpServers = { a: { ...fixture(), isolation: "principal" }, far: { url: "http://127.0.0.1:1/mcp" } };
  const flags = [...ADVERTISED, "--no-watch", "--remote-servers"];
  const gateway = await startGateway({ config: { mcpServers }, flags, defaults: true });
  gateway.writeConfig({ mcpServers: { b: fixture() } });
  const { code, stderr } = await runGatehouse(["reload"], { home: gateway.home });

  expect([code, stderr]).toEqual([2, expect.stringMatching(REMEDIES)]);
  expect(stderr).toMatch(/named for "b"\..*--config /s);
  expect((await (await gateway.client()).call("a__pid")).result).toBeDefined();
});

test("the check that the refusal names runs with the replica's own settings", async () => {
  const config = writeConfig({ advertiseUrl: ADVERTISED[1], mcpServers: { a: fixture() } });
  expect(await runGatehouse(["check", "--config", config], { secret: newSecret() })).toMatchObject({ code: 0 });
});
