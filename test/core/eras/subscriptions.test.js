import { describe, expect, test } from "vitest";
import { ERAS, fixture, META, schemaProblems, startGateway } from "../../support/index.js";
import { follow, NOTE, pairings, sharedGateway, TOOLS_CHANGED, UPDATED } from "./pairings.js";

const ACKNOWLEDGED = "notifications/subscriptions/acknowledged";

const shared = sharedGateway(
  {
    modern: ["modern", { workers: 2 }],
    legacy: ["legacy", { workers: 2 }],
    nexus: ["nexus", { workers: 1 }],
    "one-modern": ["modern", { workers: 1 }],
    "one-legacy": ["legacy"],
    // These count subscriptions. Another test's would lapse meanwhile, and have the gateway listen anew.
    "popular-modern": ["modern", { workers: 1 }],
    "popular-legacy": ["legacy"],
    "ending-modern": ["modern", { workers: 1 }],
    "own-modern": ["modern", { isolation: "principal", workers: 1 }],
    "own-legacy": ["legacy", { isolation: "principal" }],
  },
  { limits: { subscriptions: 3 } },
);

const methodsOf = (stream) => stream.messages.all().map(({ method }) => method);
/** A line that subscribes a worker of either era to `uri`. */
const subscribing = (uri) => ({
  method: /^(resources\/subscribe|subscriptions\/listen)$/,
  line: (line) => line?.includes(`"${uri}"`),
});

describe.each(pairings())("a %s client of a %s server", (era, dialect) => {
  test("hears each worker's changes, for the resources that it follows and no others", async () => {
    const client = await shared.client(era, dialect);
    const uri = `fixture://items/${era}`;
    const stream = await follow(client, [uri]);
    await follow(await shared.client(era, dialect, { subject: "bob" }), [NOTE]);
    const pids = new Set();
    for (let count = 1; pids.size < 2; count++) {
      await client.call("update_resource", { uri: NOTE });
      await client.call("echo");
      pids.add((await client.call("update_resource", { uri })).value.pid);
      await stream.messages.waitForCount(count, { method: UPDATED });
    }
    await client.call("change_list");
    await stream.messages.waitFor({ method: TOOLS_CHANGED });
    expect(new Set(stream.notifications(UPDATED).map((params) => params.uri))).toEqual(new Set([uri]));
  });

  test("goes on hearing after its worker has crashed", async () => {
    const client = await shared.client(era, `one-${dialect}`);
    const stream = await follow(client, [NOTE]);
    expect((await client.call("crash")).error.data.reason).toBe("worker_crashed");
    await client.call("update_resource");
    await client.call("change_list");
    await stream.messages.waitFor({ method: TOOLS_CHANGED });
    expect(stream.notifications(UPDATED)).toMatchObject([{ uri: NOTE }]);
  });

  test("hears nothing of another principal's own worker", async () => {
    const alice = await shared.client(era, `own-${dialect}`);
    const bob = await shared.client(era, `own-${dialect}`, { subject: "bob" });
    const [hers, his] = [await follow(alice, [NOTE]), await follow(bob, [NOTE])];
    await alice.call("update_resource");
    await hers.messages.waitFor({ method: UPDATED });
    await bob.call("change_list");
    await his.messages.waitFor({ method: TOOLS_CHANGED });
    expect(his.notifications(UPDATED)).toEqual([]);
  });
});

describe.each(ERAS)("in front of a %s server", (dialect) => {
  test("a stream is acknowledged first, then gets only what it asked for, under its own id", async () => {
    const client = await shared.client("modern", `one-${dialect}`);
    const stream = await client.listen({ promptsListChanged: true }, { id: "mine" });
    for (const kind of ["tools", "resources", "prompts"]) await client.call("change_list", { kind });
    await stream.messages.waitForCount(2);
    const _meta = { [META.subscriptionId]: "mine" };
    expect(stream.messages.all()).toEqual([
      { jsonrpc: "2.0", method: ACKNOWLEDGED, params: { notifications: { promptsListChanged: true }, _meta } },
      { jsonrpc: "2.0", method: "notifications/prompts/list_changed", params: { _meta } },
    ]);
  });

  test("many listeners cost one subscription, which ends with the last of them", async () => {
    const [name, uri] = [`popular-${dialect}`, "fixture://items/popular"];
    const server = shared.servers[name];
    const streams = [];
    for (let n = 0; n < 12; n++)
      streams.push(await follow(await shared.client(ERAS[n % 2], name, { subject: `user${n % 3}` }), [uri]));
    const client = await shared.client("modern", name);
    await client.call("update_resource", { uri });
    for (const stream of streams) await stream.messages.waitFor({ method: UPDATED });
    expect(server.received(subscribing(uri))).toHaveLength(1);

    for (const stream of streams) stream.hangUp();
    await server.journal.waitFor(
      dialect === "legacy"
        ? { method: "resources/unsubscribe", params: { uri } }
        : { event: "cancelled", params: { notifications: { resourceSubscriptions: [uri] } } },
    );
  });
});

test("a modern server that ends the gateway's subscription is subscribed to again", async () => {
  const client = await shared.client("modern", "ending-modern");
  const uri = "fixture://items/ended";
  const stream = await follow(client, [uri]);
  await client.call("end_subscriptions");
  await shared.servers["ending-modern"].journal.waitForCount(2, subscribing(uri));
  await client.call("update_resource", { uri });
  await stream.messages.waitFor({ method: UPDATED });
  expect(methodsOf(stream)).toEqual([ACKNOWLEDGED, UPDATED]);
});

test("NEXUS announces no changes, so none are promised", async () => {
  const stream = await follow(await shared.client("modern", "nexus"), ["nexus://planes"]);
  expect(stream.notifications(ACKNOWLEDGED)[0].notifications).toEqual({});
  const legacy = await shared.client("legacy", "nexus");
  expect((await legacy.stream()).status).toBe(200);
  expect((await legacy.request("resources/subscribe", { uri: "nexus://planes" })).error.code).toBe(-32601);
});

test("a legacy session's subscriptions move to its newest stream, until it unsubscribes", async () => {
  const client = await shared.client("legacy", "one-modern");
  const old = await follow(client, [NOTE]);
  const stream = await client.stream();
  expect((await old.finished).complete).toBe(true);
  await client.call("update_resource");
  await client.request("resources/unsubscribe", { uri: NOTE });
  await client.call("update_resource");
  await client.call("change_list");
  await stream.messages.waitFor({ method: TOOLS_CHANGED });
  expect(methodsOf(stream)).toEqual([UPDATED, TOOLS_CHANGED]);
});

test.each([
  ["too many URIs", ["a", "b", "c", "d"].map((id) => `fixture://items/${id}`), /3 resources/],
  ["too long a URI", [`fixture://items/${"x".repeat(9000)}`], /8192 characters/],
])("a subscription to %s is refused in either era", async (_what, uris, message) => {
  const modern = await shared.client("modern", "one-modern");
  const listen = await modern.request("subscriptions/listen", { notifications: { resourceSubscriptions: uris } });
  const legacy = await shared.client("legacy", "one-modern");
  let last;
  for (const uri of uris) last = await legacy.request("resources/subscribe", { uri });
  for (const { error } of [listen, last])
    expect(error).toMatchObject({ code: -32602, message: expect.stringMatching(message) });
});

test("a listener's own worker is replaced after a reload, and streams end gracefully on shutdown", async () => {
  const server = fixture("legacy");
  const configWith = (env) => ({ mcpServers: { notes: { ...server, isolation: "principal", env } } });
  const gateway = await startGateway({ config: configWith({ RELEASE: "1" }) });
  const client = await gateway.client("modern", { server: "notes" });
  const modern = await client.listen({ resourceSubscriptions: [NOTE] }, { id: 9 });
  const legacy = await (await gateway.client("legacy")).stream();

  gateway.writeConfig(configWith({ RELEASE: "2" }));
  const [, { pid }] = await server.journal.waitForCount(2, subscribing(NOTE));
  expect(server.starts().find((start) => start.pid === pid).env.RELEASE).toBe("2");

  gateway.signal("SIGTERM");
  const { result } = await modern.finished;
  expect(result).toMatchObject({ resultType: "complete", _meta: { [META.subscriptionId]: 9 } });
  expect(await schemaProblems("modern", "subscriptions/listen", result)).toEqual([]);
  expect((await legacy.finished).complete).toBe(true);
});
