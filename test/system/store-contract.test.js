// What every Store promises, on each that there is. `peer` is another replica's store, or the same one if none shares.
import { randomUUID } from "node:crypto";
import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import { MemoryStore } from "../../src/storage/memory-store.ts";
import { RedisStore } from "../../src/storage/redis-store.ts";
import { Feed, onCleanUp } from "../support/index.js";
import { eventually, startRedis } from "./programs.js";

const SILENT = { info() {}, warn() {} };

function heardBy(store) {
  const events = new Feed("The store's events");
  store.subscribe((event) => events.push(event));
  return events;
}

async function connect({ url }, deployment, log = SILENT) {
  const store = await RedisStore.connect({ redisUrl: url }, deployment, log);
  onCleanUp(() => store.close());
  return store;
}

const fieldsOf = async (store, session) => Object.fromEntries(await store.readSession(session));

describe.each(["memory", "redis-server", "valkey-server"])("the store on %s", (program) => {
  let redis;
  let store;
  let peer;
  beforeAll(async () => {
    if (program !== "memory") redis = await startRedis({ program });
  });
  beforeEach(async () => {
    const deployment = randomUUID();
    store = redis ? await connect(redis, deployment) : new MemoryStore();
    peer = redis ? await connect(redis, deployment) : store;
  });

  test("counts each key apart, and gives no number twice", async () => {
    const tallies = await Promise.all(Array.from({ length: 100 }, (_, n) => [store, peer][n % 2].count("a", 60_000)));
    expect(tallies.map(({ count }) => count).sort((x, y) => x - y)).toEqual(Array.from(tallies, (_, n) => n + 1));
    for (const { resetsInMs } of tallies) expect(resetsInMs > 0 && resetsInMs < 60_001).toBe(true);
    expect((await store.count("b", 60_000)).count).toBe(1);
  });

  test("starts a count again after its window, however often it is added to", async () => {
    await store.count("a", 200);
    await eventually(async () => expect((await peer.count("a", 200)).count).toBe(1));
  });

  test("sets, replaces and removes a session's fields, for that session alone", async () => {
    const odd = "uri:__proto__/é😀\n";
    expect(await fieldsOf(peer, "s")).toEqual({});
    const heard = heardBy(peer);
    const writes = [
      ["level", "info"],
      [odd, ""],
      ["gone", ""],
      ["level", "error"],
      ["gone", null],
      ["never", null],
    ];
    for (const [field, value] of writes) await store.writeSession("s", field, value);

    expect(await fieldsOf(store, "s")).toEqual({ level: "error", [odd]: "" });
    const events = await heard.waitForCount(writes.length, { type: "session", session: "s" });
    expect(events.map(({ field, value }) => [field, value])).toEqual(writes);
    expect(await fieldsOf(peer, "s")).toEqual({ level: "error", [odd]: "" });
    expect(await fieldsOf(peer, "other")).toEqual({});
  });

  test("frees the room of a session that is dropped, and of no other", async () => {
    for (const session of ["dropped", "kept"]) await store.writeSession(session, "level", "error");
    store.dropSession("dropped");
    expect([await fieldsOf(store, "dropped"), await fieldsOf(store, "kept")]).toEqual([{}, { level: "error" }]);
  });

  test("tells its own subscribers of an event at once, and all of them once and in order", async () => {
    const [near, far] = [heardBy(store), heardBy(peer)];
    const events = ["1", '"Ã©"', "3"].map((id) => ({ type: "cancel", session: "s", id }));
    for (const event of events) store.publish(event);
    expect(near.all({ type: "cancel" })).toEqual(events);

    await far.waitFor({ id: "3" });
    peer.publish({ type: "stream", session: "s", stream: "last" });
    await near.waitFor({ stream: "last" });
    expect([near.all({ type: "cancel" }), far.all({ type: "cancel" })]).toEqual([events, events]);
  });
});

describe("a store on Redis", () => {
  const logOf = () => {
    const lines = new Feed("The store's log");
    const write = (fields, msg) => lines.push({ ...fields, msg });
    return Object.assign(lines, { info: write, warn: write });
  };

  test("shares nothing with another deployment", async () => {
    const redis = await startRedis();
    const [ours, theirs] = [await connect(redis, "ours"), await connect(redis, "theirs")];
    await ours.count("a", 60_000);
    await ours.writeSession("s", "level", "error");
    expect([(await theirs.count("a", 60_000)).count, await fieldsOf(theirs, "s")]).toEqual([1, {}]);
  });

  test("gives a Redis that comes back empty all that it held", async () => {
    const redis = await startRedis();
    const log = logOf();
    const store = await connect(redis, "d", log);
    await store.writeSession("s", "level", "error");
    await redis.stop();
    await store.writeSession("s", "uri:a", "");
    await redis.start();
    await log.waitFor({ msg: "Redis is back" });
    const newcomer = await connect(redis, "d");
    await eventually(async () => expect(await fieldsOf(newcomer, "s")).toEqual({ level: "error", "uri:a": "" }));
  });

  test("prefers what was written during an outage to what Redis remembers, and tells its peers", async () => {
    const redis = await startRedis();
    const [store, peer] = [await connect(redis, "d"), await connect(redis, "d")];
    await store.writeSession("s", "uri:old", "");
    expect(await fieldsOf(peer, "s")).toEqual({ "uri:old": "" });
    const heard = heardBy(peer);
    await redis.saveAndStop();
    await store.writeSession("s", "uri:old", null);
    await store.writeSession("s", "uri:new", "");
    await redis.start();

    await Promise.all([heard.waitFor({ field: "uri:new" }), heard.waitFor({ field: "uri:old", value: null })]);
    for (const each of [store, peer]) expect(await fieldsOf(each, "s")).toEqual({ "uri:new": "" });
  });

  test("counts alone while Redis is frozen, and shares again when it thaws", async () => {
    const redis = await startRedis();
    const log = logOf();
    const store = await connect(redis, "d", log);
    redis.signal("SIGSTOP");
    onCleanUp(() => redis.signal("SIGCONT"));
    for (const count of [1, 2, 3]) expect((await store.count("a", 60_000)).count).toBe(count);
    redis.signal("SIGCONT");
    await log.waitFor({ msg: "Redis is back" });
    await (await connect(redis, "d")).count("b", 60_000);
    expect((await store.count("b", 60_000)).count).toBe(2);
  });

  test("goes on with a wrong password, and logs the cause but not the password", async () => {
    const { port } = await startRedis({ args: ["--requirepass", "right/one"] });
    const log = logOf();
    const store = await connect({ url: `redis://:wrong-secret@127.0.0.1:${port}` }, "d", log);
    const right = { url: `redis://:right%2Fone@127.0.0.1:${port}` };
    for (const count of [1, 2]) expect((await (await connect(right, "d")).count("a", 60_000)).count).toBe(count);
    expect((await store.count("a", 60_000)).count).toBe(1);
    expect(log.all()).toMatchObject([{ cause: expect.stringContaining("WRONGPASS") }]);
    expect(JSON.stringify(log.all())).not.toContain("wrong-secret");
  });
});
