import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { expect, test } from "vitest";
import { KEPT, put, valuesOf } from "../contracts/ledger/contract.js";
import { ADMIN_FLAGS, scrape } from "../support/admin.js";
import { fixture, freePort, onCleanUp, runGatehouse, startGateway, tempDir } from "../support/index.js";
import { openLedger } from "../support/ledger.js";
import { eventually, run, startRedis, startSentinel } from "./programs.js";

const HOST = "127.0.0.1";
const cli = async ({ port }, ...words) => (await run("redis-cli", ["-h", HOST, "-p", port, ...words])).stdout;
const open = (settings) => openLedger({ home: tempDir(), ...settings });

/** Acts as a name that is pointed elsewhere: new connections follow `port`, and open ones stay where they are. */
async function startAlias(port) {
  const alias = { port };
  const server = createServer((socket) => pipeline(socket, connect(alias.port, HOST), socket, () => {}));
  await once(server.listen(0, HOST), "listening");
  onCleanUp(() => void server.close());
  return Object.assign(alias, { url: `redis://${HOST}:${server.address().port}` });
}

test("on a demoted Redis the verdict and the metric say so, until the name leads to the new primary", async () => {
  const [old, promoted] = [await startRedis(), await startRedis()];
  const alias = await startAlias(old.port);
  const gateway = await startGateway({ server: fixture("modern"), flags: ["--redis-url", alias.url, ...ADMIN_FLAGS] });
  const state = async () => [
    (await scrape(gateway)).value("redis_up"),
    (await runGatehouse(["status"], gateway)).stdout,
  ];
  await cli(old, "replicaof", HOST, promoted.port);
  await eventually(async () =>
    expect(await state()).toEqual([0, expect.stringMatching(/^warning: Redis is read-only/)]),
  );
  alias.port = promoted.port;
  await eventually(async () => expect(await state()).toEqual([1, expect.stringMatching(/^ok/)]));
});

test("under a sentinel with a password of its own, what the standby had missed outlasts a failover", async () => {
  const { failOver, ...address } = await startSentinel();
  const { ledger } = await open(address);
  ledger.follow();
  await eventually(() => put(ledger, KEPT, "early", 1));
  await failOver(() => put(ledger, KEPT, "missed", 2));
  await eventually(() => put(ledger, KEPT, "late", 3), 60_000, 200);
  expect(await valuesOf((await open(address)).ledger, KEPT)).toEqual({ early: 1, missed: 2, late: 3 });
}, 120_000);

test("a cluster is found from any node, and shares the ledger, counts, sessions and events", async () => {
  const nodes = [];
  for (const [first, last] of [
    [0, 8191],
    [8192, 16383],
  ]) {
    const bus = await freePort();
    const node = await startRedis({ args: ["--cluster-enabled", "yes", "--cluster-port", bus] });
    await cli(node, "cluster", "addslotsrange", first, last);
    if (nodes[0]) await cli(nodes[0], "cluster", "meet", HOST, node.port, bus);
    nodes.push(node);
  }
  for (const node of nodes)
    await eventually(async () => expect(await cli(node, "cluster", "info")).toContain("cluster_state:ok"));
  const [a, b] = await Promise.all(nodes.map(({ url }) => open({ redisUrl: url })));
  await put(a.ledger, KEPT, "key", 1);
  expect(await valuesOf(b.ledger, KEPT)).toEqual({ key: 1 });
  const heard = [];
  b.store.subscribe(({ type, stream }) => type === "stream" && heard.push(stream));
  const keys = [..."abcdefgh"];
  for (const key of keys) {
    await a.store.count(key, 60_000);
    await a.store.writeSession(key, "field", key);
    expect([(await b.store.count(key, 60_000)).count, (await b.store.readSession(key)).get("field")]).toEqual([2, key]);
  }
  for (const stream of keys) a.store.publish({ type: "stream", session: "s", stream });
  await eventually(() => expect(heard).toEqual(keys));
  expect([a.store.link.outages, b.store.link.outages]).toEqual([0, 0]);
});

test("a cluster of one node, which does not know its own address, is used", async () => {
  const node = await startRedis({ args: ["--cluster-enabled", "yes", "--cluster-port", await freePort()] });
  await cli(node, "cluster", "addslotsrange", 0, 16383);
  await eventually(async () => expect(await cli(node, "cluster", "info")).toContain("cluster_state:ok"));
  const { ledger } = await open({ redisUrl: node.url });
  await eventually(() => put(ledger, KEPT, "key", 1));
  expect(await cli(node, "keys", "*")).toContain(":journal");
});

test("a user of Redis needs only the keys and channels under gatehouse:, and a refusal is named", async () => {
  const redis = await startRedis();
  await cli(redis, "acl", "setuser", "gateway", "on", ">earlier", "~gatehouse:*", "+@all");
  const { ledger } = await open({ redisUrl: redis.url.replace("//", "//gateway:current@") });
  const write = () => put(ledger, KEPT, "key", 1);
  await eventually(() => expect(write()).rejects.toThrow(/^Redis refuses .*WRONGPASS/));
  await cli(redis, "acl", "setuser", "gateway", ">current");
  await eventually(() => expect(write()).rejects.toThrow(/^Redis refuses .*NOPERM.*channel/));
  await cli(redis, "acl", "setuser", "gateway", "&gatehouse:*");
  await eventually(write);
  await redis.stop();
  await eventually(() => expect(write()).rejects.toThrow(/^Redis is away \(.+\)/));
});
