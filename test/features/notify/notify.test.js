import { expect, test } from "vitest";
import { NO_WAIT } from "../../support/approvals.js";
import { fixture, runGatehouse, startGateway } from "../../support/index.js";
import { invite, OAuthClient, startLoginGateway } from "../../support/login.js";
import { startReceiver } from "../../support/receiver.js";
import { standInEngine } from "../../support/tunnel.js";

const verdictOf = async (gateway) => JSON.parse((await runGatehouse(["status", "--json"], gateway)).stdout).verdict;

test("a reload turns it on, and a flood of requests holds up neither a sign-in nor a failure", async () => {
  const { url, posts } = await startReceiver();
  const config = { ask: "all", mcpServers: { notes: fixture() } };
  const gateway = await startLoginGateway({ config, flags: NO_WAIT });
  const notify = url.replace("//", "//ann:p%40ss@");
  gateway.writeConfig({ ...config, notify });
  await gateway.log.waitFor({ msg: "configuration reloaded" });

  const client = await gateway.client("modern", { subject: "sam\n\u202e" });
  for (const n of [0, 0, 0]) await client.call("notes__echo", { n, text: "private" });
  expect(await posts.waitFor({})).toMatchObject({
    body: String.raw`"sam\n\u202e" asks to call "echo" on "notes".`,
    headers: {
      title: "A call waits for your approval",
      click: gateway.origin,
      authorization: `Basic ${btoa("ann:p@ss")}`,
    },
  });
  for (let n = 0; n < 30; n++) await (await gateway.client("modern", { subject: `eve${n}` })).call("notes__echo");

  await (await OAuthClient.register(gateway)).signIn(await invite(gateway, "--subject", "marigold"));
  await posts.waitFor({ body: /signed in as marigold/ });
  const broken = { command: process.execPath, args: ["-e", "console.error('private'); process.exit(1)"] };
  gateway.writeConfig({ ...config, notify, mcpServers: { ...config.mcpServers, broken } });
  await posts.waitFor({ body: "The gateway is failing: 1 server cannot start: broken." });
  expect([posts.all({ body: /sam/ }).length, posts.all().length]).toEqual([1, 14]);
  expect(JSON.stringify(posts.all())).not.toContain("private");
});

test("a receiver that fails is in the verdict by its host alone, until it takes one again", async () => {
  const receiver = Object.assign(await startReceiver(), { status: 403 });
  const gateway = await startGateway({
    server: fixture(),
    flags: ["--ask", "all", "--notify", receiver.url, ...NO_WAIT],
  });
  const client = await gateway.client();
  await client.call("echo", { n: 1 });
  await gateway.log.waitFor({ msg: /^Notifications to/ });
  const text = `Notifications to ${new URL(receiver.url).host} fail: it answers with the status 403; 1 call waits for your approval`;
  expect(await verdictOf(gateway)).toEqual({ level: "warning", text });
  expect(JSON.stringify(gateway.log.all())).not.toContain("topic");

  receiver.status = 200;
  await client.call("echo", { n: 2 });
  const well = { level: "ok", text: "All is well; 2 calls wait for your approval" };
  await expect.poll(() => verdictOf(gateway), { timeout: 30_000 }).toEqual(well);
});

test.skipIf(process.platform === "win32")(
  "a quick tunnel's new URL is told, and is in the verdict until a client has found it",
  async () => {
    const [{ url, posts }, engine] = await Promise.all([startReceiver(), standInEngine("cloudflared")]);
    const flags = ["--tunnel", "cloudflare", "--notify", url];
    const gateway = await startGateway({ server: fixture(), flags, env: engine.env });
    await gateway.log.waitFor({ msg: "the tunnel is up" });
    await runGatehouse(["token", "--subject", "sam", "--public-url", engine.url], gateway);
    expect((await runGatehouse(["pair"], gateway)).stderr).toContain("loses the pairing");

    engine.plan({ name: `127.0.0.1:${engine.port}` });
    process.kill((await engine.runs.waitFor({})).pid, "SIGKILL");
    await posts.waitFor({ body: /has a new URL/, headers: { click: engine.url } });
    expect(await verdictOf(gateway)).toMatchObject({
      level: "warning",
      text: expect.stringContaining("ended every sign-in"),
    });
    await (await gateway.client("modern", { audience: `${engine.url}/mcp` })).call("echo");
    expect((await verdictOf(gateway)).text).not.toContain("new URL");
  },
);
