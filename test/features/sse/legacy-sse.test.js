import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { ElicitRequestSchema, ResourceUpdatedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { decodeJwt } from "jose";
import { beforeAll, describe, expect, test } from "vitest";
import { reload, startAudited, verdict } from "../../core/security/setup.js";
import { refusal } from "../../support/config-files.js";
import {
  answerTo,
  fixture,
  get,
  onCleanUp,
  openHttp,
  sendHttp,
  startGateway,
  startReplicas,
} from "../../support/index.js";
import { openLedger } from "../../support/ledger.js";

const FLAGS = ["--legacy-sse"];
const bearer = (token) => ({ Authorization: `Bearer ${token}` });

/** Opens a stream and greets the gateway, as a client of 2024 does. */
async function connect(gateway, claims = {}, path = "/sse") {
  const token = await gateway.token(claims);
  const stream = openHttp(gateway.origin + path, { method: "GET", headers: bearer(token) });
  const address = (await stream.messages.waitFor(({ malformed }) => malformed)).malformed.trim();
  const post = (message, { origin = gateway.origin, as = token, body } = {}) =>
    sendHttp(origin + address, {
      headers: as && bearer(as),
      body: body ?? JSON.stringify({ jsonrpc: "2.0", ...message }),
    });
  const start = (id, name, args, options) =>
    post({ id, method: "tools/call", params: { name, arguments: args } }, options);
  const params = { protocolVersion: "2024-11-05", capabilities: { elicitation: {} } };
  await post({ id: "hello", method: "initialize", params });
  const replyTo = (id) => stream.messages.waitFor({ id });
  return { stream, address, post, start, replyTo, greeting: (await replyTo("hello")).result };
}

describe("--legacy-sse", () => {
  const server = fixture("legacy");
  const config = {
    mcpServers: { a: { ...server, isolation: "principal" } },
    policy: [
      { tools: ["*"], resources: ["*"] },
      { tools: ["crash"], effect: "deny" },
    ],
  };
  let gateway;
  beforeAll(async () => {
    gateway = await startAudited({ config, flags: FLAGS, publicUrl: "https://gw.example/tools" });
  });

  test("the official client calls, sees progress, answers a question and hears of an update", async () => {
    const client = new Client({ name: "old", version: "1" }, { capabilities: { elicitation: {} } });
    client.setRequestHandler(ElicitRequestSchema, (question) => answerTo(question));
    const updated = new Promise((resolve) => client.setNotificationHandler(ResourceUpdatedNotificationSchema, resolve));
    const requestInit = { headers: bearer(await gateway.token({ server: "a" })) };
    await client.connect(new SSEClientTransport(new URL(`${gateway.origin}/servers/a/sse`), { requestInit }));
    onCleanUp(() => client.close());

    const steps = [];
    const onprogress = ({ progress }) => steps.push(progress) === 2 && server.open("seen");
    await client.callTool({ name: "progress", arguments: { steps: 2, holdUntil: "seen" } }, undefined, { onprogress });
    expect(steps).toEqual([1, 2]);
    expect((await client.callTool({ name: "ask", arguments: {} })).structuredContent.answers).toHaveLength(1);
    const uri = "fixture://notes/one";
    await client.subscribeResource({ uri });
    await client.callTool({ name: "update_resource", arguments: { uri } });
    expect((await updated).params.uri).toBe(uri);
  });

  test("the stream and its address take the tokens of the matching endpoint, and of one principal", async () => {
    const client = await connect(gateway);
    expect(client.address).toMatch(/^\/tools\/messages\?sessionId=/);
    expect(client.greeting.protocolVersion).toBe("2024-11-05");
    const forServer = await gateway.token({ server: "a" });
    expect(verdict(await get(`${gateway.origin}/sse`, { headers: bearer(forServer) }))).toBe("401 token_audience");
    expect(verdict(await client.start(1, "a__add", {}, { as: null }))).toBe("401 token_missing");
    const others = await gateway.token({ subject: "bob" });
    expect(verdict(await client.start(1, "a__add", {}, { as: others }))).toBe("404 session_unknown");
    const moved = gateway.origin + client.address.replace("/messages", "/servers/a/messages");
    expect(verdict(await sendHttp(moved, { headers: bearer(forServer), body: "{}" }))).toBe("404 session_unknown");
    expect(server.calls("add")).toEqual([]);
  });

  test("a POST to the stream's route gets the 405 that sends clients on to GET", async () => {
    const reply = await sendHttp(`${gateway.origin}/sse`, { headers: bearer(await gateway.token()), body: "{}" });
    expect([reply.status, reply.headers.allow]).toEqual([405, "GET"]);
  });

  test("a body that is no message is refused at once, and a refusal comes on the stream and is audited", async () => {
    const client = await connect(gateway, { subject: "denied" });
    expect(verdict(await client.post({}, { body: "{" }))).toBe("400 json_invalid");
    expect((await client.start(1, "a__crash")).status).toBe(202);
    expect((await client.replyTo(1)).error.data.reason).toBe("policy_denied");
    expect(await gateway.audit.waitFor({ subject: "denied", name: "crash" })).toMatchObject({
      decision: "deny",
      address: "127.0.0.1",
    });
  });

  test("a cancellation ends its call, and a hang-up the rest and the address", async () => {
    const client = await connect(gateway);
    for (const id of [1, 2]) await client.start(id, "a__hold", { gate: "left" });
    await server.reached("left", 2);
    await client.post({ method: "notifications/cancelled", params: { requestId: 1 } });
    await server.journal.waitFor({ event: "cancelled" });
    expect(client.stream.messages.all({ id: 1 })).toEqual([]);
    client.stream.hangUp();
    await server.journal.waitForCount(2, { event: "cancelled" });
    expect(verdict(await client.start(3, "a__echo"))).toBe("404 session_unknown");
  });

  test("a running call outlives its stream's token, and then the stream ends", async () => {
    const client = await connect(gateway, { ttlMs: 2500 });
    await client.start(1, "a__hold", { gate: "expiry" });
    const as = await gateway.token();
    await expect
      .poll(async () => (await client.post({ id: 2, method: "ping" }, { as })).status, {
        timeout: 30_000,
        interval: 200,
      })
      .toBe(404);
    server.open("expiry");
    expect((await client.replyTo(1)).result.structuredContent.gate).toBe("expiry");
    expect((await client.stream.finished).text).toContain("token_expired");
  });

  test("revocation ends the stream and its calls", async () => {
    const client = await connect(gateway, { subject: "eve" });
    await client.start(1, "a__hold", { gate: "revoked" });
    await server.reached("revoked");
    await reload(gateway, { ...config, revoked: { subjects: ["eve"] } });
    expect((await client.replyTo(1)).error.data.reason).toBe("token_revoked");
    await client.stream.finished;
  });
});

test("a message is served through any replica, and a stopping replica lets running calls finish", async () => {
  const server = fixture("legacy");
  const [holder, other] = await startReplicas(2, { server, flags: FLAGS });
  const client = await connect(holder);
  const there = { origin: other.origin };
  const text = 'çğ 世界 "';
  await client.start(1, "echo", { text }, there);
  expect((await client.replyTo(1)).result.structuredContent).toEqual({ text });
  expect(verdict(await client.post({}, { ...there, body: "[]" }))).toBe("400 envelope_invalid");

  await client.start(2, "ask", {}, there);
  const question = await client.stream.messages.waitFor({ method: "elicitation/create" });
  holder.signal("SIGTERM");
  await expect
    .poll(async () => (await client.post({ id: 3, method: "ping" }, there)).status, { timeout: 30_000 })
    .toBe(404);
  expect((await client.post({ id: question.id, result: answerTo(question) }, there)).status).toBe(202);
  expect((await client.replyTo(2)).result.structuredContent.answers).toHaveLength(1);
  expect((await holder.exited).code).toBe(0);
});

test("a call that came through another replica ends when the token that posted it is revoked", async () => {
  const server = fixture("legacy");
  const [holder, other] = await startReplicas(2, { server, flags: FLAGS });
  const client = await connect(holder, { subject: "eve" });
  const second = await holder.token({ subject: "eve" });
  await client.start(1, "hold", { gate: "relayed" }, { origin: other.origin, as: second });
  await server.reached("relayed");
  await (await openLedger({ home: holder.home })).grants.revoke({ id: decodeJwt(second).jti });
  expect((await client.replyTo(1)).error.data.reason).toBe("token_revoked");
  await client.post({ id: 2, method: "ping" });
  expect((await client.replyTo(2)).result).toEqual({});
});

test("without the flag there is no such route, and --modern-only contradicts it", async () => {
  const gateway = await startGateway({ config: { mcpServers: { a: { ...fixture(), lazy: true } } } });
  expect(verdict(await get(`${gateway.origin}/sse`, { headers: bearer(await gateway.token()) }))).toBe(
    "404 route_unknown",
  );
  expect(refusal({ flags: { legacySse: true, modernOnly: true } })).toContain("--modern-only");
});
