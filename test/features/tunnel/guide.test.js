import { expect, test } from "vitest";
import { freePort, modernClient } from "../../support/index.js";
import { homeWithServers, installedCommand, Reader, signedIn } from "../../support/reader.js";
import { standInEngine, trustEdge } from "../../support/tunnel.js";

const UP = { msg: "the tunnel is up" };

test("the guide to sharing servers works as written", async () => {
  trustEdge();
  const [cloudflare, tailscale] = [await standInEngine("cloudflared"), await standInEngine("tailscale")];
  const { cwd, env } = homeWithServers();
  const reader = new Reader("docs/guides/share.md", {
    cwd,
    env: { ...env, ...cloudflare.env, GATEHOUSE_PORT: await freePort(), GATEHOUSE_WORKERS: "1" },
    path: [installedCommand(), tailscale.folder],
  });

  const first = reader.start("--tunnel cloudflare");
  await first.log.waitFor(UP);
  expect(await reader.run("status")).toContain(`${cloudflare.url}/mcp`);
  const agent = await signedIn(cloudflare.url, await reader.run("invite"));
  expect((await agent.call("read_graph")).value).toHaveProperty("entities");
  await first.stop();

  reader.save("mcp.json");
  await reader.start("--tunnel tailscale").log.waitFor(UP);
  const { url, headers } = JSON.parse(await reader.run("--for cursor")).mcpServers.gatehouse;
  expect(url).toBe(`${tailscale.url}/mcp`);
  const cursor = modernClient(url, { headers });
  expect((await cursor.call("demo__echo", { message: "hello" })).text).toContain("Echo: hello");
  expect((await cursor.call("memory__read_graph")).value).toHaveProperty("entities");
});
