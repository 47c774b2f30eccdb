import { beforeAll, describe, expect, test } from "vitest";
import { fixture, isAlive, waitUntilGone } from "../../support/index.js";
import { expectEcho, expectError, startServers } from "./setup.js";

const pidOf = async (client) => (await client.call("pid")).value.pid;

let all;
beforeAll(async () => {
  const servers = {
    three: [fixture(), { workers: 3, lazy: false }],
    starting: fixture("modern", { startGate: "start" }),
    stuck: [fixture("modern", { startGate: "never" }), { timeout: "200ms" }],
    idling: [fixture(), { idle: "200ms" }],
    personal: [fixture(), { isolation: "principal" }],
  };
  all = await startServers(servers, { workersPerServer: 3, workerWait: "1s" });
  await all.three.ready(3);
});

test.each(["modern", "legacy"])("the calls of one %s client go round all the workers", async (era) => {
  const client = await all.three.client(era);
  await expectEcho(client);
  const pids = [];
  while (pids.length < 6) pids.push(await pidOf(client));
  expect(new Set(pids.slice(0, 3)).size).toBe(3);
  expect(pids.slice(3)).toEqual(pids.slice(0, 3));
});

test("a call takes the least busy worker, and a shared pool does not grow under load", async () => {
  const { server, client: connect } = all.three;
  const client = await connect();
  const hold = (count) => Array.from({ length: count }, () => client.openCall("hold").finished);
  const held = hold(2);
  await server.reached("hold", 2);
  const busy = server.calls("hold").map(({ pid }) => pid);
  const free = [await pidOf(client), await pidOf(client), await pidOf(client)];
  expect(new Set(free).size).toBe(1);
  expect(busy).not.toContain(free[0]);

  held.push(...hold(28));
  await server.reached("hold", 30);
  server.open("hold");
  const pids = (await Promise.all(held)).map(({ value }) => value.pid);
  expect(server.starts().map(({ pid }) => pids.filter((other) => other === pid).length)).toEqual([10, 10, 10]);
});

test("a call whose client leaves while it waits for a worker never runs", async () => {
  const { server, client: connect } = all.starting;
  const client = await connect();
  const left = client.open("prompts/get", { name: "greet" });
  await server.reached("start");
  left.hangUp();
  await all.gateway.log.waitFor({ method: "prompts/get", outcome: "cancelled" });
  server.open("start");
  await expectEcho(client);
  expect(server.received({ method: "prompts/get" })).toEqual([]);
});

test("a call waits for a worker no longer than the timeout and limits.workerWait", async () => {
  expectError(await (await all.stuck.client()).call("echo"), 503, "server_unavailable", "no worker ready within 1.2 s");
});

test("an idle worker is ended, and the next call starts another", async () => {
  const client = await all.idling.client();
  const first = await pidOf(client);
  await waitUntilGone(first);
  expect(await pidOf(client)).not.toBe(first);
});

test("at limits.workersPerServer the longest idle worker makes room, and with none idle the call gets 503", async () => {
  const { server, client } = all.personal;
  const [ann, ben, cat, dan] = await Promise.all(
    ["ann", "ben", "cat", "dan"].map((subject) => client("modern", { subject })),
  );
  const pids = [await pidOf(ann), await pidOf(ben), await pidOf(cat)];
  await pidOf(ann);
  await pidOf(dan);
  expect(pids.map(isAlive)).toEqual([true, false, true]);

  const held = [ann, cat, dan].map((holder) => holder.openCall("hold").finished);
  await server.reached("hold", 3);
  expectError(await ben.call("pid"), 503, "overloaded", "limits.workersPerServer");
  server.open("hold");
  await Promise.all(held);
  await expectEcho(ben);
});

describe("making room", () => {
  const own = { isolation: "principal" };
  let crowd;
  beforeAll(async () => {
    const servers = {
      burst: [fixture(), own],
      rivals: [fixture(), own],
      crashing: [fixture("modern", { child: true }), own],
    };
    crowd = await startServers(servers, { workersPerServer: 3, workerWait: "30s" });
  });
  const people = ({ client }, names) => Promise.all([...names].map((subject) => client("modern", { subject })));

  test("each principal in a burst costs one start, although a list comes before each call", async () => {
    const pids = await Promise.all((await people(crowd.burst, "abcde")).map(pidOf));
    expect(new Set(pids).size).toBe(5);
    // On a busy machine, the gateway can be paused between one list and its call for long enough to lose that worker.
    expect(crowd.burst.server.starts().length).toBeLessThanOrEqual(6);
  });

  test("two newcomers cost two workers, in whichever order those end", async () => {
    const [ann, ben, cat, dan, eve] = await people(crowd.rivals, "abcde");
    const pids = [await pidOf(ann), await pidOf(ben), await pidOf(cat)];
    process.kill(pids[0], "SIGSTOP");
    const calls = [pidOf(dan), pidOf(eve)];
    await Promise.race(calls);
    if (isAlive(pids[0])) process.kill(pids[0], "SIGCONT");
    await Promise.all(calls);
    expect(pids.map(isAlive)).toEqual([false, false, true]);
  });

  test("a crashed worker's successor waits for its place, and costs nobody else theirs", async () => {
    const [ann, ben, cat] = await people(crowd.crashing, "abc");
    const pids = await Promise.all([ann, ben, cat].map(pidOf));
    expectError(await cat.call("crash"), 200, "worker_crashed");
    await expectEcho(cat);
    expect(pids.map(isAlive)).toEqual([true, true, false]);
  });
});
