import { beforeAll, expect, test } from "vitest";
import { fixture, waitUntilGone } from "../../support/index.js";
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

test("at limits.workersPerServer a newcomer gets 503, and takes only the place of a worker that has ended", async () => {
  const [ann, ben, cat, dan] = await Promise.all(
    ["ann", "ben", "cat", "dan"].map((subject) => all.personal.client("modern", { subject })),
  );
  const pids = await Promise.all([ann, ben, cat].map(pidOf));
  const refused = await dan.call("pid");
  expectError(refused, 503, "overloaded", "limits.workersPerServer");
  expect(refused.error.message).toContain('"isolation": "shared"');
  expect((await dan.list("tools")).length).toBeGreaterThan(0);

  expectError(await cat.call("crash"), 200, "worker_crashed");
  await expectEcho(dan);
  expect([await pidOf(ann), await pidOf(ben)]).toEqual(pids.slice(0, 2));
  expect(all.personal.server.starts()).toHaveLength(4);
});
