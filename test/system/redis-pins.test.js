import { expect, test } from "vitest";
import { openStream } from "../core/security/setup.js";
import { runGatehouse, startReplicas, writeConfig } from "../support/index.js";
import { seeker } from "../support/seeker.js";
import { run, startRedis } from "./programs.js";

test("replicas share pins, one accepts for all, and an emptied Redis accepts nothing", async () => {
  const redis = await startRedis();
  const pagesWith = (description) => [[{ name: "save", description, inputSchema: { type: "object" } }]];
  const tools = writeConfig(pagesWith("first"));
  const config = { mcpServers: { notes: seeker(undefined, "--tools", tools) }, pinTools: true };
  const replicas = await startReplicas(2, { config, flags: ["--redis-url", redis.url] });
  const [one, other] = await Promise.all(replicas.map((replica) => replica.client("modern", { server: "notes" })));
  const shown = async (client) => (await client.request("tools/list")).result.tools.map((tool) => tool.description);

  expect(await shown(one)).toEqual(["first"]);
  writeConfig(pagesWith("second"), tools);
  expect(await shown(other)).toEqual([]);

  const stream = await openStream(other);
  expect((await runGatehouse(["pins", "accept", "notes"], replicas[0])).stdout).toBe("Accepted: save\n");
  await stream.messages.waitFor({ method: "notifications/tools/list_changed" });
  expect(await shown(other)).toEqual(["second"]);

  await run("redis-cli", ["-h", "127.0.0.1", "-p", redis.port, "flushall"]);
  writeConfig(pagesWith("third"), tools);
  expect([await shown(one), await shown(other)]).toEqual([[], []]);
});
