import { Agent } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, test } from "vitest";
import { ALL_QUESTIONS, fixture, openSocket, retryParams } from "../../support/index.js";
import { loadSettings } from "../../support/settings.js";
import { eventually, expectEcho, expectError, startServers } from "./setup.js";

const MiB = 2 ** 20;
const padTo = (bytes) => (json) => json.padEnd(bytes);

test("the defaults are the documented ones", () => {
  expect(loadSettings({ flags: {}, env: {}, command: ["server"] }).settings.limits).toMatchObject({
    requestBytes: 32 * MiB,
    messageBytes: 64 * MiB,
    nesting: 256,
    callsPerServer: 4096,
    workersPerServer: 16,
    workerWaitMs: 5000,
    questionTimeoutMs: 600_000,
    unsentBytes: 4 * MiB,
    keepAliveMs: 75_000,
    drainTimeoutMs: 25_000,
  });
});

describe("limits of size and number", () => {
  let all;
  let client;
  beforeAll(async () => {
    const limits = {
      requestBytes: "1MB",
      bufferedBytes: "4MB",
      nesting: 20,
      callsPerServer: 8,
      callsPerPrincipal: 6,
      subscriptions: 2,
    };
    const servers = {
      plain: fixture(),
      busy: fixture(),
      starting: fixture("modern", { startGate: "start" }),
      asking: [fixture("legacy"), { isolation: "principal" }],
      blocked: fixture(),
      halfBlocked: [fixture(), { workers: 2 }],
    };
    all = await startServers(servers, limits);
    client = await all.plain.client();
  });
  const clientsOf = (handle, ...subjects) =>
    Promise.all(subjects.map((subject) => handle.client("modern", { subject })));

  test("a body of limits.requestBytes passes, and one byte more is refused", async () => {
    await expectEcho(client, { body: (json) => json + " ".repeat(1e6 - Buffer.byteLength(json)) });
    expectError(await client.call("echo", {}, { body: padTo(1e6 + 1) }), 413, "body_too_large", "limits.requestBytes");
  });

  test.each([
    ["is declared too large", { headers: { "Content-Length": 2 ** 30 } }],
    ["grows too large", { body: padTo(1e6 + 1) }],
  ])("a body that %s is refused before it ends", async (_how, options) => {
    const call = await client.openCall("echo", {}, { partial: true, ...options }).started;
    expect(call.status).toBe(413);
  });

  test("a client that is still sending a large body gets to read its refusal", async () => {
    expectError(await client.call("echo", {}, { body: padTo(20e6) }), 413, "body_too_large");
  });

  test("JSON may nest limits.nesting deep, and no deeper", async () => {
    // The message, its params and the arguments are three levels.
    const nested = (depth) => ({
      body: (json) => json.replace('"here"', "[".repeat(depth - 3) + "]".repeat(depth - 3)),
    });
    expect((await client.call("pid", { a: "here" }, nested(20))).result).toBeDefined();
    for (const depth of [21, 400_000])
      expectError(await client.call("pid", { a: "here" }, nested(depth)), 400, "json_too_deep", "limits.nesting");
  });

  test("headers past 64 KiB are refused", async () => {
    expectError(await client.call("echo", {}, { headers: { Cookie: "c".repeat(66_000) } }), 431, "headers_too_large");
  });

  test("one stream follows no more than limits.subscriptions resources", async () => {
    const notifications = { resourceSubscriptions: [1, 2, 3].map((n) => `fixture://items/${n}`) };
    expectError(
      await client.request("subscriptions/listen", { notifications }),
      400,
      "params_invalid",
      "limits.subscriptions",
    );
  });

  test("past limits.callsPerPrincipal and limits.callsPerServer nothing runs, and both recover", async () => {
    const { server } = all.busy;
    const [ann, ben] = await clientsOf(all.busy, "ann", "ben");
    await expectEcho(ann);
    const held = Array.from({ length: 6 }, () => ann.openCall("hold").finished);
    await server.reached("hold", 6);
    expectError(await ann.call("counter"), 429, "quota_exceeded", "limits.callsPerPrincipal");
    held.push(ben.openCall("hold").finished, ben.openCall("hold").finished);
    await server.reached("hold", 8);
    for (const reply of await Promise.all([1, 2, 3].map(() => ben.call("counter"))))
      expectError(reply, 503, "overloaded", "limits.callsPerServer");
    await expectEcho(client);

    server.open("hold");
    expect((await Promise.all(held)).map(({ value }) => value.gate)).toEqual(Array(8).fill("hold"));
    expect((await ann.call("counter")).value.count).toBe(1);
  });

  test("calls that wait for a worker count against limits.callsPerServer", async () => {
    const callers = await clientsOf(all.starting, "ann", "ben", "cat");
    // Lists would share one request.
    const replies = callers.flatMap((caller) => [1, 2, 3].map(() => caller.request("prompts/get", { name: "linked" })));
    expectError(await Promise.race(replies), 503, "overloaded", "limits.callsPerServer");
    all.starting.server.open("start");
    expect((await Promise.all(replies)).filter(({ result }) => result)).toHaveLength(8);
  });

  test("parked calls count against limits.callsPerServer, but their answers still pass", async () => {
    const askerOf = (subject) => all.asking.client("modern", { subject, capabilities: ALL_QUESTIONS });
    const [ann, ben] = [await askerOf("ann"), await askerOf("ben")];
    const parked = [];
    for (const asker of [ann, ben, ann, ben, ann, ben, ann, ben]) parked.push((await asker.call("ask")).result);
    expect(parked.map((result) => result?.resultType)).toEqual(Array(8).fill("input_required"));
    expectError(await ann.call("ask"), 503, "overloaded", "limits.callsPerServer");
    expect((await ann.call("ask", {}, { params: retryParams(parked[0]) })).value.answers).toHaveLength(1);
    await expectEcho(ann);
  });

  test("bodies fill limits.bufferedBytes, one principal's only half of it, and room comes back", async () => {
    const { server } = all.plain;
    const [ann, ben, cat] = await clientsOf(all.plain, "ann", "ben", "cat");
    const large = { body: padTo(950_000) };
    const holdTwo = (caller) => [1, 2].map(() => caller.openCall("hold", {}, large));
    const anns = holdTwo(ann);
    await server.reached("hold", 2);
    expectError(await ann.call("pid", {}, large), 503, "overloaded", "limits.bufferedBytes");
    const bens = holdTwo(ben);
    await server.reached("hold", 4);
    expectError(await cat.call("pid", {}, large), 503, "overloaded", "limits.bufferedBytes");
    await expectEcho(cat);

    for (const call of anns) call.hangUp();
    await server.journal.waitForCount(2, { event: "cancelled", params: { name: "hold" } });
    server.open("hold");
    await Promise.all(bens.map(({ finished }) => finished));
    const again = await Promise.all([...holdTwo(ann), ...holdTwo(ben)].map(({ finished }) => finished));
    expect(again.map(({ status }) => status)).toEqual([200, 200, 200, 200]);
  });

  test("a server that has stopped reading is sent no more than half of limits.bufferedBytes", async () => {
    const { server } = all.blocked;
    const callers = await clientsOf(all.blocked, "ann", "ben", "cat");
    const blocking = callers[0].openCall("block");
    await server.reached("block");
    const calls = callers.map((caller) => caller.openCall("pid", { padding: "x".repeat(900_000) }).finished);
    // A request that gets in before the three have been written waits with them.
    const refusal = () =>
      new Promise((resolve) => {
        const call = callers[1].openCall("pid");
        call.finished.then(
          ({ error }) => resolve(error.message),
          () => {},
        );
        setTimeout(() => resolve(call.hangUp()), 200);
      });
    await eventually(refusal).toContain("has stopped reading its input");
    server.open("block");
    expect((await Promise.all([blocking.finished, ...calls])).map(({ status }) => status)).toEqual([
      200, 200, 200, 200,
    ]);
  });

  test("a worker that has stopped reading is passed over, though its callers have left", async () => {
    const { server, ready } = all.halfBlocked;
    const [caller] = await clientsOf(all.halfBlocked, "ann");
    await expectEcho(caller);
    await ready(2);
    const blocking = caller.openCall("block");
    await server.reached("block");
    blocking.hangUp();
    // Half of these go to the blocked worker, until it is full.
    for (let sent = 0; sent < 8; sent++) {
      const call = caller.openCall("pid", { padding: "x".repeat(900_000) });
      await Promise.race([call.finished, sleep(300)]);
      call.hangUp();
    }
    for (let sent = 0; sent < 2; sent++) await expectEcho(caller);
    server.open("block");
  });
});

describe("limits of time", () => {
  let all;
  let client;
  beforeAll(async () => {
    const limits = { uploadTimeout: "1s", keepAlive: "1s", questionTimeout: "200ms", requestsPerMinute: 20 };
    all = await startServers({ plain: fixture(), asking: fixture("legacy") }, limits);
    client = await all.plain.client();
  });

  test("a stalled body, stalled headers and an idle connection are each closed in their time", async () => {
    const body = client.openCall("echo", {}, { partial: true }).started;
    const headers = await openSocket(all.gateway.url);
    headers.socket.write("POST /mcp HTTP/1.1\r\nHost: 127.0.0.1\r\n");
    const idle = await openSocket(all.gateway.url);
    idle.socket.write("GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n");

    expect((await body).status).toBe(408);
    await Promise.all([headers.closed, idle.closed]);
    expect(headers.lines.all(/limits.uploadTimeout/)).toHaveLength(1);
    expect(idle.lines.all(/^keep-alive/i)).toEqual(["Keep-Alive: timeout=1"]);
  });

  test("a reply that nobody reads is dropped at limits.uploadTimeout, but a call may take longer", async () => {
    const agent = new Agent({ keepAlive: true });
    const slow = client.openCall("hold", {}, { agent });
    const unread = await client.openCall("big", { bytes: 30e6 }).started;
    unread.pause();
    // Nothing tells a client that does not read that it was dropped, so other timeouts serve as the clock.
    for (const _ of [1, 2, 3]) await client.openCall("echo", {}, { partial: true }).started;
    unread.resume();
    expect((await unread.finished).complete).toBe(false);
    all.plain.server.open("hold");
    expect((await slow.finished).value.gate).toBe("hold");
  });

  test("a parked question is cancelled at limits.questionTimeout, and a late answer is told so", async () => {
    const asker = await all.asking.client("modern", { capabilities: ALL_QUESTIONS });
    const { result } = await asker.call("ask");
    await all.asking.server.journal.waitFor({ event: "cancelled", params: { name: "ask" } });
    expect((await asker.call("ask", {}, { params: retryParams(result) })).error.message).toMatch(/expired/);
  });

  test("a legacy client that leaves a question open is told of limits.questionTimeout", async () => {
    const asker = await all.asking.client("legacy", { capabilities: ALL_QUESTIONS });
    expectError(await asker.call("ask"), 200, "question_expired", "limits.questionTimeout");
  });

  test("past limits.requestsPerMinute a principal gets 429, and others do not", async () => {
    const eager = await all.plain.client("modern", { subject: "eager" });
    const replies = await Promise.all(Array.from({ length: 45 }, () => eager.call("echo")));
    expectError(
      replies.find(({ status }) => status !== 200),
      429,
      "quota_exceeded",
      "limits.requestsPerMinute",
    );
    await expectEcho(client);
  });
});
