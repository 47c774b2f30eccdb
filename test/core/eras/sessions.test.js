import { describe, expect, test } from "vitest";
import {
  ALL_QUESTIONS,
  DIALECTS,
  fixture,
  LEGACY,
  legacyClient,
  MODERN,
  schemaProblems,
  sendHttp,
  startGateway,
} from "../../support/index.js";
import { logsOf, sharedGateway } from "./pairings.js";

const VERSIONS = ["2025-11-25", "2025-06-18", "2025-03-26"];
const shared = sharedGateway(Object.fromEntries(DIALECTS.map((dialect) => [dialect, [dialect, { workers: 1 }]])));

describe.each(DIALECTS)("in front of a %s server", (dialect) => {
  test.each(VERSIONS)("a %s client gets valid results with nothing of the modern era in them", async (version) => {
    const client = await shared.client("legacy", dialect, { version });
    expect(client.handshake.result.protocolVersion).toBe(version);
    const replies = [["initialize", client.handshake]];
    for (const [method, params] of [
      ["ping"],
      ["logging/setLevel", { level: "info" }],
      ["tools/list"],
      ["tools/call", { name: "echo", arguments: { text: "hi" } }],
      ["prompts/list"],
      ["prompts/get", { name: "greet", arguments: { who: "Ann" } }],
      ["resources/list"],
      ["resources/templates/list"],
      ["resources/read", { uri: dialect === "nexus" ? "nexus://planes" : "fixture://blob" }],
    ]) {
      replies.push([method, await client.request(method, params)]);
    }
    for (const [method, { result, text }] of replies) {
      expect(await schemaProblems("legacy", method, result), method).toEqual([]);
      expect(text).not.toMatch(/resultType|ttlMs|cacheScope|supportedVersions|io\.modelcontextprotocol/);
    }
  });

  test("a cancellation ends the call of its own session only, and that call gets no response", async () => {
    const server = shared.servers[dialect];
    const clients = await Promise.all(
      ["alice", "alice", "bob"].map((subject) => shared.client("legacy", dialect, { subject })),
    );
    const calls = clients.map((client, index) => client.openCall("hold", { gate: "cancel", index }, { id: 7 }));
    await server.reached("cancel", 3);

    expect((await clients[0].cancel(7)).status).toBe(202);
    expect((await calls[0].finished).messages.all()).toEqual([]);
    await server.journal.waitFor({ event: "cancelled", params: { arguments: { index: 0 } } });
    server.open("cancel");

    for (const call of calls.slice(1)) expect((await call.finished).value.gate).toBe("cancel");
    expect(server.journal.all({ event: "cancelled", method: "tools/call" })).toHaveLength(1);
  });
});

test("hanging up cancels a legacy client's call, since its stream cannot be resumed", async () => {
  const call = (await shared.client("legacy", "legacy")).openCall("hold", { gate: "hang-up" });
  const { pid } = await shared.servers.legacy.reached("hang-up");
  call.hangUp();
  const cancelled = { event: "cancelled", params: { arguments: { gate: "hang-up" } } };
  expect(await shared.servers.legacy.journal.waitFor(cancelled)).toMatchObject({ pid });
});

test("a client that offers an unknown version is given the newest legacy one", async () => {
  const { handshake } = await shared.client("legacy", "modern", { version: "2025-01-01" });
  expect(handshake.result.protocolVersion).toBe(LEGACY);
});

test("a session id that is changed, another principal's or another route's gets 404", async () => {
  const alice = await shared.client("legacy", "modern");
  const { sessionId } = alice;
  expect((await alice.request("ping")).result).toEqual({});
  for (const [client, id] of [
    [alice, sessionId.slice(0, -4) + (sessionId.endsWith("AAAA") ? "BBBB" : "AAAA")],
    [await shared.client("legacy", "modern", { subject: "bob" }), sessionId],
    [await shared.client("legacy", "legacy"), sessionId],
  ]) {
    const headers = { "Mcp-Session-Id": id };
    const reply = await client.request("ping", {}, { headers });
    expect([reply.status, reply.error.data.reason]).toEqual([404, "session_unknown"]);
    expect((await client.stream({ headers })).status).toBe(404);
  }
});

test("DELETE gets 405, and the session lives on", async () => {
  const client = await shared.client("legacy", "modern");
  const headers = { Authorization: `Bearer ${client.token}`, "Mcp-Session-Id": client.sessionId };
  expect((await sendHttp(client.url, { method: "DELETE", headers })).status).toBe(405);
  expect((await client.request("ping")).result).toEqual({});
});

test("a request with no session is served, but can set nothing and is asked nothing", async () => {
  const { url, token } = await shared.client("modern", "modern");
  const client = legacyClient(url, { token });
  expect((await client.call("add", { a: 1, b: 2 })).value).toEqual({ sum: 3 });
  expect((await client.request("logging/setLevel", { level: "info" })).error.message).toMatch(/Mcp-Session-Id/);
  expect((await client.call("ask")).error.code).toBe(-32021);
  expect((await client.stream()).status).toBe(405);
});

test("a huge declaration of capabilities still gives a short session id that can be asked", async () => {
  const capabilities = { ...ALL_QUESTIONS, experimental: { padding: { text: "x".repeat(50_000) } } };
  const client = await shared.client("legacy", "modern", { capabilities });
  expect(client.sessionId.length).toBeLessThan(1500);
  expect((await client.callAnswering("ask", { rounds: [["url"]] })).value.answers).toEqual([[{ action: "accept" }]]);
});

test("a session survives a restart and a new token with its capabilities, but not its log level", async () => {
  const first = await startGateway({ server: fixture("modern"), flags: ["--workers", "1"] });
  const client = await first.client("legacy", { capabilities: ALL_QUESTIONS });
  await client.request("logging/setLevel", { level: "error" });
  expect(logsOf(await client.call("log"))).toEqual([]);

  const second = await first.restart();
  client.token = await second.token({ scopes: ["refreshed"] });
  client.transport = { agent: false };

  expect((await client.callAnswering("ask")).value.answers[0][0].content).toEqual({ answer: "yes" });
  expect(logsOf(await client.call("log"))).toEqual(["a log message"]);
});

test("discovery lists the versions of both eras", async () => {
  const { result } = await (await shared.client("modern", "legacy")).request("server/discover");
  expect(result.supportedVersions).toEqual([MODERN, ...VERSIONS, "2024-11-05"]);
});

test("--modern-only refuses every legacy request and names the version that it serves", async () => {
  const server = fixture("legacy");
  const gateway = await startGateway({ server, flags: ["--modern-only"] });
  const legacy = legacyClient(gateway.url, { token: await gateway.token() });
  for (const reply of [await legacy.request("initialize", { protocolVersion: LEGACY }), await legacy.call("echo")]) {
    expect(reply.status).toBe(400);
    expect(reply.error).toMatchObject({ code: -32022, data: { supported: [MODERN] } });
  }
  expect((await legacy.stream({ headers: { "Mcp-Session-Id": "any" } })).status).toBe(405);
  const { result } = await (await gateway.client("modern")).request("server/discover");
  expect(result.supportedVersions).toEqual([MODERN]);
  expect(server.calls()).toEqual([]);
});
