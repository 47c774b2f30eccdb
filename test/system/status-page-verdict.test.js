import { writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { callAndGiveUp, FAULTS, localQuarry } from "../core/owner/faults.js";
import { ADMIN_FLAGS, adminTokenOf } from "../support/admin.js";
import { fixture, runGatehouse, startGateway, tempDir } from "../support/index.js";
import { standInEngine } from "../support/tunnel.js";
import { eventually, launchChromium, startRedis } from "./programs.js";
import { openStatusPage } from "./status-page.js";

const WELL = [".verdict.good", "All is well"];

let browser;

beforeAll(async () => {
  browser = await launchChromium();
});

describe("with all of the page's text selected", () => {
  const quarry = localQuarry();
  const config = { mcpServers: { meadow: { ...fixture(), workers: 1 }, quarry: quarry.entry } };
  let redis;
  let gateway;
  let client;
  let page;
  let shows;

  /** Makes `traffic` until the page warns. The other server's successes must hide nothing. */
  const warns = (pattern, traffic) =>
    eventually(async () => {
      await traffic?.(client, quarry.tool);
      await client.call("meadow__echo");
      expect((await page.locator(".verdict:is(.warn, .bad)").allInnerTexts()).join()).toMatch(pattern);
    });

  beforeAll(async () => {
    redis = await startRedis();
    gateway = await startGateway({ config, flags: [...ADMIN_FLAGS, "--redis-url", redis.url] });
    client = await gateway.client();
    ({ page, shows } = await openStatusPage(browser, gateway, adminTokenOf(gateway)));
    await shows(...WELL);
    await page.evaluate(() =>
      getSelection().setBaseAndExtent(document.querySelector(".verdict"), 0, document.querySelector("#connect"), 0),
    );
  });

  test.for(Object.entries(FAULTS))("a server that %s is a warning until it succeeds", async ([, kind]) => {
    await client.call(quarry.tool);
    quarry.spoil(kind.fault);
    await warns(kind.says, kind.traffic);
    quarry.mend();
    await (kind.traffic === callAndGiveUp ? client.call(quarry.tool) : kind.traffic(client, quarry.tool));
    await shows(...WELL);
  });

  test("a refused reload is a warning until the file is mended, in the words of `gatehouse status`", async () => {
    gateway.writeConfig("{ not json");
    await warns(/was not reloaded/);
    const { verdict } = JSON.parse((await runGatehouse(["status", "--json"], gateway)).stdout);
    expect(verdict).toEqual({ level: "warning", text: await page.locator(".verdict h2").innerText() });
    gateway.writeConfig(config);
    await shows(...WELL);
  });

  test("a Redis that has stopped answering is a warning, with no call to show it", async () => {
    redis.signal("SIGSTOP");
    await shows(".verdict:is(.warn, .bad)", "Redis").finally(() => redis.signal("SIGCONT"));
    await shows(...WELL);
  });

  test("a server that crashes in a loop is a warning, though it answers in between", async () => {
    await warns(/quarry keeps crashing/, async () => {
      await client.call("quarry__crash");
      await client.call(quarry.tool);
    });
    await eventually(async () => expect((await client.call(quarry.tool)).error).toBeUndefined());
    await shows(...WELL);
    expect(await page.evaluate(() => getSelection().isCollapsed)).toBe(false);
  });
});

test("the tunnel's state is shown, and its failure does not hide that servers have no sandbox", async () => {
  const engine = await standInEngine("cloudflared");
  const programs = tempDir();
  writeFileSync(join(programs, "bwrap"), "#!/bin/sh\nexit 1\n", { mode: 0o755 });
  const env = { ...engine.env, PATH: programs + delimiter + engine.env.PATH };
  const flags = [...ADMIN_FLAGS, "--workers", "1", "--tunnel", "cloudflare"];
  const gateway = await startGateway({ server: fixture(), flags, env, defaults: true });
  const { shows } = await openStatusPage(browser, gateway, adminTokenOf(gateway));
  await shows("#identity", `${engine.url}/mcptunnel up`);
  await shows(".verdict.warn h2", "no sandbox");

  engine.plan({ says: "failed to request quick Tunnel: network is unreachable", code: 1 });
  process.kill((await engine.runs.waitFor({})).pid, "SIGKILL");
  await shows(".verdict.bad h2", "The tunnel is down");
  await shows(".verdict.bad h3", "no sandbox");
  await shows("#identity .bad", "tunnel down");
});
