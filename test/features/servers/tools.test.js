import { expect, test } from "vitest";
import { fixture } from "../../support/index.js";
import { Owner } from "./owner.js";

const server = () => fixture("modern", { tool: ["echo", "pid", "counter"] });

test("tools lists what a caller gets by the policy and by their grant", async () => {
  const owner = new Owner();
  const policy = [
    { subjects: "ann", tools: "*" },
    { scopes: "count", tools: "counter" },
    { subjects: "ann", tools: "pid", effect: "ask" },
  ];
  owner.configure({ mcpServers: { a: server(), b: { ...server(), excludeTools: "echo" } }, policy });
  await owner.serve();
  const rows = async (...flags) => JSON.parse(await owner.ok(["tools", "--json", ...flags]));
  const names = async (...flags) => (await rows(...flags)).map(({ name, asks }) => name + (asks ? "?" : "")).sort();
  await owner.ok(["token", "--subject", "bob", "--scope", "count", "--only", "b"]);
  expect(await Promise.all([names(), names("--as", "ann"), names("--as", "bob"), names("--as", "eve")])).toEqual([
    ["a__counter", "a__echo", "a__pid", "b__counter", "b__pid"],
    ["a__counter", "a__echo", "a__pid?", "b__counter", "b__pid?"],
    ["b__counter"],
    [],
  ]);
  expect(await rows("--as", "bob")).toEqual([
    { name: "b__counter", server: "b", bytes: expect.any(Number), asks: false },
  ]);
});

test("disable and enable edit the lists with no gateway running, and refuse what they cannot do", async () => {
  const owner = new Owner();
  const mcpServers = { "My Notes": server(), b: { ...server(), includeTools: ["p*"], excludeTools: "c*" } };
  owner.configure({ mcpServers });
  await owner.ok(["tools", "disable", "My_Notes__echo", "*__pid"]);
  expect([owner.servers["My Notes"].excludeTools, owner.servers.b.excludeTools]).toEqual([
    ["echo", "pid"],
    ["c*", "pid"],
  ]);
  expect(await owner.refusal(["tools", "disable", "b__echo", "b__ecko"])).toContain('Did you mean "b__echo"');
  expect(await owner.refusal(["tools", "enable", "b__counter"])).toContain("hidden by a pattern");
  await owner.ok(["tools", "enable", "My_Notes__*", "b__echo"]);
  expect([owner.servers["My Notes"].excludeTools, owner.servers.b.includeTools]).toEqual([undefined, ["p*", "echo"]]);
});
