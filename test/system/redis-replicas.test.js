import { beforeAll, describe, expect, test } from "vitest";
import { ERAS, fixture, startReplicas } from "../support/index.js";
import { eventually, startRedis } from "./programs.js";

const URI = "fixture://notes/one";
const UPDATED = { method: "notifications/resources/updated", params: { uri: URI } };

async function deploy(dialect, redis, flags = []) {
  const server = fixture(dialect);
  const [a, b] = await startReplicas(2, { server, flags: ["--workers", "1", "--redis-url", redis.url, ...flags] });
  return { server, a, b };
}

/** Resolves when the worker behind `gateway` is, or is no longer, subscribed to the resource. */
async function workerFollows(gateway, wanted) {
  const client = await gateway.client();
  await eventually(async () => {
    const { filters, uris } = (await client.call("inspect")).value;
    expect(JSON.stringify([filters, uris]).includes(URI)).toBe(wanted);
  });
}

async function levelsHeard(client, { url }) {
  const reply = await client.call("log", { levels: ["info", "error"] }, { url });
  return reply.notifications("notifications/message").map(({ level }) => level);
}

describe.each(ERAS)("replicas of a %s server that share Redis", (dialect) => {
  let server;
  let a;
  let b;
  beforeAll(async () => {
    ({ server, a, b } = await deploy(dialect, await startRedis()));
  });

  test("tell clients of both eras on one that a list has changed on the other", async () => {
    const [modern, legacy] = [await a.client("modern"), await a.client("legacy")];
    const streams = [await modern.listen({ toolsListChanged: true }), await legacy.stream()];
    await modern.call("change_list", {}, { url: b.url });
    for (const { messages } of streams)
      expect((await messages.waitFor({ method: /list_changed/ })).method).toBe("notifications/tools/list_changed");
  });

  test("follow a resource on both for a listener on one, until it hangs up", async () => {
    const client = await a.client();
    const stream = await client.listen({ resourceSubscriptions: [URI] });
    await workerFollows(b, true);
    await client.call("update_resource", {}, { url: b.url });
    await stream.messages.waitFor(UPDATED);
    stream.hangUp();
    await workerFollows(b, false);
  });

  test("apply a legacy client's subscription to its stream on the other", async () => {
    const client = await a.client("legacy");
    const stream = await client.stream();
    await client.request("resources/subscribe", { uri: URI }, { url: b.url });
    await workerFollows(b, true);
    await client.call("update_resource", {}, { url: b.url });
    await stream.messages.waitFor(UPDATED);
    await client.request("resources/unsubscribe", { uri: URI }, { url: b.url });
    await workerFollows(a, false);
  });

  test("end a legacy client's stream when it opens one on the other", async () => {
    const client = await a.client("legacy");
    const first = await client.stream();
    await client.stream({ url: b.url });
    expect((await first.finished).complete).toBe(true);
  });

  test("carry a legacy client's cancel to its call, and to no other session's of the same id", async () => {
    const [client, bystander] = [await a.client("legacy"), await a.client("legacy")];
    client.openCall("hold", { gate: "cancelled" }, { id: "same" });
    const spared = bystander.openCall("hold", { gate: "spared" }, { id: "same" });
    await Promise.all([server.reached("cancelled"), server.reached("spared")]);
    await client.cancel("same", { url: b.url });
    await server.journal.waitFor({ event: "cancelled", params: { arguments: { gate: "cancelled" } } });
    server.open("spared");
    expect((await spared.finished).value.gate).toBe("spared");
  });

  test("apply a legacy client's log level on the other", async () => {
    const client = await a.client("legacy");
    expect(await levelsHeard(client, b)).toEqual(["info", "error"]);
    await client.request("logging/setLevel", { level: "error" });
    await eventually(async () => expect(await levelsHeard(client, b)).toEqual(["error"]));
  });
});

test("a quota is shared, is each replica's own while Redis is away, and is shared again after", async () => {
  const redis = await startRedis();
  const { a, b } = await deploy("modern", redis, ["--limit", "requestsPerMinute=4"]);
  const admitted = async (subject) => {
    const client = await a.client("modern", { subject });
    const statuses = [];
    for (let call = 0; call < 10; call++)
      statuses.push((await client.call("echo", {}, { url: [a, b][call % 2].url })).status);
    expect(statuses.filter((status) => status !== 200 && status !== 429)).toEqual([]);
    return statuses.filter((status) => status === 200).length;
  };
  expect(await admitted("before")).toBe(4);
  await redis.stop("SIGKILL");
  expect(await admitted("during")).toBe(8);
  const back = [a, b].map(({ log }) => log.next({ msg: "Redis is back" }));
  await redis.start();
  await Promise.all(back);
  expect(await admitted("after")).toBe(4);
});

test("replicas go on without Redis, and share what their clients set meanwhile once it is back", async () => {
  const redis = await startRedis();
  const { a, b } = await deploy("modern", redis);
  await redis.stop();
  const client = await a.client("legacy");
  const stream = await client.stream();
  await client.request("resources/subscribe", { uri: URI }, { url: b.url });
  await client.request("logging/setLevel", { level: "error" }, { url: b.url });
  expect([await levelsHeard(client, a), await levelsHeard(client, b)]).toEqual([["info", "error"], ["error"]]);

  await redis.start();
  // Updates are lost until both replicas have caught up, and no event says when that is.
  await eventually(async () => {
    await client.call("update_resource", {}, { url: b.url });
    expect(stream.messages.all(UPDATED)).not.toEqual([]);
  });
  expect(await levelsHeard(client, a)).toEqual(["error"]);
});
