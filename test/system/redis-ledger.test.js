import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { Redis } from "ioredis";
import { beforeAll, describe, expect, test } from "vitest";
import { SILENT_LOG } from "../../src/protocol/log.ts";
import { RedisJournal } from "../../src/storage/ledger/redis-journal.ts";
import { RedisStore } from "../../src/storage/redis-store.ts";
import { CODES, KEPT, ledgerContract, put, valuesOf } from "../contracts/ledger/contract.js";
import { checkModel } from "../contracts/ledger/model.js";
import {
  fixture,
  get,
  onCleanUp,
  projectPath,
  runGatehouse,
  startGateway,
  startReplicas,
  tempDir,
  waitUntilGone,
} from "../support/index.js";
import { openLedger } from "../support/ledger.js";
import { eventually, startRedis } from "./programs.js";

const open = async ({ url }, publicUrl = "https://gateway.example") =>
  (await openLedger({ home: tempDir(), redisUrl: url, publicUrl })).ledger;

function connectTo({ url }) {
  const client = new Redis(url).on("error", () => {});
  onCleanUp(() => client.disconnect());
  return client;
}

/** Gives a function that puts the ledger back as it is now, under the same Redis process. */
async function snapshotOf(client) {
  const [hash] = await client.keys("*:journal");
  const dump = hash && (await client.dumpBuffer(hash));
  return () => (dump ? client.restore(hash, 0, dump, "REPLACE") : client.flushall());
}

describe.each(["redis-server", "valkey-server"])("the ledger's contract, on %s", (program) => {
  let redis;
  beforeAll(async () => {
    redis = await startRedis({ program });
  });
  ledgerContract(async () => {
    const [deployment, client] = [randomUUID(), connectTo(redis)];
    await client.flushall();
    return { open: () => open(redis, deployment), snapshot: () => snapshotOf(client) };
  });
});

test("on Redis, no ended thing is alive and nothing works twice", async () => {
  const redis = await startRedis();
  const client = connectTo(redis);
  const makeStore = async () => {
    await client.flushall();
    const links = new Set();
    return {
      async open() {
        const store = await RedisStore.connect({ redisUrl: redis.url }, "", SILENT_LOG);
        links.add(store.link);
        return { journal: new RedisJournal(store), close: () => links.delete(store.link) && store.close() };
      },
      write: (write) => write(),
      fill: () => client.config("SET", "maxmemory", 1),
      stall: () => client.client("PAUSE", 60_000, "WRITE"),
      async heal() {
        await Promise.all([client.client("UNPAUSE"), client.config("SET", "maxmemory", 0)]);
        await eventually(() => expect([...links].every(({ up }) => up)).toBe(true));
      },
      empty: () => client.flushall(),
      async snapshot() {
        const restore = await snapshotOf(client);
        // As after a restart or a failover, the data names another Redis process than the one that serves it.
        return async () => {
          await restore();
          for (const hash of await client.keys("*:journal")) await client.hset(hash, "server", "another");
        };
      },
    };
  };
  await checkModel(makeStore, { runs: 5, steps: 50 });
}, 600_000);

test("a restart from older data voids the codes, even if no replica has lived to see it", async () => {
  const redis = await startRedis();
  const before = await open(redis);
  await put(before, CODES, "spent", 1);
  await put(before, KEPT, "kept", 1);
  await connectTo(redis).save();
  await before.update(CODES, "spent", () => null);
  await before.close();
  await redis.stop();
  await redis.start();
  const after = await open(redis);
  expect([await valuesOf(after, CODES), await valuesOf(after, KEPT)]).toEqual([{}, { kept: 1 }]);
});

test("a write that Redis gets to only after it was reported as failed does not happen", async () => {
  const redis = await startRedis();
  const [ledger, peer] = [await open(redis), await open(redis)];
  await put(ledger, CODES, "code", 1);
  const spendAndFreeze = () => {
    redis.signal("SIGSTOP");
    return null;
  };
  await expect(ledger.update(CODES, "code", spendAndFreeze)).rejects.toMatchObject({ uncertain: true });
  redis.signal("SIGCONT");
  await ledger.close();
  expect(await peer.update(CODES, "code", () => null)).toEqual({ value: 1 });
});

test("a process that was too busy to read Redis's answer in time does not take Redis for away", async () => {
  const redis = await startRedis();
  const { link } = (await openLedger({ home: tempDir(), redisUrl: redis.url })).store;
  await eventually(() => expect(link.up).toBe(true));
  // After this phase of the event loop, timers run before any socket is read.
  await new Promise(setImmediate);
  const answer = link.attempt((client) => client.ping());
  // Redis has answered the first by the time it answers this, which takes longer than a command may.
  execFileSync("redis-cli", ["-h", "127.0.0.1", "-p", redis.port, "blpop", "nothing", "0.6"]);
  expect([await answer, link.up]).toEqual(["PONG", true]);
});

test("the record that a running replica knows beats one that a newcomer made on an emptied Redis", async () => {
  const redis = await startRedis();
  const running = await open(redis);
  await put(running, KEPT, "pins", "as accepted");
  await connectTo(redis).flushall();
  const newcomer = await open(redis);
  for (const value of ["changed", "changed again"]) await put(newcomer, KEPT, "pins", value);
  await running.refresh();
  expect(await valuesOf(newcomer, KEPT)).toEqual({ pins: "as accepted" });
});

test("a replica that is further behind than the log reaches reads everything again", async () => {
  const redis = await startRedis();
  const [ledger, behind] = [await open(redis), await open(redis)];
  await put(ledger, CODES, "first", 1);
  for (let n = 1; n <= 1001; n++) await put(ledger, KEPT, "n", n);
  expect([await valuesOf(behind, CODES), await valuesOf(behind, KEPT)]).toEqual([{ first: 1 }, { n: 1001 }]);
});

test("a ledger of format 1 is taken in, and left to expire", async () => {
  const redis = await startRedis();
  const client = connectTo(redis);
  const sample = JSON.parse(readFileSync(projectPath("test/fixtures/formats/redis-ledger-v1.json"), "utf8"));
  await client.hset(sample.key, sample.fields);
  const { grants } = await openLedger(
    { home: tempDir(), redisUrl: redis.url, publicUrl: sample.publicUrl },
    { serving: true },
  );
  expect([...grants.peekAll().values()]).toMatchObject([{ value: { kind: "token", subject: "ann" } }]);
  const asked = [{ id: "lost-laptop" }, { subject: "eve" }, { subject: "ann" }];
  expect(asked.map((grant) => grants.hasEnded(grant))).toEqual([true, true, false]);
  expect(await client.ttl(sample.key)).toBeGreaterThan(0);
});

test("damage in Redis is named and left alone, and a Redis that is full or away is not damage", async () => {
  const redis = await startRedis();
  const [ledger, client] = [await open(redis), connectTo(redis)];
  const write = () => put(ledger, KEPT, "a", 1);
  await write();
  const [hash] = await client.keys("*:journal");
  await client.hset(hash, '"kept/a"', "{");
  expect((await open(redis)).problem).toMatchObject({ damaged: true, message: expect.stringContaining(hash) });
  await client.hset(hash, "version", 3);
  await expect(write()).rejects.toMatchObject({ damaged: true, message: expect.stringContaining("later release") });
  await client.set(hash, "text");
  await expect(write()).rejects.toMatchObject({ damaged: true });
  expect(await client.get(hash)).toBe("text");
  await client.del(hash);
  await eventually(() => expect(ledger.problem).toBeUndefined());
  await client.config("SET", "maxmemory", 1);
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
    expect((await owner(a, "revoke", "--id", id)).stdout).toMatch(/^Revoked .*\nIt matched 1 row /);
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
    const late = await startGateway({
      server: fixture("modern"),
      secret: a.secret,
      publicUrl: a.publicUrl,
      flags: ["--redis-url", redis.url],
    });
    expect([(await get(`${late.origin}/readyz`)).status, (await call(late, earlier)).status]).toEqual([503, 503]);
    await redis.start();
    await refusedBy(late, earlier);
    await Promise.all([refusedBy(b, during), refusedBy(b, earlier)]);
    expect(JSON.parse((await owner(a, "access", "--json")).stdout)).toMatchObject([{ subject: "eve" }]);
  });
});
