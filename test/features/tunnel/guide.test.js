import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { modernClient } from "../../support/index.js";
import { newAccount, Reader, signedIn } from "../../support/reader.js";
import { standInEngine, trustEdge } from "../../support/tunnel.js";

test("the guide to sharing servers works as written", { timeout: 180_000 }, async () => {
  trustEdge();
  const [cloudflare, tailscale] = [await standInEngine("cloudflared"), await standInEngine("tailscale")];
  const reader = new Reader("docs/share.md", await newAccount(cloudflare, tailscale));
  const echo = async (client, tool) => (await client.call(tool, { message: "hello" })).text;

  const first = reader.start("--tunnel cloudflare");
  await first.log.waitFor({ msg: "the tunnel is up" });
  expect(await echo(await signedIn(cloudflare.url, await reader.aside("gatehouse invite")), "echo")).toContain("hello");
  await first.stop();

  expect(await reader.run("add demo")).toContain("echo");
  expect(await reader.run("up --tunnel tailscale")).toContain(`${tailscale.url}/mcp`);
  const agent = await signedIn(tailscale.url, await reader.run("invite"));
  expect(await echo(agent, "demo__echo")).toContain("Echo: hello");

  const { url, headers } = JSON.parse(await reader.run("--for cursor")).mcpServers.gatehouse;
  expect(url).toBe(`${tailscale.url}/mcp`);
  const cursor = modernClient(url, { headers });

  expect(await reader.run("access")).toContain("chatgpt");
  await reader.run("revoke");
  expect((await agent.request("tools/list")).status).toBe(401);
  expect(await echo(cursor, "demo__echo")).toContain("Echo: hello");

  await reader.run("down");
  await expect(cursor.request("tools/list")).rejects.toThrow();
  expect(existsSync(join(reader.cwd, ".gatehouse/config.json"))).toBe(true);
});
