import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { fixture, get, isAlive, runGatehouse, startGateway, tempDir, waitUntilGone } from "../../support/index.js";
import { expectEcho, expectError, startServers } from "./setup.js";

const PROBE = "server/discover";
const probesOf = (server) => server.received({ method: PROBE });

describe("finding the dialect", () => {
  let all;
  let waiting;
  beforeAll(async () => {
    // These start at once, so that the probe's three seconds of silence pass for all of them together.
    const eager = { lazy: false };
    const slow = { startGate: "start", joinWrites: true };
    all = await startServers({
      clock: [fixture("legacy", { hangOn: PROBE }), { ...eager, workers: 2 }],
      slowModern: [fixture("modern", slow), eager],
      slowTerse: [fixture("modern", { ...slow, failOn: "initialize" }), eager],
      slowDual: [fixture("dual", slow), eager],
      slowLegacy: [fixture("legacy", slow), eager],
      slowNexus: [fixture("nexus", slow), eager],
      lateModern: [fixture("modern", { gateOn: PROBE }), eager],
      lateDual: [fixture("dual", { gateOn: PROBE }), eager],
      exiting: [fixture("legacy", { exitOn: PROBE }), { workers: 2 }],
      sulking: [fixture("legacy", { sulkAfter: PROBE }), eager],
      chatty: fixture("legacy", { bannerOn: "initialize" }),
      exitingNexus: fixture("nexus", { exitOnPlainProbe: true }),
      refusingNexus: fixture("nexus", { refusePlainProbe: true }),
      unprobeableNexus: fixture("nexus", { exitOn: PROBE }),
      old: fixture("legacy", { legacyVersion: "2024-11-05" }),
      told: [fixture("legacy", { exitOn: PROBE }), { dialect: "legacy" }],
      mistold: [fixture("modern"), { dialect: "legacy" }],
      unlucky: fixture("modern", { gateOn: PROBE }),
    });
    waiting = (await all.slowModern.client()).openCall("echo", { early: true });
    await all.clock.ready();
  });

  test("a server that ignores the probe is legacy, and its other workers are not probed", async () => {
    expect(await all.clock.ready(2)).toMatchObject({ dialect: "legacy" });
    await expectEcho(await all.clock.client());
    expect(probesOf(all.clock.server)).toHaveLength(1);
  });

  test.each([
    ["slowModern", "modern"],
    ["slowTerse", "modern"],
    ["slowLegacy", "legacy"],
    ["slowNexus", "nexus"],
  ])("%s, which starts after the probe has been given up, is still found to be %s", async (name, dialect) => {
    all[name].server.open("start");
    expect(await all[name].ready()).toMatchObject({ dialect });
    await expectEcho(await all[name].client());
    expect(all[name].server.starts()).toHaveLength(1);
    expect(all.gateway.log.all({ server: name, level: "error" })).toEqual([]);
  });

  test("a call that arrives during start-up waits", async () => {
    all.slowModern.server.open("start");
    expect((await waiting.finished).value).toEqual({ early: true });
  });

  test("a slow server of both eras is modern, in a process that was never initialized", async () => {
    const { server, client, ready } = all.slowDual;
    server.open("start");
    expect(await ready()).toMatchObject({ dialect: "modern" });
    const { era, pid } = (await (await client()).call("inspect")).value;
    expect(era).toBe("modern");
    expect(server.received({ method: "initialize", pid })).toEqual([]);
  });

  test("a modern server may refuse initialize before it answers the probe", async () => {
    const { server, client, ready } = all.lateModern;
    await server.reached(PROBE, 2);
    server.open(PROBE);
    expect(await ready()).toMatchObject({ dialect: "modern" });
    await expectEcho(await client());
    expect(server.starts()).toHaveLength(1);
  });

  test("a modern answer that comes after initialize succeeded replaces the worker, once its calls are over", async () => {
    const { server, client: connect, ready } = all.lateDual;
    const first = await ready();
    expect(first.dialect).toBe("legacy");
    const client = await connect();
    const running = client.openCall("hold");
    await server.reached("hold");

    server.open(PROBE);
    expect(await ready(2)).toMatchObject({ dialect: "modern" });
    expect((await client.call("inspect")).value.era).toBe("modern");
    expect(isAlive(first.workerPid)).toBe(true);
    server.open("hold");
    expect((await running.finished).value.pid).toBe(first.workerPid);
    await waitUntilGone(first.workerPid);
  });

  test("a server that exits on the probe is started again, and never probed after that", async () => {
    await expectEcho(await all.exiting.client());
    await all.exiting.ready(2);
    expect(probesOf(all.exiting.server)).toHaveLength(1);
  });

  test.each([
    ["refuses everything after the probe", "legacy", "sulking"],
    ["prints text with no line ending between the probe and initialize", "legacy", "chatty"],
    ["exits unless the probe has _meta beside params", "nexus", "exitingNexus"],
    ["answers the probe with -32022 unless it has _meta beside params", "nexus", "refusingNexus"],
    ["offers both eras but exits on any probe", "legacy", "unprobeableNexus"],
  ])("a server that %s serves its first call, as %s", async (_habit, dialect, name) => {
    await expectEcho(await all[name].client());
    expect(await all[name].ready()).toMatchObject({ dialect });
  });

  test("a modern server that crashes during its first probe is not taken for a legacy one", async () => {
    const { server, client, ready } = all.unlucky;
    const call = (await client()).openCall("echo", { n: 1 });
    process.kill((await server.reached(PROBE)).pid, "SIGKILL");
    server.open(PROBE);
    expect((await call.finished).value).toEqual({ n: 1 });
    expect(await ready()).toMatchObject({ dialect: "modern" });
  });

  test("a server that speaks only 2024-11-05 serves both eras of client", async () => {
    await expectEcho(await all.old.client("modern"));
    await expectEcho(await all.old.client("legacy"));
    expect(await all.old.ready()).toMatchObject({ version: "2024-11-05" });
  });

  test("a stated dialect skips the probe", async () => {
    await expectEcho(await all.told.client());
    expect(all.told.server.starts()).toHaveLength(1);
  });

  test("a wrongly stated dialect fails with what the server offers", async () => {
    expectError(await (await all.mistold.client()).call("echo"), 503, "server_unavailable", "2026-07-28");
  });
});

describe("a server that cannot start", () => {
  test("refuses calls with the cause, is tried less and less often, and heals", async () => {
    const server = fixture();
    server.open("die-at-start");
    const gateway = await startGateway({ server });
    const client = await gateway.client();
    expectError(await client.call("echo"), 503, "server_unavailable", "exited with code 3");
    expect((await get(`${gateway.origin}/readyz`)).status).toBe(503);

    // Calls must not hurry the next attempt.
    const failure = { level: "error", msg: /failed to start/ };
    while (gateway.log.all(failure).length < 3) expect((await client.call("echo")).status).toBe(503);
    server.close("die-at-start");
    const [first, second, third] = gateway.log.all(failure);
    expect(first.stderr).toEqual(["fixture: cannot start"]);
    expect(second.time - first.time).toBeGreaterThanOrEqual(250);
    expect(third.time - second.time).toBeGreaterThanOrEqual(500);

    expect((await gateway.log.waitFor({ msg: "worker ready" })).time - third.time).toBeGreaterThanOrEqual(1000);
    await expectEcho(client);
    expect((await get(`${gateway.origin}/readyz`)).status).toBe(200);
  });

  test("is tried again without a call, even if each principal has their own workers", async () => {
    const server = fixture();
    server.open("die-at-start");
    const gateway = await startGateway({ server, flags: ["--isolation", "principal"] });
    await gateway.log.waitFor({ msg: /failed to start/ });
    server.close("die-at-start");
    await gateway.log.waitFor({ msg: "worker ready" });
    expect((await get(`${gateway.origin}/readyz`)).status).toBe(200);
  });

  test("with one caller's identity leaves the replica ready for the others", async () => {
    const env = { WHO: ["$", "{caller.subject}"].join("") };
    const { gateway, own } = await startServers({
      own: [fixture("modern", { dieAtStart: true }), { env, isolation: "principal" }],
    });
    expectError(await (await own.client()).call("echo"), 503, "server_unavailable", "exited with code 3");
    expect((await get(`${gateway.origin}/readyz`)).status).toBe(200);
  });

  describe("in a palette", () => {
    const prompt = "Ok to proceed? (y) ";
    let all;
    beforeAll(async () => {
      const servers = {
        stuck: [fixture("modern", { startGate: "never", prompt }), { lazy: false }],
        stunned: [fixture("legacy", { freezeOn: PROBE }), { lazy: false }],
        contrary: fixture("modern", { exitOn: PROBE }),
        missing: { command: "no-such-program" },
        lost: [fixture(), { cwd: join(tempDir(), "gone") }],
      };
      all = await startServers(servers, { startTimeout: "3s" });
    });

    test.each([
      ["missing", '"no-such-program", which was not found'],
      ["lost", "does not exist"],
      ["contrary", "exited with code 4"],
      ["stuck", "limits.startTimeout"],
    ])("the %s one refuses its calls with the cause", async (name, cause) => {
      expectError(await (await all[name].client()).call("echo"), 503, "server_unavailable", cause);
    });

    test("is ended at limits.startTimeout, and the operator sees the prompt at which it stood", async () => {
      expect((await all.stuck.logged({ level: "error", stderr: [prompt] })).msg).toContain("limits.startTimeout");
      await waitUntilGone(all.stuck.server.starts()[0].pid);
    });

    test("is tried without the probe, if it has answered nothing since the probe", async () => {
      expect(await all.stunned.ready()).toMatchObject({ dialect: "legacy" });
      await expectEcho(await all.stunned.client());
    });
  });

  test("stops the gateway with a plain message, if it is the only one and cannot be run at all", async () => {
    const script = join(tempDir(), "server.sh");
    writeFileSync(script, "#!/bin/sh\n", { mode: 0o644 });
    const { code, stderr } = await runGatehouse(["--port", "0", "--", script]);
    expect(code).toBeGreaterThan(0);
    expect(stderr).toContain("is not executable");
    expect(stderr).not.toMatch(/\n\s+at /);
  });
});
