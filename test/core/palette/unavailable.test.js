import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fixture, get, schemaProblems, tempDir } from "../../support/index.js";
import {
  configOf,
  EVERY_LIST,
  named,
  reload,
  repeatUntil,
  startPalette,
  TOOLS_CHANGED,
  toolNames,
  unavailableIn,
} from "./setup.js";

/** Starts the servers with all the time they need, and only then shortens the wait for lists. */
async function startImpatient(servers, ready, listTimeout) {
  const { gateway, client } = await startPalette(servers);
  for (const server of ready) await gateway.log.waitFor({ msg: "worker ready", server });
  await reload(gateway, configOf(servers, { limits: { listTimeout } }));
  return { gateway, client };
}

test("servers that are missing, dying, failing, hung or slow to start cost only their own tools", async () => {
  const servers = {
    missing: { command: "no-such-program-for-gatehouse" },
    dying: fixture("modern", { dieAtStart: true }),
    good: named("good", "modern", { tool: ["echo", "links"], ttlMs: 9000, cacheScope: "public" }),
    failing: fixture("legacy", { failOn: "tools/list" }),
    hung: fixture("modern", { hangOn: ["tools/list", "resources/list"] }),
    slow: named("slow", "modern", { tool: ["echo"], startGate: "start" }),
  };
  const { gateway, client } = await startImpatient(servers, ["good", "failing", "hung"], "1500ms");
  const stream = await client.listen(EVERY_LIST);

  const listed = await client.request("tools/list");
  expect(listed.result).toMatchObject({ tools: [{ name: "good__echo" }, { name: "good__links" }], ttlMs: 0 });
  expect(unavailableIn(listed)).toEqual(["missing", "dying", "failing", "hung", "slow"]);
  expect(await schemaProblems("modern", "tools/list", listed.result)).toEqual([]);
  await gateway.log.waitFor({ msg: /left out/, server: "failing", cause: /tools\/list is broken/ });
  await servers.hung.journal.waitFor({ event: "cancelled", method: "tools/list" });

  const [linked, legacy, refused] = await Promise.all([
    client.call("good__links"),
    gateway.client("legacy"),
    client.call("missing__echo"),
  ]);
  expect(linked.result.content[0].uri).toBe("good://notes/one");
  expect((await legacy.call("good__echo", { n: 1 })).value).toEqual({ n: 1 });
  expect([refused.status, refused.error.data.reason]).toEqual([503, "server_unavailable"]);
  expect((await get(`${gateway.origin}/readyz`)).status).toBe(200);

  const announced = stream.messages.next(TOOLS_CHANGED);
  servers.slow.open("start");
  await announced;
  await repeatUntil(async () => (await toolNames(client)).includes("slow__echo"));
  expect((await client.call("slow__echo", { n: 2 })).value).toEqual({ n: 2 });
});

test("when no server answers, the list is an error that gives each cause, until one does", async () => {
  const nexus = fixture("nexus");
  nexus.setWorkspace(false);
  const { client } = await startPalette({ nexus, missing: { command: "no-such-program-for-gatehouse" } });

  const { status, error } = await client.request("tools/list");
  expect(status).toBe(503);
  expect(error.message).toMatch(/nexus: .*No NEXUS workspace is running.* missing: /);

  nexus.setWorkspace(true);
  expect(await toolNames(client)).toContain("nexus__canvas_get_state");
});

test("a server that has no prompts is not unavailable", async () => {
  const bare = fixture("legacy", { capabilities: { tools: {} }, failOn: "prompts/list" });
  const { client } = await startPalette({ bare });
  const reply = await client.request("prompts/list");

  expect([reply.result.prompts, unavailableIn(reply)]).toEqual([[], undefined]);
});

test("after a missed deadline lists stop waiting for a server, but a late answer restores its full time", async () => {
  const slow = named("slow", "modern", { tool: ["pid"], gateOn: "tools/list" });
  const servers = { good: named("good", "modern", { tool: ["pid"], hangOn: "prompts/list" }), slow };
  const { gateway, client } = await startImpatient(servers, ["good", "slow"], "300ms");
  await client.request("tools/list");
  await client.request("prompts/list");
  await reload(gateway, configOf(servers, { limits: { listTimeout: "1h" } }));

  // With an hour's wait, this would never return.
  expect(await repeatUntil(async () => (await client.request("tools/list")).result)).toMatchObject({
    _meta: { "gatehouse/unavailable": ["slow"] },
  });
  slow.open("tools/list");
  await (await gateway.client("modern", { server: "slow" })).request("tools/list");
  slow.close("tools/list");

  const asked = slow.journal.next({ method: "tools/list" });
  const patient = client.open("tools/list");
  await asked;
  // This list starts later and gets the short wait, so by its end a short wait for the tools would be over too.
  expect(unavailableIn(await client.request("prompts/list"))).toEqual(["good"]);
  slow.open("tools/list");
  expect((await patient.finished).result.tools.map(({ name }) => name)).toEqual(["good__pid", "slow__pid"]);
});

test("a server that hangs on one list holds up other servers' links once, however well it answers the rest", async () => {
  const servers = { good: named("good"), odd: named("odd", "legacy", { hangOn: "resources/templates/list" }) };
  const { gateway, client } = await startImpatient(servers, ["good", "odd"], "300ms");
  await client.call("good__links");
  await reload(gateway, configOf(servers, { limits: { listTimeout: "1h" } }));
  await repeatUntil(async () => (await toolNames(client)).includes("odd__echo"));

  expect((await client.call("good__links")).result.content[0].uri).toBe("good://notes/one");
});

test("a server that goes down leaves its scheme to nobody", async () => {
  const [a, b] = ["a", "b"].map((name) => named(name, "modern", { scheme: "shared" }));
  const { client } = await startPalette({ a, b });
  const before = await client.list("resources");
  a.open("die-at-start");
  await client.call("a__crash");

  const listed = await client.request("resources/list");
  expect(unavailableIn(listed)).toEqual(["a"]);
  expect(listed.result.resources).toEqual(before.filter(({ uri }) => uri.startsWith("gatehouse://b/")));
  expect((await client.request("resources/read", { uri: "shared://notes/one" })).error.code).toBe(-32602);
});

test("a URI that may belong to a server still starting is unavailable, not unknown", async () => {
  const slow = named("slow", "modern", { startGate: "start" });
  const { client } = await startPalette({ slow }, { limits: { listTimeout: "50ms" } });
  const read = () => client.request("resources/read", { uri: "slow://notes/one" });
  const { status, error } = await read();

  expect([status, error.message]).toEqual([503, expect.stringContaining('"slow" is still starting')]);
  slow.open("start");
  expect(await repeatUntil(async () => (await read()).result)).toHaveProperty("contents");
});

test("a server that is being tried again after a failed start holds up no other's resources", async () => {
  const flaky = named("flaky", "modern", { startGate: "start" });
  const marker = join(tempDir(), "failed-once");
  const failOnce = `const fs = require("fs"), marker = ${JSON.stringify(marker)};
    if (!fs.existsSync(marker)) fs.writeFileSync(marker, ""), process.exit(1);`;
  const preload = `${marker}.cjs`;
  writeFileSync(preload, failOnce);
  const servers = { good: named("good"), flaky: { ...flaky, args: ["-r", preload, ...flaky.args], dialect: "modern" } };
  const { client } = await startPalette(servers, { limits: { listTimeout: "1h" } });
  await flaky.journal.waitFor({ event: "start" });

  // With an hour's wait, this would never return.
  expect((await client.request("resources/read", { uri: "good://notes/one" })).result.contents).toHaveLength(1);
});

test("NEXUS's failed list is a failure even with the code for an unknown method", async () => {
  const script = `require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const { id, method } = JSON.parse(line);
    const result = { supportedVersions: ["2026-07-28"], capabilities: { tools: {} } };
    const answer = method === "server/discover" ? { result } : { error: { code: -32601, message: "No workspace" } };
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
  });`;
  const { client } = await startPalette({
    nexus: { command: process.execPath, args: ["-e", script], dialect: "nexus" },
  });

  expect((await client.request("tools/list")).error.message).toContain("No workspace");
});
