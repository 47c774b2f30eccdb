// Real servers with no flag. Playwright's is in sandbox-servers.test.js.
import { expect, test } from "vitest";
import { startGateway, thinkingServer } from "../support/index.js";
import { PYTHON } from "./real-clients.js";

test("two official clients of the sequential-thinking server each see only their own thoughts", async () => {
  const gateway = await startGateway({ server: thinkingServer(), defaults: true });
  const ann = await gateway.official("modern", { subject: "ann" });
  const bob = await gateway.official("legacy", { subject: "bob" });
  const think = async (client, branchId) => {
    const [{ name }] = (await client.listTools()).tools;
    const thought = { thought: "Hm.", thoughtNumber: 2, totalThoughts: 3, nextThoughtNeeded: true };
    const result = await client.callTool({ name, arguments: { ...thought, branchFromThought: 1, branchId } });
    const { branches, thoughtHistoryLength } = result.structuredContent;
    return [branches, thoughtHistoryLength];
  };
  expect(await think(ann, "anns-plan")).toEqual([["anns-plan"], 1]);
  expect(await think(bob, "bobs-plan")).toEqual([["bobs-plan"], 1]);
  expect(await think(ann, "anns-plan")).toEqual([["anns-plan"], 2]);
});

test.each([
  ["the Python SDK", "from mcp.server.fastmcp import FastMCP", "run()"],
  ["FastMCP", "from fastmcp import FastMCP", "run(show_banner=False)"],
])("a server on %s starts with none of its errors about the probe in the log", async (_name, imports, run) => {
  const script = [imports, "import sys", 'print("starting up", file=sys.stderr)', `FastMCP("empty").${run}`];
  const gateway = await startGateway({ server: { command: PYTHON, args: ["-c", script.join("\n")] }, defaults: true });
  expect(await (await gateway.client()).list("tools")).toEqual([]);
  await gateway.stop();
  const lines = gateway.log.all({ msg: "stderr" }).map(({ line }) => line);
  expect(lines).toContain("starting up");
  expect(lines.filter((line) => /validat|Input should be|errors\.pydantic/i.test(line))).toEqual([]);
});
