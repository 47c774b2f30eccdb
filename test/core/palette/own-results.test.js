import { expect, test } from "vitest";
import { named, startPalette } from "./setup.js";

test("every result that the gateway makes itself names it, and none that a server makes does", async () => {
  const servers = {
    a: { ...named("a"), validateArguments: true },
    missing: { command: "no-such-program-for-gatehouse" },
  };
  const { gateway, client } = await startPalette(servers, { disclosure: "search" });
  const authorOf = ({ result }) => result._meta?.["io.modelcontextprotocol/serverInfo"]?.name;
  const lists = ["tools/list", "prompts/list", "resources/list", "resources/templates/list"];
  const own = await Promise.all([
    ...lists.map((method) => client.request(method)),
    client.call("search_tools", { query: "echo" }),
    client.call("describe_tool", { name: "a__echo" }),
    client.call("call_tool", {}),
    client.call("a__add", {}),
  ]);
  const gatehouse = authorOf(await client.request("server/discover"));
  expect(authorOf(await client.call("a__echo"))).not.toBe(gatehouse);
  const stream = await client.listen({ toolsListChanged: true });
  await gateway.stop();

  expect(gatehouse).toMatch(/gatehouse/i);
  expect([...own, await stream.finished].map(authorOf)).toEqual(Array(own.length + 1).fill(gatehouse));
});
