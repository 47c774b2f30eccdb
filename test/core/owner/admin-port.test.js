import { beforeAll, describe, expect, test } from "vitest";
import { ADMIN_FLAGS, adminGet, adminToken, adminTokenOf, scrape } from "../../support/admin.js";
import { fixture, newSecret, runGatehouse, serverArgs, startGateway } from "../../support/index.js";

const DATA = ["/api/status", "/api/palette"];

describe("with a palette", () => {
  let gateway;
  let servers;
  let token;
  let client;
  const data = async (path) => (await adminGet(gateway, `/api/${path}`, token)).json;

  beforeAll(async () => {
    servers = { a: fixture("modern", { pageSize: 7 }), asleep: fixture(), own: fixture("legacy") };
    const mcpServers = {
      a: { ...servers.a, workers: 1 },
      asleep: { ...servers.asleep, lazy: true },
      own: { ...servers.own, isolation: "principal", forwardCaller: true },
    };
    gateway = await startGateway({ config: { mcpServers }, flags: ADMIN_FLAGS });
    [token, client] = await Promise.all([adminToken(gateway), gateway.client()]);
    await client.call("a__echo");
  });

  test("the palette has every page of tools under the names that clients see, and starts no worker", async () => {
    const [a, asleep, own] = (await data("palette")).servers;
    const listed = await (await gateway.client("modern", { server: "a" })).list("tools");
    expect(a.tools.map(({ name }) => name)).toEqual(listed.map(({ name }) => `a__${name}`));
    const { name, description, inputSchema } = listed[0];
    expect(a.tools[0].tokens).toBe(
      Math.ceil(JSON.stringify({ name: `a__${name}`, description, inputSchema }).length / 4),
    );
    expect(asleep).toEqual({ server: "asleep", note: expect.stringContaining("no worker") });
    expect(own).toEqual({ server: "own", note: expect.stringContaining("who is asking") });
    expect([...servers.asleep.starts(), ...servers.own.received({ method: "tools/list" })]).toEqual([]);
  });

  test("the data opens only to a live admin token of this secret", async () => {
    const wrong = [
      undefined,
      await gateway.token({ scopes: ["admin"] }),
      (await gateway.client("legacy", { server: "a" })).sessionId,
      adminTokenOf({ secret: newSecret() }),
      adminTokenOf(gateway, -1),
      token.slice(0, -2),
    ];
    for (const path of DATA) {
      expect((await adminGet(gateway, path, token)).status).toBe(200);
      expect((await adminGet(gateway, `${path}?token=${token}`)).status).toBe(401);
      for (const other of wrong) {
        const { status, json } = await adminGet(gateway, path, other);
        expect([status, Object.keys(json)]).toEqual([401, ["reason", "message"]]);
        expect(json.message).toContain("gatehouse token --admin");
      }
    }
  });

  test("an admin token calls no tool", async () => {
    expect((await client.call("a__echo", {}, { token })).status).toBe(401);
  });

  test("the page and its data have the Host and Origin checks", async () => {
    for (const path of ["/", "/main.js", ...DATA]) {
      for (const headers of [{ Host: "rebound.example" }, { Origin: "https://elsewhere.example" }])
        expect((await adminGet(gateway, path, token, headers)).status).toBe(403);
      const { status, headers } = await adminGet(gateway, path, token, { Origin: "http://localhost:3000" });
      expect([status, headers["access-control-allow-origin"]]).toEqual([200, undefined]);
      expect(headers["content-security-policy"]).toMatch(/^default-src 'none'/);
      expect(headers["content-security-policy"]).not.toMatch(/unsafe|\*/);
    }
  });

  test("only the page's own files are served", async () => {
    for (const path of ["/mcp", "/tsconfig.json", "/..%2fadmin-server.js", "/%zz"])
      expect((await adminGet(gateway, path, token)).json.reason).toBe("route_unknown");
  });

  test("a flood of refusals does not push a crash out of sight", async () => {
    const crash = await client.call("a__crash", { stderr: "out of cheese\n" });
    const ids = [];
    for (let sent = 0; sent < 60; sent++)
      ids.unshift((await client.call("a__echo", {}, { token: null })).headers["x-request-id"]);

    const { calls, problems, servers, timeline } = await data("status");
    const problem = (reason) => problems.find(({ latest }) => latest[0].reason === reason);
    expect(calls[0].requestId).toBe(crash.headers["x-request-id"]);
    expect((await data(`calls?filter=${ids.at(-1)}`))[0]).toMatchObject({ requestId: ids.at(-1), outcome: "refused" });
    expect(problem("token_missing")).toMatchObject({ count: 60, serious: false });
    expect(problem("worker_crashed")).toMatchObject({ count: 1, serious: true });
    const [{ cause, remedy, requestId }] = problem("worker_crashed").latest;
    expect([`${cause} ${remedy}`, requestId]).toEqual([crash.error.message, crash.headers["x-request-id"]]);
    expect(JSON.stringify(servers)).not.toContain("out of cheese");
    const plotted = timeline.reduce((sum, point) => sum + point.calls, 0);
    expect(plotted).toBe((await scrape(gateway)).value("calls_total"));
  });

  test("neither the data nor the log holds a token, an argument or a URI's secrets", async () => {
    await client.call("a__echo", { text: "private-argument" });
    await client.request(
      "resources/read",
      { uri: "fixture://items/1?key=private-key" },
      { url: gateway.urlOf("a"), token: await gateway.token({ server: "a" }) },
    );
    await client.request("resources/read", { uri: "gatehouse://nowhere/x?key=private-key" });
    await gateway.log.waitFor({ method: "resources/read", reason: "name_unknown" });
    const shown = JSON.stringify(await data("status")) + gateway.process.stderr;
    for (const secret of [token, client.token, gateway.secret, "private-", "#token="])
      expect(shown).not.toContain(secret);
  });

  test("an admin port that is taken stops the start, and names the flag", async () => {
    const flags = ["--port", "0", "--admin-port", new URL(gateway.adminOrigin).port];
    const { code, stderr } = await runGatehouse([...flags, ...serverArgs(fixture())]);
    expect([code, stderr]).toEqual([2, expect.stringMatching(/is in use.*--admin-port/)]);
  });
});

test("--no-auth does not open the data, and a drain can be watched to its end", async () => {
  const server = fixture();
  const gateway = await startGateway({ server, flags: [...ADMIN_FLAGS, "--no-auth", "--workers", "1"] });
  const token = adminTokenOf(gateway);
  expect((await adminGet(gateway, "/api/status")).status).toBe(401);

  const held = (await gateway.client()).openCall("hold");
  await server.reached("hold");
  gateway.signal("SIGTERM");
  await gateway.log.waitFor({ msg: "stopping" });
  const { json } = await adminGet(gateway, "/api/status", token);
  expect(json).toMatchObject({ draining: true, servers: [{ calls: 1 }] });
  server.open("hold");
  expect((await held.finished).result).toBeDefined();
  expect((await gateway.exited).code).toBe(0);
});
