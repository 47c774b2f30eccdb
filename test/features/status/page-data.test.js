import { beforeAll, expect, test, vi } from "vitest";
import { startGateway as startInProcess } from "../../../dist/index.js";
import { ADMIN_FLAGS, adminGet, adminTokenOf } from "../../support/admin.js";
import { fixture, get, newSecret, onCleanUp, runGatehouse, startGateway, tempDir } from "../../support/index.js";

const servers = { sums: fixture(), shaky: fixture(), brittle: fixture("modern", { exitOn: ["tools/list"] }) };
let gateway;
let client;

beforeAll(async () => {
  const mcpServers = Object.fromEntries(Object.entries(servers).map(([name, each]) => [name, { ...each, workers: 1 }]));
  mcpServers.sums.validateArguments = true;
  const policy = [
    { scopes: ["work"], tools: ["*"] },
    { tools: ["echo"], arguments: { text: ["no"] }, effect: "deny" },
  ];
  gateway = await startGateway({ config: { mcpServers, policy }, flags: ADMIN_FLAGS });
  client = await gateway.client("modern", { scopes: ["work"] });
});

const data = async (path) => (await adminGet(gateway, `/api/${path}`, adminTokenOf(gateway))).json;

test("a call that was refused for its arguments says so, and is found by the name that its caller used", async () => {
  await client.call("sums__add", { a: "one" });
  await client.call("sums__echo", { text: "no" });
  const refusal = (cause) => [expect.objectContaining({ outcome: "refused", cause: expect.stringContaining(cause) })];
  expect(await data("calls?filter=sums__add")).toEqual(refusal("for its arguments"));
  expect(await data("calls?filter=SUMS__echo")).toEqual(refusal("with these arguments"));
});

test("the client forms name the scopes that the policy needs", async () => {
  const { recipes } = await data("status");
  expect(new Set(recipes.map(({ steps }) => steps[0].code.endsWith("--scope work")))).toEqual(new Set([true]));
});

test("the palette follows a server that recovers, and does not ask one again that crashed on being asked", async () => {
  const measure = async (name) => (await data("palette")).servers.find(({ server }) => server === name);
  const eventually = (probe) => vi.waitFor(probe, { timeout: 30_000, interval: 100 });
  servers.shaky.open("fail tools/list");
  await eventually(async () => expect(await measure("shaky")).toMatchObject({ askAgain: true }));
  servers.shaky.close("fail tools/list");
  expect((await measure("shaky")).tools.length).toBeGreaterThan(0);

  await eventually(async () => expect((await measure("brittle")).note).toContain("not asked again"));
  await eventually(async () => expect((await data("status")).servers[2].workers[0]?.state).toBe("ready"));
  const asked = servers.brittle.received({ method: "tools/list" }).length;
  await measure("brittle");
  expect(servers.brittle.received({ method: "tools/list" })).toHaveLength(asked);
});

test("the context figures leave out hidden tools, also of a server with a process for each caller", async () => {
  const server = fixture("modern", { tool: ["echo", "add"] });
  const notes = { ...server, excludeTools: ["add"] };
  const own = await startGateway({
    config: { mcpServers: { notes } },
    flags: [...ADMIN_FLAGS, "--isolation", "principal"],
  });
  await (await own.client()).call("notes__echo");
  const { servers } = (await adminGet(own, "/api/palette", adminTokenOf(own))).json;
  expect([servers[0].tools.map(({ name }) => name), server.starts().length]).toEqual([["notes__echo"], 1]);
});

test("a token that only looks sees neither stderr nor the mistake in a file, which the owner does", async () => {
  const broken = { command: process.execPath, args: ["-e", "console.error('private', 'words'); process.exit(1)"] };
  const own = await startGateway({ config: { mcpServers: { broken, notes: fixture() } }, flags: ADMIN_FLAGS });
  own.writeConfig('{\n"privateKeyName": 1, "disclosure": "sideways" }');
  await own.log.waitFor({ msg: /not reloaded/ });
  const status = async () => (await runGatehouse(["status"], own)).stdout;
  await expect.poll(status, { timeout: 30_000 }).toContain("private words");
  expect(await status()).toMatch(/gatehouse\.json.*\b2\b.*disclosure/);
  const { text } = await adminGet(own, "/api/status", adminTokenOf(own));
  expect(text).toContain("was not reloaded");
  expect(text).not.toMatch(/private words|privateKeyName|sideways/);
});

test("the list of access has a program's tokens, and none for a URL that the gateway had before", async () => {
  const [home, secret] = [tempDir(), newSecret()];
  vi.stubEnv("GATEHOUSE_HOME", home);
  onCleanUp(() => vi.unstubAllEnvs());
  await runGatehouse(["token", "--subject", "former", "--public-url", "https://old-name.example"], { home, secret });
  const options = { mcpServers: { one: { ...fixture(), lazy: true } }, secret, port: 0, adminPort: 0 };
  const own = await startInProcess({ ...options, logLevel: "error" });
  onCleanUp(own.stop);
  await own.token({ subject: "ann" });
  const { json } = await get(`${own.adminUrl}/api/access`, {
    headers: { Authorization: `Bearer ${await own.ownerToken()}` },
  });
  expect(json).toMatchObject([{ kind: "token", subject: "ann", client: "a program" }, { kind: "owner" }]);
});
