import { expect, test } from "vitest";
import { fixture, get, isAlive, startGateway, underShell, waitUntilGone } from "../../support/index.js";
import { expectEcho, expectError, limitFlags, startServers } from "./setup.js";

const pidsOf = (server) => [
  ...server.starts().map(({ pid }) => pid),
  ...server.journal.all({ event: "child" }).map(({ childPid }) => childPid),
];

test("SIGTERM leaves no process, whatever the servers do about it", async () => {
  const servers = {
    polite: fixture(),
    stubborn: fixture("legacy", { stubborn: true }),
    parent: fixture("modern", { child: true }),
    shelled: fixture("modern", { stubborn: true, child: true }),
    starting: fixture("modern", { startGate: "never" }),
  };
  const all = await startServers({
    ...servers,
    shelled: underShell(servers.shelled),
    starting: [servers.starting, { lazy: false }],
  });
  await Promise.all(
    ["polite", "stubborn", "parent", "shelled"].map(async (name) => expectEcho(await all[name].client())),
  );
  await servers.starting.reached("never");
  const pids = Object.values(servers).flatMap(pidsOf);
  expect(pids.filter(isAlive)).toHaveLength(7);

  expect(await all.gateway.stop()).toEqual({ code: 0, signal: null });
  await Promise.all(pids.map((pid) => waitUntilGone(pid, 2000)));
  const endOf = (server) => server.journal.all({ event: /input-ended|signal|exit/ }).map(({ event }) => event);
  expect(endOf(servers.polite)).toEqual(["input-ended", "exit"]);
  expect(endOf(servers.stubborn)).toEqual(["input-ended", "signal"]);
});

test("a drain lets a call finish and refuses new ones, and ends what is left at limits.drainTimeout", async () => {
  const server = fixture();
  const gateway = await startGateway({ server, flags: limitFlags({ drainTimeout: "2s" }) });
  const client = await gateway.client();
  const [quick, endless] = ["quick", "endless"].map((gate) => client.openCall("hold", { gate }));
  await Promise.all([server.reached("quick"), server.reached("endless")]);

  gateway.signal("SIGTERM");
  await gateway.log.waitFor({ msg: "stopping" });
  server.open("quick");
  const [readiness, refused] = await Promise.all([get(`${gateway.origin}/readyz`), client.call("echo")]);
  expect(readiness.status).toBe(503);
  expectError(refused, 503, "draining");
  expect((await quick.finished).value.gate).toBe("quick");
  expectError(await endless.finished, 200, "shutdown", "limits.drainTimeout");
  expect((await gateway.exited).code).toBe(0);
  expect(pidsOf(server).filter(isAlive)).toEqual([]);
});

test("a gateway that is killed outright leaves no server that heeds the end of its input", async () => {
  const server = fixture();
  const gateway = await startGateway({ server: underShell(server) });
  await gateway.log.waitForCount(2, { msg: "worker ready" });
  await gateway.stop("SIGKILL");
  await Promise.all(pidsOf(server).map((pid) => waitUntilGone(pid)));
  expect(server.journal.all({ event: "input-ended" })).toHaveLength(2);
});
