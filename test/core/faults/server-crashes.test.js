import { beforeAll, expect, test } from "vitest";
import { DIALECTS, fixture, isAlive, underShell, waitUntilGone } from "../../support/index.js";
import { expectEcho, expectError, startServers } from "./setup.js";

const IMPATIENT = { timeout: "1s", lazy: false };

let all;
let shelled;
beforeAll(async () => {
  shelled = fixture("modern", { child: true });
  all = await startServers({
    ...Object.fromEntries(DIALECTS.map((dialect) => [dialect, [fixture(dialect), { workers: 2 }]])),
    listing: fixture("modern", { gateOn: "prompts/list" }),
    fragile: fixture("modern", { exitOn: "prompts/list" }),
    deaf: fixture(),
    listened: fixture(),
    looping: fixture(),
    exclusive: [fixture(), { workers: 2 }],
    shelled: underShell(shelled),
    slow: [fixture(), IMPATIENT],
    hung: [fixture("legacy"), IMPATIENT],
    forsaken: [fixture(), IMPATIENT],
  });
});

test.each(DIALECTS)("a crash of a %s worker fails its own calls only, and none is sent again", async (dialect) => {
  const { server, client: connect, ready, logged } = all[dialect];
  const client = await connect(dialect === "legacy" ? "legacy" : "modern");
  await expectEcho(client);
  await ready(2);
  const spared = client.openCall("hold");
  const { pid } = await server.reached("hold");

  const reply = await client.call("crash", { stderr: "out of cheese", code: 7 }, { id: "mine" });
  expectError(reply, 200, "worker_crashed", "exited with code 7");
  expect(reply.message.id).toBe("mine");
  expect(reply.text).not.toContain("cheese");
  expect((await logged({ msg: /crashed/ })).stderr).toEqual(["out of cheese"]);

  server.open("hold");
  expect((await spared.finished).value.pid).toBe(pid);
  await ready(3);
  await expectEcho(client);
  expect(server.calls("crash")).toHaveLength(1);
});

test("a crash in the middle of a stream ends that stream with the error", async () => {
  const { server, client } = all.modern;
  const call = (await client()).openCall("progress", { gates: [null, "second"] }, { meta: { progressToken: 1 } });
  await call.messages.waitFor({ method: "notifications/progress" });
  process.kill((await server.reached("second")).pid, "SIGKILL");
  expectError(await call.finished, 200, "worker_crashed", "SIGKILL");
  expect(call.complete).toBe(true);
});

test("a list is sent again when its worker crashes", async () => {
  const { server, client, ready } = all.listing;
  const list = (await client()).list("prompts");
  process.kill((await server.reached("prompts/list")).pid, "SIGKILL");
  await ready(2);
  server.open("prompts/list");
  expect(await list).toContainEqual(expect.objectContaining({ name: "greet" }));
});

test("a list that crashes every worker is given up after three", async () => {
  expectError(await (await all.fragile.client()).request("prompts/list"), 200, "worker_crashed");
  expect(all.fragile.server.received({ method: "prompts/list" })).toHaveLength(3);
});

test("a worker that closes its input costs one call, and is ended and replaced", async () => {
  const client = await all.deaf.client();
  const { pid } = (await client.call("close_input")).value;
  expectError(await client.call("echo"), 200, "worker_crashed", "closed its input");
  await waitUntilGone(pid);
  await expectEcho(client);
});

test("a listener goes on hearing after a crash", async () => {
  const client = await all.listened.client();
  const listener = await client.listen({ resourceSubscriptions: ["fixture://notes/one"] });
  await client.call("crash");
  await client.call("update_resource");
  expect((await listener.messages.waitFor({ method: /updated/ })).params.uri).toBe("fixture://notes/one");
});

test("workers that die before they have served anyone are replaced more and more slowly", async () => {
  const { client, ready } = all.looping;
  await expectEcho(await client());
  for (const count of [1, 2]) process.kill((await ready(count)).workerPid, "SIGKILL");
  const { workerPid } = await ready(3);
  const killedAt = Date.now();
  process.kill(workerPid, "SIGKILL");
  expect((await ready(4)).time - killedAt).toBeGreaterThanOrEqual(200);
  await expectEcho(await client());
});

test("a crashed worker is replaced at once, though a second worker has long failed to start", async () => {
  const { server, client: connect, ready } = all.exclusive;
  const client = await connect();
  await expectEcho(client);
  const { workerPid } = await ready(2);
  server.open("die-at-start");
  process.kill(workerPid, "SIGKILL");
  await all.gateway.log.waitForCount(3, { server: "exclusive", msg: /failed to start/ });
  await expectEcho(client);
  server.close("die-at-start");
  expectError(await client.call("crash"), 200, "worker_crashed");
  await expectEcho(client);
});

test("when a shell dies, the server under it and that server's child are ended too", async () => {
  const client = await all.shelled.client();
  const call = client.openCall("hold");
  const { pid } = await shelled.reached("hold");
  process.kill((await all.shelled.ready()).workerPid, "SIGKILL");
  expectError(await call.finished, 200, "worker_crashed");
  await expectEcho(client);
  await waitUntilGone(pid);
  await waitUntilGone((await shelled.journal.waitFor({ event: "child", pid })).childPid);
});

test("a call past the timeout is cancelled, and a worker that still answers is kept", async () => {
  const { server, client: connect, ready } = all.slow;
  const { workerPid } = await ready();
  const client = await connect();
  expectError(await client.call("hold"), 200, "timeout", "--timeout");
  await server.journal.waitFor({ event: "cancelled", params: { name: "hold" } });
  expect((await client.call("pid")).value.pid).toBe(workerPid);
});

test("a worker that hangs is ended, and the next call waits for its successor", async () => {
  const { client: connect, ready, logged } = all.hung;
  const { workerPid } = await ready();
  const client = await connect();
  expectError(await client.call("block"), 200, "timeout");
  expect((await client.call("pid")).value.pid).toBe((await ready(2)).workerPid);
  await logged({ msg: /stopped answering/ });
  await waitUntilGone(workerPid);
});

test("a worker that hangs is found even if its callers leave before the timeout, and a sound one is kept", async () => {
  const leave = async ({ server, client, ready }, tool, gate) => {
    await ready();
    const call = (await client()).openCall(tool, { gate });
    const { pid } = await server.reached(gate);
    call.hangUp();
    return pid;
  };
  const sound = await leave(all.slow, "hold", "left");
  const hung = await leave(all.forsaken, "block", "left");
  await all.forsaken.ready(2);
  await waitUntilGone(hung);
  expect(isAlive(sound)).toBe(true);
});
