import { beforeAll, expect, test } from "vitest";
import { ERAS, fixture, startGateway } from "../../support/index.js";
import { verdict } from "./setup.js";

const LONG = `delete_${"everything_".repeat(7)}`;
let gateway;

beforeAll(async () => {
  const server = (name, more) => ({
    ...fixture("modern", { tool: ["echo", "pid", LONG, "c__pid"], instructions: `Of ${name}.` }),
    ...more,
  });
  const mcpServers = {
    "My Files": server("files", { prefix: "a", excludeTools: ["a__pid", "a__delete_*"] }),
    b: server("b", { includeTools: ["b__echo", "pid"] }),
    c: server("c"),
  };
  const policy = [
    { subjects: ["ann", "eve"], tools: ["*"] },
    { subjects: ["ANN"], effect: "deny", tools: ["c__echo", "*__delete_*"] },
    { subjects: ["bob"], tools: ["c__pid", "a*"] },
    { subjects: ["eve"], effect: "deny", tools: ["b__*"] },
    { subjects: ["eve"], effect: "deny", claims: { groups: ["guests"] }, tools: ["pid"] },
    { subjects: ["eve"], effect: "ask", claims: { groups: ["guests"] }, tools: ["echo"] },
    { subjects: ["carl"], tools: ["c__pid"] },
  ];
  gateway = await startGateway({ config: { mcpServers, policy, limits: { approvalWait: "0" } } });
});

const as = (subject, server) => gateway.client("modern", { subject, server });
const namesFor = async (...who) => (await (await as(...who)).list("tools")).map(({ name }) => name).sort();

test("tool lists and rules take visible names, on every endpoint", async () => {
  expect(await namesFor("ann")).toEqual(["a__c__pid", "a__echo", "b__echo", "b__pid", "c__c__pid", "c__pid"]);
  expect(await namesFor("ann", "My Files")).toEqual(["c__pid", "echo"]);
  for (const [server, name] of [
    [undefined, "a__pid"],
    ["My Files", "pid"],
    ["My Files", LONG],
    ["c", "echo"],
    ["c", " Echo"],
  ])
    expect(verdict(await (await as("ann", server)).call(name)), name).toBe("403 policy_denied");
});

test("an allow rule gains nothing from a prefix that a pattern or another server's tool happens to begin with", async () => {
  expect(await namesFor("bob")).toEqual(["c__c__pid", "c__pid"]);
});

test("a caller is told when a rule holds because its token lacks a claim", async () => {
  const eve = await as("eve");
  expect((await eve.call("c__pid")).error.message).toContain('lacks the claim "groups"');
  expect((await eve.call("c__echo")).result.content[0].text).toContain('lacks the claim "groups"');
});

test("a caller who may use nothing of a server gets none of its instructions", async () => {
  const told = async (...who) => (await (await as(...who)).request("server/discover")).text.match(/Of \w+/g);
  await namesFor("ann");
  expect(await told("carl")).toEqual(["Of c"]);
  expect(await told("eve")).toEqual(["Of files", "Of c"]);
  expect([await told("eve", "b"), await told("ann", "b")]).toEqual([null, ["Of b"]]);
  expect((await gateway.client("legacy", { subject: "carl", server: "b" })).handshake.text).not.toContain("Of b");
});

test("nor does one whose rules name only tools that the server lacks", async () => {
  const server = (name, tool) => fixture("modern", { tool, instructions: `Of ${name}.` });
  const mcpServers = { a: server("a", ["echo"]), b: server("b", ["pid"]) };
  const own = await startGateway({ config: { mcpServers, policy: [{ tools: ["echo", "removed__*"] }] } });
  const told = async (route) => (await own.client("legacy", { server: route })).handshake.text.match(/Of \w+/g);
  // A server's own endpoint waits for it, so both are known by the time that the palette asks.
  expect([await told("a"), await told("b"), await told()]).toEqual([["Of a"], null, ["Of a"]]);
});

test("a caller who may use nothing of a lazy server does not start it on its own endpoint", async () => {
  const [used, lazy] = [fixture("modern"), fixture("modern")];
  const mcpServers = { used, lazy: { ...lazy, lazy: true } };
  const own = await startGateway({ config: { mcpServers, policy: [{ servers: ["used"], tools: ["*"] }] } });
  for (const era of ERAS) expect(await (await own.client(era, { server: "lazy" })).list("tools")).toEqual([]);
  expect(lazy.starts()).toEqual([]);
});

test("a client's rule hides a tool that the client knows under a safer spelling", async () => {
  const mcpServers = { db: fixture("modern", { tool: ["admin.wipe", "users/drop", "admin.list"] }) };
  const permissions = { deny: ["mcp__db__admin_wipe", "mcp__db__users_*"] };
  const client = await (await startGateway({ config: { mcpServers, permissions } })).client("modern", { server: "db" });
  expect((await client.list("tools")).map(({ name }) => name)).toEqual(["admin.list"]);
  for (const name of ["admin.wipe", "users/drop"]) expect(verdict(await client.call(name))).toBe("403 policy_denied");
});
