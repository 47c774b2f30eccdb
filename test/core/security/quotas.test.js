import { beforeAll, expect, test } from "vitest";
import { ERAS, fixture, retryParams, startGateway } from "../../support/index.js";
import { openStream, verdict } from "./setup.js";

const OVER = "429 quota_exceeded";
const limits = {
  requestsPerMinute: 20,
  callsPerPrincipal: 2,
  streamsPerPrincipal: 2,
  callsPerServer: 4,
  drainTimeout: "100ms",
};

let server;
let gateway;

beforeAll(async () => {
  server = fixture();
  const mcpServers = { a: server, old: { ...fixture("legacy"), lazy: true, isolation: "principal" } };
  const policy = [{ tools: ["*"] }, { effect: "deny", tools: ["crash"] }];
  gateway = await startGateway({ config: { workers: 1, mcpServers, limits, policy } });
});

const clientsOf = (subject) => Promise.all(ERAS.map((era) => gateway.client(era, { subject })));

test("a principal has one rate quota over all tokens, eras and routes, and nothing runs past it", async () => {
  const [modern, legacy] = await clientsOf("hasty");
  const direct = await gateway.client("modern", { subject: "hasty", server: "a" });
  const senders = [() => modern.call("a__counter"), () => legacy.call("a__counter"), () => direct.call("counter")];
  const replies = [];
  for (let sent = 0; sent < 24; sent++) replies.push(await senders[sent % 3]());

  // The legacy client's initialize was the first of the twenty.
  expect(replies.map(verdict)).toEqual([...Array(19).fill("200"), ...Array(5).fill(OVER)]);
  expect(server.calls("counter")).toHaveLength(19);
  const wait = Number(replies.at(-1).headers["retry-after"]);
  expect(wait).toBeGreaterThan(1);
  expect(wait).toBeLessThanOrEqual(60);
  expect(verdict(await modern.request("tools/list"))).toBe(OVER);
  expect((await legacy.stream()).status).toBe(429);
  expect(verdict(await modern.call("a__crash"))).toBe("403 policy_denied");
  expect(verdict(await (await gateway.client("modern", { subject: "calm" })).call("a__echo"))).toBe("200");
});

test("a caller who floods a server gets 429, while another is served", async () => {
  const clients = await clientsOf("greedy");
  const held = clients.map((client) => client.openCall("a__hold", { gate: "flood" }));
  await server.reached("flood", 2);

  const flood = await Promise.all([0, 1, 0, 1].map((index) => clients[index].call("a__hold", { gate: "flood" })));
  expect(flood.map((reply) => [verdict(reply), reply.headers["retry-after"]])).toEqual(Array(4).fill([OVER, "1"]));
  expect(verdict(await (await gateway.client("modern", { subject: "modest" })).call("a__echo"))).toBe("200");

  held[0].hangUp();
  await server.journal.waitFor({ event: "cancelled" });
  expect(verdict(await clients[0].call("a__echo"))).toBe("200");
});

test("streams of both eras share a quota, which leaves calls and other callers alone", async () => {
  const [modern, legacy] = await clientsOf("listener");
  const [first] = await Promise.all([openStream(modern), openStream(legacy)]);

  expect((await modern.open("subscriptions/listen", { notifications: {} }).started).status).toBe(429);
  expect((await (await gateway.client("legacy", { subject: "listener" })).stream()).status).toBe(429);
  expect(verdict(await modern.call("a__echo"))).toBe("200");
  expect((await openStream(await gateway.client("modern", { subject: "neighbour" }))).status).toBe(200);

  first.hangUp();
  await gateway.log.waitFor({ requestId: first.headers["x-request-id"] });
  expect((await openStream(modern)).status).toBe(200);
});

test("calls that wait in a server for an answer are limited too, and can still be answered", async () => {
  const client = await gateway.client("modern", { subject: "silent", capabilities: { elicitation: {} } });
  const parked = [await client.call("old__ask"), await client.call("old__ask")];
  expect(verdict(await client.call("old__ask"))).toBe(OVER);

  expect((await client.call("old__ask", {}, { params: retryParams(parked[0].result) })).value.answers).toHaveLength(1);
  expect((await client.call("old__ask")).result.resultType).toBe("input_required");
});
