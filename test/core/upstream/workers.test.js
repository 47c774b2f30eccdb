import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { fixture, isAlive, tempDir, waitUntilGone } from "../../support/index.js";
import { eventually } from "../faults/setup.js";
import { specOf, startPool } from "./setup.js";

const gated = () => fixture("modern", { startGate: "start" });
const started = (server) => server.journal.waitFor({ event: "start" });

describe("on a reload", () => {
  test.each(["shared", "principal"])("a %s worker serves until its successor is ready", async (isolation) => {
    const { pool, pid, changes } = startPool(fixture(), { spec: { isolation } });
    const [old, next] = [await pid(), gated()];
    pool.reconfigure(specOf(next, { isolation }));
    const successor = await started(next);
    expect([await pid(), pool.state]).toEqual([old, "ready"]);

    next.open("start");
    expect((await changes.waitFor({ kind: "tools" })).owner).toBe(isolation === "shared" ? undefined : "ann");
    expect(await pid()).toBe(successor.pid);
    await waitUntilGone(old);
  });

  test("the old worker goes when listTimeout has passed", async () => {
    const { pool, pid } = startPool(fixture(), { limits: { listTimeoutMs: 50 } });
    const old = await pid();
    pool.reconfigure(specOf(gated()));
    await waitUntilGone(old);
    expect(pool.state).toBe("starting");
  });

  test.each([{ isolation: "shared" }, { sandbox: "minimal" }])(
    "the old worker goes at once with %o",
    async (change) => {
      const { pool, pid } = startPool(fixture());
      await pid();
      pool.reconfigure(specOf(gated(), change));
      expect(pool.status().workers).toEqual([]);
    },
  );

  test("a successor that needs its predecessor's lock gets it after one failure", async () => {
    const server = fixture("modern", { lock: join(tempDir(), "lock") });
    const { pool, pid } = startPool(server, { spec: { dialect: "modern" } });
    const old = await pid();
    pool.reconfigure(specOf(server, { dialect: "modern" }));
    await waitUntilGone(old);
    expect(await pid()).not.toBe(old);
  });

  test("busy old workers leave room for new calls, and the processes stay bounded", async () => {
    const server = fixture();
    const { pool, pid, value, log } = startPool(server, { limits: { workersPerServer: 1 } });
    const held = [];
    for (let round = 1; round <= 5; round++) {
      held.push(value("hold"));
      await server.reached("hold", round);
      pool.reconfigure(specOf(server));
      if (round < 3) await log.waitForCount(round + 1, { msg: "worker ready" });
    }
    expect(await pid()).toBe(server.starts()[2].pid);
    expect(server.starts()).toHaveLength(3);
    server.open("hold");
    expect(await Promise.all(held)).toHaveLength(5);
    await log.waitForCount(4, { msg: "worker ready" });
    expect(await pid()).toBe(server.starts()[3].pid);
  });

  test("a new messageBytes holds for a running worker", async () => {
    const { limits, pid, send } = startPool(fixture(), { limits: { messageBytes: 50_000 } });
    await pid();
    limits.messageBytes = 500_000;
    expect((await send("big", { bytes: 100_000 })).kind).toBe("result");
    limits.messageBytes = 50_000;
    await expect(send("big", { bytes: 100_000 })).rejects.toMatchObject({ reason: "message_too_large" });
  });
});

test("a removed server finishes its open calls, and does not wait for a parked one", async () => {
  const server = fixture("legacy");
  const { pool, send, value } = startPool(server);
  expect((await send("ask")).parked).toBe(true);
  const held = value("hold");
  const { pid } = await server.reached("hold");
  const closed = pool.close({ drain: true });
  server.open("hold");
  expect((await held).pid).toBe(pid);
  await closed;
  expect(isAlive(pid)).toBe(false);
});

test("a server that runs only once settles for one worker, and that is said once", async () => {
  const server = fixture("modern", { lock: join(tempDir(), "lock") });
  const { pool, pid, log } = startPool(server, { spec: { workers: 2 } });
  const first = await pid();
  const said = await log.waitFor({ level: "warn" });
  expect(said).toMatchObject({
    msg: expect.stringContaining("set its workers to 1"),
    stderr: [expect.stringContaining("lock")],
  });
  expect(await Promise.all([pid(), pid(), pid()])).toEqual([first, first, first]);
  expect(pool.status()).toMatchObject({ state: "ready", failure: undefined, workers: [{ pid: first }] });
  expect(log.all(({ level }) => level === "warn" || level === "error")).toEqual([said]);
});

test("evictions are logged and counted, and are no crashes", async () => {
  const { pool, pid, log } = startPool(fixture(), {
    spec: { isolation: "principal" },
    limits: { workersPerServer: 1 },
  });
  await pid("ann");
  const bobs = await pid("bob");
  expect(log.all({ reason: "room" })).toMatchObject([{ level: "warn", owner: "ann" }]);
  pool.evict((principal) => principal === "ann");
  expect(await pid("bob")).toBe(bobs);
  pool.evict((principal) => principal === "bob");
  await waitUntilGone(bobs);
  await eventually(() => pool.status()).toMatchObject({ restarts: 0, evictions: { room: 1, revoked: 1, idle: 0 } });
});
