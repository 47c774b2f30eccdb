// Who shares a process when nothing is set.
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { ERAS, fixture, META, runGatehouse, startGateway, tempDir, waitUntilGone } from "../../support/index.js";
import { follow, NOTE, UPDATED } from "../eras/pairings.js";
import { eventually, expectError } from "../faults/setup.js";
import { toolNames } from "../palette/setup.js";

const RESTARTED = "gatehouse/restarted";
const locked = () => fixture("modern", { lock: join(tempDir(), "lock") });

const servers = {};
let gateway;
beforeAll(async () => {
  const entries = {
    modern: [fixture("modern"), { lazy: false }],
    legacy: [fixture("legacy"), { lazy: false }],
    copied: [fixture("legacy", { startGate: "start", pageSize: 5 })],
    overtaken: [fixture("modern", { gateOn: "prompts/list" })],
    told: [fixture(), { forwardCaller: true }],
    pinned: [fixture(), { pinTools: true }],
    listened: [fixture("legacy")],
    once: [locked()],
    pooledOnce: [locked(), { isolation: "shared", workers: 2, lazy: false }],
    "lost-modern": [fixture("legacy")],
    "lost-legacy": [fixture("modern")],
    revoked: [fixture()],
    nexus: [fixture("nexus")],
    oldNexus: [fixture("nexus", { nexusMeta: "none" })],
    named: [fixture("nexus"), { clientName: "my-old-agent" }],
  };
  const mcpServers = {};
  for (const [name, [server, settings]] of Object.entries(entries)) {
    servers[name] = server;
    mcpServers[name] = { ...server, lazy: true, ...settings };
  }
  // In a sandbox, a process has another id.
  gateway = await startGateway({ config: { mcpServers }, flags: ["--sandbox", "off"], defaults: true });
});

const people = (server, subjects, era = "modern") =>
  Promise.all(subjects.map((subject) => gateway.client(era, { server, subject })));
const pidOf = async (client) => (await client.call("pid")).value.pid;
const ready = (server, count) => gateway.log.waitForCount(count, { server, msg: "worker ready" });

test.each(ERAS)("a %s server costs one caller one process, and all who only list one more", async (name) => {
  const server = servers[name];
  const [ann, bob, ...visitors] = await people(name, ["ann", "bob", "v1", "v2", "v3"]);
  const { pid } = await server.journal.waitFor({ event: "start" });
  await Promise.all([ann, ...visitors].map(toolNames));
  const counts = await Promise.all([1, 2, 3].map(async () => (await ann.call("counter")).value.count));
  await ann.call("change_list", { add: "diary" });
  expect(await toolNames(ann)).toContain("diary");
  expect([counts.sort(), await pidOf(ann), server.starts().length]).toEqual([[1, 2, 3], pid, 1]);

  for (const visitor of visitors) expect(await toolNames(visitor)).not.toContain("diary");
  await ready(name, 2);
  for (const visitor of visitors) expect(await toolNames(visitor)).not.toContain("diary");
  expect((await bob.call("counter")).value.count).toBe(1);
  expect(server.starts()).toHaveLength(2);
});

test("while no unused process is ready, greetings and lists are whole, also those that nobody had asked for", async () => {
  const server = servers.copied;
  const [ann] = await people("copied", ["ann"]);
  server.open("start");
  await pidOf(ann);
  server.close("start");
  for (const era of ERAS) {
    const [visitor] = await people("copied", ["visitor"], era);
    for (const kind of ["tools", "prompts", "resources"])
      expect(await visitor.list(kind)).toMatchObject(await ann.list(kind));
  }
  expect(gateway.log.all({ server: "copied", msg: "worker ready" })).toHaveLength(1);
});

test("a list that is under way when its process goes to another caller is made again elsewhere", async () => {
  const server = servers.overtaken;
  const [ann, visitor] = await people("overtaken", ["ann", "visitor"]);
  const list = visitor.open("prompts/list");
  await server.reached("prompts/list");
  const pid = await pidOf(ann);
  server.open("prompts/list");
  expect((await list.finished).result.prompts).toBeDefined();
  expect(server.received({ method: "prompts/list" }).at(-1).pid).not.toBe(pid);
});

test("a server that is told who calls gives each caller's list itself", async () => {
  const [ann, visitor] = await people("told", ["ann", "visitor"]);
  await toolNames(ann);
  await pidOf(ann);
  await toolNames(visitor);
  expect(servers.told.received({ method: "tools/list" }).at(-1).params._meta["gatehouse/caller"].subject).toBe(
    "visitor",
  );
});

test("with pins, a first call is judged by the list of the process that serves it", async () => {
  const [ann, bob] = await people("pinned", ["ann", "bob"]);
  await pidOf(ann);
  await toolNames(bob);
  const pid = await pidOf(bob);
  const methods = servers.pinned.received({ pid }).map(({ method }) => method);
  expect(methods.slice(0, methods.indexOf("tools/call"))).toContain("tools/list");
});

test("a caller who only follows a resource gets a process, and a new one when that ends", async () => {
  const [ann, bob] = await people("listened", ["ann", "bob"]);
  const annsPid = await pidOf(ann);
  const stream = await follow(bob, [NOTE]);
  const { pid } = await servers.listened.journal.waitFor({ method: "resources/subscribe" });
  expect(pid).not.toBe(annsPid);
  process.kill(pid, "SIGKILL");
  const [, renewed] = await servers.listened.journal.waitForCount(2, { method: "resources/subscribe" });
  expect((await bob.call("update_resource")).value.pid).toBe(renewed.pid);
  await stream.messages.waitFor({ method: UPDATED });
  stream.hangUp();
});

describe("a server that can run only once", () => {
  test("keeps its first caller, tells the second and the owner why, and serves the second when it is free", async () => {
    const [ann, bob, visitor] = await people("once", ["ann", "bob", "visitor"]);
    const pid = await pidOf(ann);
    expectError(await bob.call("pid"), 503, "server_unavailable", "only once");
    expect((await gateway.log.waitFor({ server: "once", level: "warn" })).msg).toContain('"isolation": "shared"');
    for (let round = 0; round < 5; round++) {
      expect(await toolNames(visitor)).toEqual(await toolNames(ann));
      expect((await bob.call("pid")).status).toBe(503);
    }
    expect(await pidOf(ann)).toBe(pid);
    expect(gateway.log.all({ server: "once", level: "error" })).toEqual([]);

    await ann.call("crash");
    await eventually(async () => (await bob.call("pid")).status).toBe(200);
  });

  test("settles for one shared worker, and that is said once", async () => {
    const said = await gateway.log.waitFor({ server: "pooledOnce", level: "warn" });
    expect(said).toMatchObject({
      msg: expect.stringContaining("set its workers to 1"),
      stderr: [expect.stringContaining("lock")],
    });
    expect(new Set(await Promise.all((await people("pooledOnce", ["ann", "bob"])).map(pidOf))).size).toBe(1);
    expect(gateway.log.all(({ server, level }) => server === "pooledOnce" && level !== "info")).toEqual([said]);
  });
});

describe("when a caller's process has gone", () => {
  test.each(ERAS)("the next tool result of a %s client says so, once, and nobody else's does", async (era) => {
    const [ann, bob] = await people(`lost-${era}`, ["ann", "bob"], era);
    const plain = (await bob.call("echo")).result.content;
    await ann.call("crash");
    await toolNames(ann);
    expect((await ann.request("prompts/get", { name: "greet" })).text).not.toContain(RESTARTED);
    expect((await ann.call("fail", { code: -32602 })).error.code).toBe(-32602);
    expect((await bob.call("echo")).text).not.toContain(RESTARTED);

    const { result } = await ann.call("echo");
    expect(result._meta[RESTARTED]).toBe(true);
    expect(result.content).toEqual([...plain, { type: "text", text: expect.stringMatching(/lost .* memory/) }]);
    expect((await ann.call("echo")).text).not.toContain(RESTARTED);
  });

  test("for a revocation, the others keep theirs", async () => {
    const [dan, eve] = await people("revoked", ["dan", "eve"]);
    const pids = [await pidOf(dan), await pidOf(eve)];
    await runGatehouse(["revoke", "--subject", "dan"], gateway);
    await waitUntilGone(pids[0]);
    expect(await pidOf(eve)).toBe(pids[1]);
  });
});

describe("NEXUS", () => {
  const POSING = { meta: { [META.clientInfo]: { name: "claude-code", version: "1" } } };
  const lastAgent = (name, method) => servers[name].received({ method }).at(-1)._meta[META.clientInfo].name;

  test("has two workers for everyone, and knows each principal by a name of the gateway's making", async () => {
    const names = [];
    for (const client of await people("nexus", ["ann", "bob", "ann"])) {
      await client.call("echo", {}, POSING);
      await client.request("tools/list", {}, POSING);
      expect(lastAgent("nexus", "tools/list")).toBe(lastAgent("nexus", "tools/call"));
      names.push(lastAgent("nexus", "tools/call"));
    }
    expect(names).toEqual([
      expect.stringMatching(/^gatehouse\/ann/),
      expect.stringMatching(/^gatehouse\/bob/),
      names[0],
    ]);
    await ready("nexus", 2);
    expect(servers.nexus.starts()).toHaveLength(2);
  });

  test("that speaks only the legacy era gets a process for each principal, greeted in their name", async () => {
    for (const subject of ["ann", "bob"]) {
      const pid = await pidOf((await people("oldNexus", [subject]))[0]);
      expect(servers.oldNexus.received({ method: "initialize", pid }).at(-1).params.clientInfo.name).toContain(
        `gatehouse/${subject}`,
      );
    }
  });

  test("knows all callers by clientName, if that is set", async () => {
    for (const client of await people("named", ["ann", "bob"])) {
      await client.call("echo", {}, POSING);
      expect(lastAgent("named", "tools/call")).toBe("my-old-agent");
    }
  });
});
