import { once } from "node:events";
import { Agent } from "node:http";
import { expect, test } from "vitest";
import {
  ALL_QUESTIONS,
  answerTo,
  fixture,
  get,
  onCleanUp,
  openSocket,
  projectPath,
  startGateway,
} from "../../support/index.js";
import { untilAsked } from "../eras/pairings.js";
import { startAudited, verdict } from "../security/setup.js";

const TLS = [
  "--tls-cert",
  projectPath("test/fixtures/tls/localhost-cert.pem"),
  "--tls-key",
  projectPath("test/fixtures/tls/localhost-key.pem"),
];

test.each([
  ["HTTP", []],
  ["HTTPS", TLS],
])("over %s, strangers at the limit close the oldest of their own, and no caller's", async (_scheme, tls) => {
  const server = fixture();
  const flags = ["--workers", "1", "--limit", "anonymousConnections=3", ...tls];
  const gateway = await startGateway({ server, flags });
  const client = await gateway.client("modern", { transport: { agent: false, rejectUnauthorized: false } });
  const running = client.openCall("hold");
  await server.reached("hold");

  const strangers = [];
  while (strangers.length < 5) strangers.push(await openSocket(gateway.origin));
  await Promise.all(strangers.slice(0, 2).map(({ closed }) => closed));
  expect((await client.call("echo")).status).toBe(200);
  await strangers[2].closed;
  expect(strangers.slice(3).map(({ socket }) => socket.destroyed)).toEqual([false, false]);

  server.open("hold");
  expect((await running.finished).value).toMatchObject({ gate: "hold" });
});

test("past its share, a principal loses its longest idle connection, and nobody else loses one", async () => {
  const gateway = await startGateway({ server: fixture(), flags: ["--limit", "connectionsPerPrincipal=2"] });
  const leaveIdle = async (subject) => {
    const agent = new Agent({ keepAlive: true });
    onCleanUp(() => agent.destroy());
    const freed = once(agent, "free");
    const client = await gateway.client("modern", { subject, transport: { agent } });
    expect(verdict(await client.call("echo"))).toBe("200");
    const [socket] = await freed;
    return { socket, client, closed: once(socket, "close") };
  };
  const [bens, first, second] = [await leaveIdle("ben"), await leaveIdle("ann"), await leaveIdle("ann")];
  await first.client.call("echo");
  const third = await leaveIdle("ann");
  await second.closed;
  expect([bens, first, third].map(({ socket }) => socket.destroyed)).toEqual([false, false, false]);
});

test("a principal whose connections are all in use is refused a call, but can still answer a question", async () => {
  const server = fixture();
  const gateway = await startGateway({ server, flags: ["--workers", "1", "--limit", "connectionsPerPrincipal=2"] });
  const options = { capabilities: ALL_QUESTIONS, transport: { agent: false } };
  const ann = await gateway.client("legacy", { ...options, subject: "ann" });
  const { exchange, question } = await untilAsked(ann, "ask");
  const running = ann.openCall("hold");
  await server.reached("hold");

  const refused = await ann.call("echo");
  expect(verdict(refused)).toBe("429 quota_exceeded");
  expect(refused.error.message).toContain("limits.connectionsPerPrincipal");
  expect(verdict(await (await gateway.client("modern", { subject: "ben" })).call("echo"))).toBe("200");
  await ann.answer(question, answerTo(question));
  expect((await exchange.finished).value.answers).toHaveLength(1);
  expect(verdict(await ann.call("echo"))).toBe("200");
  server.open("hold");
  expect(verdict(await running.finished)).toBe("200");
});

test("a valid token's refusals count toward its rate, once each, and nobody else's do", async () => {
  const config = { policy: [{ tools: ["echo"] }], limits: { requestsPerMinute: 5 } };
  const gateway = await startGateway({ server: fixture(), config, flags: ["--workers", "1"] });
  const client = await gateway.client();
  const forOther = await gateway.token({ audience: "https://other.example/mcp" });
  for (let round = 0; round < 6; round++) {
    expect((await client.call("echo", {}, { token: forOther })).status).toBe(401);
    expect((await client.call("echo", {}, { headers: { Origin: "https://evil.example" } })).status).toBe(403);
  }
  expect(verdict(await client.call("pid"))).toBe("403 policy_denied");
  expect(verdict(await client.call("echo", {}, { body: "{" }))).toBe("400 json_invalid");
  expect(verdict(await client.request("no/such"))).toBe("404 method_unknown");
  expect(verdict(await client.request("tools/list", { cursor: 1 }, { headers: { Accept: "text/html" } }))).toBe(
    "406 not_acceptable",
  );
  expect(verdict(await client.call("echo"))).toBe("200");
  expect(verdict(await client.call("echo"))).toBe("429 quota_exceeded");
});

test("behind --trust-proxy, every audit entry has the caller's address", async () => {
  const flags = ["--workers", "1", "--trust-proxy", "127.0.0.1", "--trust-proxy", "10.0.0.0/8"];
  const gateway = await startAudited({ server: fixture(), flags });
  const headers = { "X-Forwarded-For": ["203.0.113.9, 198.51.100.7", "10.1.2.3"] };
  const client = await gateway.client();
  for (const reply of [
    await client.call("echo", {}, { headers }),
    await client.call("echo", {}, { headers, token: "x" }),
    await get(`${gateway.origin}/absent`, { headers }),
    await get(gateway.url, { headers: { ...headers, Host: "evil.example" } }),
  ])
    expect((await gateway.entryOf(reply)).address).toBe("198.51.100.7");
});
