import { beforeAll, describe, expect, test } from "vitest";
import { ALL_QUESTIONS, fixture, get, legacyClient, sendHttp, startGateway } from "../../support/index.js";
import { startAudited, verdict } from "../security/setup.js";

describe("a gateway with default settings", () => {
  let gateway;
  beforeAll(async () => {
    gateway = await startAudited({ server: fixture(), flags: ["--workers", "1"] });
  });

  test.each([
    ["POST", "/register", "application/json", "{not json"],
    ["GET", "/authorize?client_id=c"],
    ["POST", "/token", "application/x-www-form-urlencoded", "grant_type=refresh_token"],
  ])("%s %s says how to get a token, whatever the body", async (method, path, type, body) => {
    const reply = await sendHttp(gateway.origin + path, { method, headers: { "Content-Type": type }, body });
    expect(reply).toMatchObject({ status: 400, json: { error: "access_denied" } });
    expect(reply.json.error_description).toMatch(/missing, expired or revoked.*gatehouse token/);
  });

  test("the official client shows that message after a 401", async () => {
    const { registerClient } = await import("@modelcontextprotocol/sdk/client/auth.js");
    const clientMetadata = { redirect_uris: ["http://127.0.0.1/callback"] };
    await expect(registerClient(gateway.origin, { clientMetadata })).rejects.toThrow("gatehouse token");
  });

  test.each(["null", "[]", "[ ]"])("params of %s count as none, for a legacy client only", async (params) => {
    const body = `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":${params}}`;
    const list = async (era) => (await gateway.client(era)).request("tools/list", {}, { body });
    expect((await list("legacy")).result.tools.length).toBeGreaterThan(0);
    expect(verdict(await list("modern"))).toBe("400 envelope_invalid");
  });

  test("params that hold a list's items are still refused", async () => {
    const body = '{"jsonrpc":"2.0","id":1,"method":"tools/list","params":[1]}';
    const client = await gateway.client("legacy");
    expect(verdict(await client.request("tools/list", {}, { body }))).toBe("400 envelope_invalid");
  });

  test("initialize under an unknown version header is negotiated, and no other request is", async () => {
    const client = legacyClient(gateway.url, { token: await gateway.token() });
    const options = { headers: { "MCP-Protocol-Version": "2025-12-01" } };
    const greeting = await client.request("initialize", { protocolVersion: "2025-12-01", capabilities: {} }, options);
    expect(greeting.result.protocolVersion).toBe("2025-11-25");
    expect((await client.request("tools/list", {}, options)).status).toBe(400);
  });

  test("a DELETE gets 405, and neither it nor a closed stream is logged as a failure", async () => {
    const client = await gateway.client("legacy", { subject: "leaver" });
    const stream = await client.stream();
    stream.hangUp();
    const goodbye = await client.openWith({}, { method: "DELETE" }).finished;
    expect(verdict(goodbye)).toBe("405 http_method_refused");

    expect(await gateway.entryOf(goodbye)).toMatchObject({ method: "DELETE", decision: "allow", outcome: "ok" });
    await gateway.log.waitFor({ subject: "leaver", method: "subscriptions/listen" });
    await gateway.log.waitFor({ subject: "leaver", method: "DELETE" });
    expect(gateway.log.all(({ subject, level }) => subject === "leaver" && level !== "info")).toEqual([]);
  });
});

describe("with --no-auth and no other flag", () => {
  const allowed = "http://localhost:6274";
  let gateway;
  beforeAll(async () => {
    const mcpServers = { a: { ...fixture(), excludeTools: ["crash"] }, gone: { command: "no-such-program" } };
    gateway = await startGateway({ config: { mcpServers }, flags: ["--no-auth", "--allow-origin", allowed] });
  });

  test.each([
    ["a__crash", 403],
    ["gone__echo", 503],
  ])("the Python SDK gets the refusal of %s with status 200, and others get %i", async (name, status) => {
    const python = { headers: { "User-Agent": "python-httpx/0.28.1" } };
    const [legacy, modern] = [await gateway.client("legacy"), await gateway.client("modern")];
    expect(await legacy.call(name, {}, python)).toMatchObject({ status: 200, error: { data: {} } });
    expect([(await legacy.call(name)).status, (await modern.call(name, {}, python)).status]).toEqual([status, status]);
  });

  test("a web page needs --allow-origin, even on loopback", async () => {
    const client = await gateway.client();
    for (const Origin of ["http://localhost:3000", "http://127.0.0.1:6274", "http://[::1]"]) {
      expect(verdict(await client.call("a__echo", {}, { headers: { Origin } }))).toBe("403 origin_refused");
      expect((await sendHttp(gateway.url, { method: "OPTIONS", headers: { Origin } })).status).toBe(403);
    }
    expect((await client.call("a__echo", {}, { headers: { Origin: allowed } })).status).toBe(200);
  });
});

describe("with --refusals in-band and --json-replies", () => {
  const server = fixture();
  let gateway;
  beforeAll(async () => {
    const config = {
      mcpServers: { a: { ...server, workers: 1 }, gone: { command: "no-such-program" } },
      policy: [{ tools: ["echo", "hold", "progress", "ask", "big"] }, { scopes: ["admin"], tools: ["pid"] }],
      limits: { callsPerPrincipal: 1, requestBytes: "1MB", bufferedBytes: "4MB" },
    };
    gateway = await startGateway({ config, flags: ["--refusals", "in-band", "--json-replies"] });
  });

  test("a legacy client gets a 403, 429 or 503 with status 200 and its own id", async () => {
    const client = await gateway.client("legacy", { subject: "refused" });
    expect(verdict(await client.call("a__crash"))).toBe("200 policy_denied");
    expect(verdict(await client.call("gone__echo"))).toBe("200 server_unavailable");
    client.openCall("a__hold");
    await server.reached("hold");
    const limited = await client.call("a__echo", {}, { id: "mine" });
    expect([verdict(limited), limited.message.id]).toEqual(["200 quota_exceeded", "mine"]);
  });

  test("so does one whose share of the byte budget is full", async () => {
    const client = await gateway.client("legacy", { subject: "hoarder" });
    const unread = await client.openCall("a__big", { bytes: 18e6 }).started;
    unread.pause();
    expect(verdict(await client.call("a__echo"))).toBe("200 overloaded");
  });

  test("a challenge, and any refusal of a modern client, keeps its status", async () => {
    const client = await gateway.client("legacy");
    expect(verdict(await client.call("a__pid"))).toBe("403 scope_missing");
    expect(verdict(await client.call("a__echo", {}, { token: "x" }))).toBe("401 token_invalid");
    expect(verdict(await (await gateway.client()).call("a__crash"))).toBe("403 policy_denied");
  });

  test.each(["modern", "legacy"])("a %s call with progress is answered with JSON", async (era) => {
    const client = await gateway.client(era, { capabilities: ALL_QUESTIONS });
    const reply = await client.call("a__progress", { steps: 2 }, { meta: { progressToken: 1 } });
    expect(reply).toMatchObject({ isStream: false, value: { steps: 2 } });
  });

  test("a listener, and a client that accepts nothing else, still get a stream", async () => {
    const client = await gateway.client();
    expect((await client.listen({ toolsListChanged: true })).isStream).toBe(true);
    expect((await client.call("a__echo", {}, { headers: { Accept: "text/event-stream" } })).isStream).toBe(true);
  });
});

describe.each(["/tools/my%20team", "/mcp"])("with the path %s in the public URL", (path) => {
  test("every route is served with and without it", async () => {
    const publicUrl = `https://gw.example${path}`;
    const gateway = await startGateway({ config: { mcpServers: { a: { ...fixture(), workers: 1 } } }, publicUrl });
    for (const root of [gateway.origin, gateway.origin + path]) {
      expect((await (await gateway.client("modern", { url: `${root}/mcp` })).call("a__echo")).status).toBe(200);
      const own = await gateway.client("legacy", { server: "a", url: `${root}/servers/a/mcp?x=1` });
      expect((await own.call("echo")).status).toBe(200);
      for (const route of ["/healthz", "/readyz", "/openapi.json", "/.well-known/oauth-protected-resource/mcp"])
        expect((await get(root + route)).status, root + route).toBe(200);
      expect((await sendHttp(`${root}/token`)).json.error).toBe("access_denied");
    }
    const metadata = await get(`${gateway.origin}/.well-known/oauth-protected-resource${path}/servers/a/mcp`);
    expect(metadata.json.resource).toBe(`${publicUrl}/servers/a/mcp`);
    expect(verdict(await get(`${gateway.origin}${path}x/healthz`))).toBe("404 route_unknown");
  });
});
