import { expect, test } from "vitest";
import { ERAS, fixture, startGateway } from "../../support/index.js";

test("a tool that a server's lists leave out is neither listed nor called, on any route", async () => {
  const server = fixture("modern", { tool: ["echo", "pid", "counter"] });
  const entry = { ...server, workers: 1, includeTools: ["echo", "p*"], disabledTools: ["pid"] };
  const gateway = await startGateway({ config: { mcpServers: { a: entry } } });
  for (const era of ERAS) {
    for (const [route, prefix] of [
      [undefined, "a__"],
      ["a", ""],
    ]) {
      const client = await gateway.client(era, { server: route });
      expect((await client.request("tools/list")).result.tools.map(({ name }) => name)).toEqual([`${prefix}echo`]);
      for (const name of ["pid", "counter"]) expect((await client.call(prefix + name)).status).toBe(403);
      expect((await client.request("prompts/list")).result.prompts).not.toEqual([]);
    }
  }
  expect(server.calls()).toEqual([]);
});

test("a new prefix does not lift what was forbidden under the server's name", async () => {
  const server = fixture("modern", { tool: ["echo", "pid", "counter", "add"] });
  const mcpServers = { files: { ...server, prefix: "f", excludeTools: ["files__pid"] } };
  const policy = [{ tools: ["echo", "pid", "counter", "files__add"] }, { effect: "deny", tools: ["files__counter"] }];
  const client = await (await startGateway({ config: { mcpServers, policy } })).client();
  expect((await client.list("tools")).map(({ name }) => name)).toEqual(["f__echo"]);
  for (const name of ["f__pid", "f__counter"]) expect((await client.call(name)).status).toBe(403);
});
