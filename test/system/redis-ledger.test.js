import { randomUUID } from "node:crypto";
import { beforeAll, describe, expect, test } from "vitest";
import { SILENT_LOG } from "../../src/protocol/log.ts";
import { openStorage } from "../../src/storage/storage.ts";
import { ledgerContract } from "../contracts/ledger/contract.js";
import { fixture, onCleanUp, runGatehouse, startReplicas, tempDir, waitUntilGone } from "../support/index.js";
import { eventually, run, startRedis } from "./programs.js";

async function open({ url }, publicUrl = randomUUID()) {
  const { ledger, close } = await openStorage({ home: tempDir(), redisUrl: url, publicUrl }, SILENT_LOG);
  onCleanUp(close);
  return ledger;
}

const cli = async ({ port }, ...words) =>
  (await run("redis-cli", ["-h", "127.0.0.1", "-p", port, ...words])).stdout.trim();

describe.each(["redis-server", "valkey-server"])("the ledger's contract, on %s", (program) => {
  let redis;
  beforeAll(async () => {
    redis = await startRedis({ program });
  });
  ledgerContract(() => {
    const deployment = randomUUID();
    return Promise.all([open(redis, deployment), open(redis, deployment)]);
  });
});

test("Redis holds format 1, drops what has lapsed, and gives an emptied ledger another id", async () => {
  const redis = await startRedis();
  const ledger = await open(redis, "https://gateway.example");
  await ledger.update("k", "lapsed", () => ({ value: 1, expires: Date.now() - 1 }));
  await ledger.update("k", "kept", () => ({ value: 2, expires: 4102444800000 }));
  const hash = await cli(redis, "keys", "gatehouse:1:*:ledger");
  expect((await cli(redis, "hkeys", hash)).split("\n").sort()).toEqual(["id", "k/kept", "revision:k", "version"]);
  expect(await cli(redis, "hmget", hash, "version", "k/kept")).toBe('1\n{"value":2,"expires":4102444800000}');
  const { id } = ledger;
  await cli(redis, "flushall");
  await eventually(() => expect(ledger.id).toBeUndefined());
  expect(await ledger.identify()).not.toBe(id);
});

test("damage in Redis is named and left alone, and a Redis that is full or away is not damage", async () => {
  const redis = await startRedis();
  const ledger = await open(redis);
  const write = () => ledger.update("k", "a", () => ({ value: 1 }));
  await write();
  await ledger.watch("k", () => {});
  const hash = await cli(redis, "keys", "gatehouse:1:*:ledger");
  await cli(redis, "hset", hash, "k/a", "{");
  await expect(write()).rejects.toMatchObject({ damaged: true, message: expect.stringContaining(hash) });
  expect(await cli(redis, "hget", hash, "k/a")).toBe("{");
  await cli(redis, "set", hash, "text");
  await eventually(() => expect(ledger.problem).toMatchObject({ damaged: true }));
  await cli(redis, "del", hash);
  await eventually(() => expect(ledger.problem).toBeUndefined());
  await cli(redis, "config", "set", "maxmemory", "1");
  await expect(write()).rejects.toMatchObject({ damaged: false, message: expect.stringContaining("OOM") });
  await redis.stop();
  await expect(write()).rejects.toMatchObject({ damaged: false, message: expect.stringContaining("away") });
});

describe("replicas with homes of their own", () => {
  let redis;
  let a;
  let b;
  beforeAll(async () => {
    redis = await startRedis();
    [a, b] = await startReplicas(2, {
      server: fixture("modern"),
      flags: ["--isolation", "principal", "--redis-url", redis.url],
    });
  });
  const owner = ({ home, secret }, ...args) => runGatehouse(args, { home, secret });
  const call = async (gateway, token) => (await gateway.client("modern", { token })).call("pid");
  const refusedBy = (gateway, token) =>
    eventually(async () => expect((await call(gateway, token)).error?.data.reason).toBe("token_revoked"));

  test("list each other's tokens, and a revocation on one ends the token and its worker on the other", async () => {
    const token = (await owner(a, "token", "--subject", "ann")).stdout.trim();
    const { pid } = (await call(b, token)).value;
    const [{ id }] = JSON.parse((await owner(b, "access", "--json")).stdout);
    expect((await owner(a, "revoke", "--id", id)).stdout).toMatch(/or Redis\.\nIt matched 1 row /);
    await refusedBy(b, token);
    await waitUntilGone(pid);
  });

  test("hear of a revocation that was made with no gateway and no writable home", async () => {
    const token = await a.token({ subject: "bob" });
    const env = { GATEHOUSE_REDIS_URL: redis.url, GATEHOUSE_PUBLIC_URL: a.publicUrl };
    expect((await runGatehouse(["revoke", "--subject", "bob"], { home: "/dev/null", env })).code).toBe(0);
    await Promise.all([refusedBy(a, token), refusedBy(b, token)]);
  });

  test("go by what they last knew while Redis is away, and share a revocation when it is back", async () => {
    const [earlier, during] = [await a.token({ subject: "cat" }), await a.token({ subject: "dan" })];
    await owner(a, "revoke", "--subject", "cat");
    await refusedBy(b, earlier);
    await redis.stop();
    expect(await owner(a, "revoke", "--subject", "dan")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("Redis is away"),
    });
    await Promise.all([refusedBy(b, earlier), refusedBy(a, during)]);
    expect((await call(b, during)).status).toBe(200);
    await eventually(async () => expect((await owner(b, "status")).stdout).toMatch(/^warning: Redis is away/));
    await owner(a, "token", "--subject", "eve");
    await redis.start();
    await Promise.all([refusedBy(b, during), refusedBy(b, earlier)]);
    expect(JSON.parse((await owner(a, "access", "--json")).stdout)).toMatchObject([{ subject: "eve" }]);
  });
});
