import { join } from "node:path";
import { expect, test } from "vitest";
import { ALL_QUESTIONS, fixture, isAlive, retryParams, tempDir, waitUntilGone } from "../../support/index.js";
import { eventually, expectError } from "../faults/setup.js";
import { configOf, reload, startPalette } from "../palette/setup.js";

const TASKS = { extensions: { "io.modelcontextprotocol/tasks": {} } };
const gated = () => fixture("modern", { startGate: "start" });
const pidOf = async (client, server) => (await client.call(`${server}__pid`)).value.pid;

test("an old worker serves until its successor is ready, unless who shares it or what it may ask has changed", async () => {
  const locked = fixture("modern", { lock: join(tempDir(), "lock") });
  const own = { isolation: "principal" };
  const [shared, principal, tightened, rootless] = [gated(), gated(), gated(), gated()];
  const before = {
    shared: fixture(),
    principal: { ...fixture(), ...own },
    tightened: fixture(),
    rootless: { ...fixture(), allowRoots: true },
    locked,
  };
  const { gateway, client } = await startPalette(before);
  const old = {};
  for (const name of Object.keys(before)) old[name] = await pidOf(client, name);

  const after = { shared, principal: { ...principal, ...own }, tightened: { ...tightened, ...own }, rootless };
  await reload(gateway, configOf({ ...after, locked: { ...locked, env: { MODE: "new" } } }));
  await Promise.all([old.tightened, old.rootless].map((pid) => waitUntilGone(pid)));
  for (const [name, next] of Object.entries({ shared, principal })) {
    const { pid } = await next.reached("start");
    expect(await pidOf(client, name)).toBe(old[name]);
    next.open("start");
    await waitUntilGone(old[name]);
    expect(await pidOf(client, name)).toBe(pid);
  }
  // Its successor needs the lock that it holds.
  await waitUntilGone(old.locked);
  expect(await pidOf(client, "locked")).not.toBe(old.locked);
});

test("an old worker goes when listTimeout has passed, whether or not its successor is ready", async () => {
  const { gateway, client } = await startPalette({ a: fixture() });
  const old = await pidOf(client, "a");
  await reload(gateway, configOf({ a: gated() }, { limits: { listTimeout: "50ms" } }));
  await waitUntilGone(old);
  expect(isAlive(old)).toBe(false);
});

test("a replaced or removed worker finishes its running calls, and no retry or poll reaches it", async () => {
  const servers = { modern: fixture(), legacy: fixture("legacy"), removed: fixture() };
  const { gateway } = await startPalette(servers);
  const client = await gateway.client("modern", { capabilities: { ...ALL_QUESTIONS, ...TASKS } });
  const asked = { modern: await client.call("modern__ask"), legacy: await client.call("legacy__ask") };
  const tasks = [await client.call("modern__task", { gate: "t" }), await client.call("removed__task", { gate: "t" })];
  const held = Object.keys(servers).map((name) => client.openCall(`${name}__hold`).finished);
  const pids = await Promise.all(Object.values(servers).map(async (server) => (await server.reached("hold")).pid));

  const env = { MODE: "new" };
  await reload(gateway, configOf({ modern: { ...servers.modern, env }, legacy: { ...servers.legacy, env } }));
  await gateway.log.waitForCount(5, { msg: "worker ready" });
  const retry = (name) => client.call(`${name}__ask`, {}, { params: retryParams(asked[name].result) });
  expect((await retry("modern")).value.pid).not.toBe(pids[0]);
  expect((await retry("legacy")).error.data.reason).toBe("question_lost");
  for (const { result } of tasks)
    expect((await client.request("tasks/get", { taskId: result.taskId })).error.data.reason).toBe("task_lost");

  for (const server of Object.values(servers)) server.open("hold");
  expect((await Promise.all(held)).map(({ value }) => value.pid)).toEqual(pids);
  await Promise.all(pids.map((pid) => waitUntilGone(pid)));
});

test("a new timeout, limit or number of workers holds for the workers that are kept", async () => {
  const [own, pool] = [{ ...fixture(), isolation: "principal" }, fixture()];
  const { gateway, client } = await startPalette({ own, pool: { ...pool, workers: 2 } });
  const pid = await pidOf(client, "own");
  await gateway.log.waitForCount(2, { server: "pool", msg: "worker ready" });

  const limits = { messageBytes: "50KiB" };
  await reload(gateway, configOf({ own: { ...own, timeout: "300ms", idle: "1h" }, pool }, { limits }));
  expect((await client.call("own__hold")).error.data.reason).toBe("timeout");
  expect(await pidOf(client, "own")).toBe(pid);
  await eventually(() =>
    pool
      .starts()
      .map((start) => isAlive(start.pid))
      .sort(),
  ).toEqual([false, true]);
  expectError(await client.call("pool__big", { bytes: 100_000 }), 200, "message_too_large");
});

test("busy old workers leave room for new calls, and the processes stay bounded", async () => {
  const server = fixture();
  const settings = { limits: { workersPerServer: 1 } };
  const { gateway, client } = await startPalette({ a: server }, settings);
  const held = [];
  for (let round = 1; round <= 4; round++) {
    held.push(client.openCall("a__hold").finished);
    await server.reached("hold", round);
    await reload(gateway, configOf({ a: { ...server, env: { ROUND: `${round}` } } }, settings));
    if (round < 3) await gateway.log.waitForCount(round + 1, { msg: "worker ready" });
  }
  expect(await pidOf(client, "a")).toBe(server.starts()[2].pid);
  expect(server.starts()).toHaveLength(3);
  server.open("hold");
  await Promise.all(held);
  await gateway.log.waitForCount(4, { msg: "worker ready" });
  expect(await pidOf(client, "a")).toBe(server.starts()[3].pid);
});
