import { readFileSync, writeFileSync } from "node:fs";
import { Agent } from "node:https";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  fixture,
  followJsonLines,
  freePort,
  get,
  modernClient,
  runGatehouse,
  sendHttp,
  serverArgs,
  startGateway,
  tempDir,
  waitUntilGone,
  writeConfig,
} from "../../support/index.js";
import { loadSettings } from "../../support/settings.js";
import { EDGE_CERTIFICATE, REMOTE_CALLER, standInEngine } from "../../support/tunnel.js";

const agent = new Agent({ ca: readFileSync(EDGE_CERTIFICATE) });
const UP = { msg: "the tunnel is up" };
const TUNNEL_TOKEN = "made-up-tunnel-token";

async function tunnelled(engine, flags, { env, ...options } = {}) {
  const server = fixture();
  const gateway = await startGateway({
    ...{ server, flags: ["--workers", "1", "--tunnel", ...flags], env: { ...engine.env, ...env } },
    ...options,
  });
  const status = async () => JSON.parse((await runGatehouse(["status", "--json"], gateway)).stdout);
  const token = (subject) => gateway.token({ subject, audience: `${engine.url}/mcp` });
  const echo = (token, options) => modernClient(`${engine.url}/mcp`, { token }).call("echo", {}, { agent, ...options });
  return { gateway, server, status, token, echo };
}

test.each([
  ["cloudflared", () => ["cloudflare"]],
  ["tailscale", () => ["tailscale"]],
  ["ssh", ({ url }) => ["ssh://tunnel@relay.test", "--public-url", url]],
])("%s leads callers to the login and the tools, and ends with the gateway", async (program, flagsFor) => {
  const engine = await standInEngine(program);
  const audit = join(tempDir(), "audit.jsonl");
  const flags = [...flagsFor(engine), "--audit-file", audit, "--admin-port", "0"];
  const { gateway, status, token, echo } = await tunnelled(engine, flags);
  await gateway.log.waitFor({ ...UP, url: `${engine.url}/mcp` });
  expect(await status()).toMatchObject({ url: `${engine.url}/mcp`, tunnel: { state: "up", engine: program } });
  expect((await get(`${gateway.adminOrigin}/metrics`)).text).toContain('gatehouse_tunnel_state{state="up"} 1');
  expect((await get(`${engine.url}/.well-known/oauth-authorization-server`, { agent })).json.issuer).toBe(engine.url);

  const headers = { "cf-connecting-ip": "198.51.100.1", "x-forwarded-for": "198.51.100.1" };
  expect((await echo(await token("far"), { headers })).status).toBe(200);
  await modernClient(gateway.url, { token: await token("near") }).call("echo", {}, { headers });
  const entries = followJsonLines(audit);
  expect((await entries.waitFor({ subject: "far" })).address).toBe(REMOTE_CALLER);
  expect((await entries.waitFor({ subject: "near" })).address).toBe("127.0.0.1");

  const { pid, args, env } = await engine.runs.waitFor({});
  expect(args.join(" ")).not.toContain(String(gateway.port));
  expect(JSON.stringify(env)).not.toContain(gateway.secret);
  expect(await gateway.stop()).toMatchObject({ code: 0 });
  await waitUntilGone(pid);
});

test("an engine that ignores SIGTERM ends with a gateway that is killed", async () => {
  const engine = await standInEngine("tailscale", { stubborn: true });
  const { gateway } = await tunnelled(engine, ["tailscale"]);
  await gateway.log.waitFor(UP);
  gateway.signal("SIGKILL");
  await expect(waitUntilGone((await engine.runs.waitFor({})).pid)).resolves.toBeUndefined();
});

test("an engine that is frozen is restarted, though nobody asks for the status", async () => {
  const restarted = ["cloudflared", "tailscale"].map(async (program) => {
    const engine = await standInEngine(program);
    const { gateway, token, echo } = await tunnelled(engine, [program.replace(/d$/, "")]);
    await gateway.log.waitFor(UP);
    const { pid } = await engine.runs.waitFor({});
    process.kill(pid, "SIGSTOP");
    await gateway.log.waitFor(({ msg }) => /cannot be reached/.test(msg));
    await gateway.log.waitForCount(2, UP);
    await waitUntilGone(pid);
    return (await echo(await token("ann"))).status;
  });
  expect(await Promise.all(restarted)).toEqual([200, 200]);
});

test.each([
  ["cloudflared", "failed to request quick Tunnel: network is unreachable"],
  ["cloudflared", "ERR Failed to dial a quic connection: failed to dial to edge with quic: timeout"],
  ["tailscale", "failed to connect to local tailscaled; it doesn't appear to be running"],
])("%s is tried again after %j at its first start, and local service goes on", async (program, says) => {
  const engine = await standInEngine(program, { says, code: 1 });
  const { gateway } = await tunnelled(engine, [program.replace(/d$/, "")]);
  await engine.runs.waitForCount(2);
  expect((await (await gateway.client()).call("echo")).status).toBe(200);
  engine.plan({});
  await gateway.log.waitFor(UP);
});

test("before the tunnel has a URL, invite makes no code and token says that it will not last", async () => {
  const engine = await standInEngine("cloudflared", { says: "connecting", waits: true });
  const { gateway } = await tunnelled(engine, ["cloudflare"]);
  const stderr = expect.stringContaining("no URL yet");
  expect(await runGatehouse(["invite"], gateway)).toMatchObject({ code: 2, stdout: "", stderr });
  expect(await runGatehouse(["token", "--subject", "ann"], gateway)).toMatchObject({ code: 0, stderr });
});

test("no server is given the tunnel's token, though its envFile holds it", () => {
  const envFile = join(tempDir(), ".env");
  writeFileSync(envFile, `TUNNEL_TOKEN=${TUNNEL_TOKEN}\nKEY=1\n`);
  const given = (flags) => {
    const mcpServers = { a: { command: "a", envFile } };
    return Object.keys(
      loadSettings({ flags: { ...flags, mcpServers }, env: { TUNNEL_TOKEN } }).settings.servers[0].env,
    );
  };
  expect([given({ tunnel: "cloudflare" }), given({})]).toEqual([["KEY"], ["TUNNEL_TOKEN", "KEY"]]);
});

test("the tunnel's listener has no hop", async () => {
  const engine = await standInEngine("tailscale");
  const port = await freePort();
  const flags = ["tailscale", "--advertise-url", `http://127.0.0.1:${port}`, "--issuer", "http://127.0.0.1:1"];
  const { gateway } = await tunnelled(engine, flags, { port });
  await gateway.log.waitFor(UP);
  const hop = async (origin, options) => (await sendHttp(`${origin}/hop`, { method: "POST", ...options })).error.data;
  expect(await hop(gateway.origin)).toMatchObject({ reason: "hop_refused" });
  expect(await hop(engine.url, { agent })).toMatchObject({ reason: "route_unknown" });
});

test("ssh is told to ask nothing and share nothing, and host keys are left to the user", async () => {
  const engine = await standInEngine("ssh");
  const flags = ["ssh://tunnel@[::1]:2222/srv/desk.sock", "--public-url", engine.url];
  const { server } = await tunnelled(engine, flags, { env: { SSH_AUTH_SOCK: "/made/up/agent" } });
  const { args, env } = await engine.runs.waitFor({});
  expect(args).toEqual(expect.arrayContaining(["BatchMode=yes", "ForwardAgent=no", "ControlPath=none"]));
  expect(args.join(" ")).toMatch(/ -R \/srv\/desk\.sock:127\.0\.0\.1:\d+ -p 2222 -l tunnel -- ::1$/);
  expect(args.join(" ")).not.toMatch(/HostKey|KnownHosts/i);
  expect(env.SSH_AUTH_SOCK).toBe("/made/up/agent");
  expect((await server.journal.waitFor({ event: "start" })).env).not.toHaveProperty("SSH_AUTH_SOCK");
});

test("a named tunnel leads to --port, where no header is believed, and its token goes to the engine alone", async () => {
  const port = await freePort();
  const engine = await standInEngine("cloudflared", { accountPort: port });
  const audit = join(tempDir(), "audit.jsonl");
  const flags = ["cloudflare", "--public-url", engine.url, "--audit-file", audit];
  const env = { TUNNEL_TOKEN, TUNNEL_LOGLEVEL: "debug" };
  const { gateway, server, token, echo } = await tunnelled(engine, flags, { port, env });
  await gateway.log.waitFor(UP);
  await echo(await token("far"));
  expect((await followJsonLines(audit).waitFor({ subject: "far" })).address).toBe("127.0.0.1");
  const run = await engine.runs.waitFor({});
  expect(Object.entries(run.env).filter(([name]) => name.startsWith("TUNNEL_"))).toEqual([
    ["TUNNEL_TOKEN", TUNNEL_TOKEN],
  ]);
  expect(JSON.stringify([run.args, server.journal.all(), gateway.process.stderr])).not.toContain(TUNNEL_TOKEN);
});

test("local service outlasts the engine, whose new name voids the tokens of the old one", async () => {
  const engine = await standInEngine("cloudflared");
  const { gateway, status, token, echo } = await tunnelled(engine, ["cloudflare"]);
  await gateway.log.waitFor(UP);
  const old = await token("ann");

  engine.plan({ says: "failed to request quick Tunnel: network is unreachable", code: 1 });
  process.kill((await engine.runs.waitFor({})).pid, "SIGKILL");
  await engine.runs.waitForCount(4);
  expect(gateway.log.all((line) => /network is unreachable/.test(line.msg))).toHaveLength(1);
  expect((await status()).verdict).toMatchObject({ level: "failing", text: expect.stringContaining("tunnel is down") });
  expect((await modernClient(gateway.url, { token: old }).call("echo")).status).toBe(200);

  engine.plan({ name: `127.0.0.1:${engine.port}` });
  await gateway.log.waitFor((line) => /added again/.test(line.msg) && line.url === `${engine.url}/mcp`);
  expect((await echo(old)).error.data.reason).toBe("token_audience");
  expect((await echo(await token("ann"))).status).toBe(200);
});

test.each([
  [{ name: "not-yet.invalid" }, /not in DNS yet/],
  [{ echo: true }, /leads to another server/],
])("a tunnel stays unverified with %j", async (plan, problem) => {
  const engine = await standInEngine("tailscale", plan);
  const { gateway, status } = await tunnelled(engine, ["tailscale"]);
  await gateway.log.waitFor((line) => problem.test(line.msg));
  expect(await status()).toMatchObject({
    tunnel: { state: "unverified", problem: expect.stringMatching(problem) },
    verdict: { level: "warning" },
  });
});

const NAMED = ["cloudflare", "--public-url", "https://desk.test", "--port"];
const SSH = ["ssh://relay.test", "--public-url", "https://desk.test"];
const refusal = `2026-01-01T00:00:00Z ERR Register tunnel error from server side error="Unauthorized: ${TUNNEL_TOKEN}"\n`;

test.each([
  ["cloudflared", ["cloudflare"], { env: { PATH: "/nowhere" } }, /cloudflared is not on the PATH\. Install/],
  ["cloudflared", NAMED, { says: refusal.repeat(5), waits: true, env: { TUNNEL_TOKEN } }, /Set TUNNEL_TOKEN/],
  [
    "cloudflared",
    [...NAMED.slice(0, 3), "--advertise-url", "http://127.0.0.1:1", "--issuer", "http://127.0.0.1:1"],
    { env: { TUNNEL_TOKEN, GATEHOUSE_ISOLATION: "shared" } },
    /Remove --advertise-url/,
  ],
  ["cloudflared", ["cloudflare"], { env: { TUNNEL_TOKEN } }, /Add --public-url/],
  ["cloudflared", ["cloudflare", "--legacy-sse"], {}, /Remove --legacy-sse/],
  ["cloudflared", ["cloudflare", "--no-auth"], {}, /Remove --no-auth/],
  [
    "tailscale",
    ["tailscale"],
    { says: "Funnel is not enabled. To enable, visit:\n https://login.test/f", waits: true },
    /login\.test\/f.*Enable HTTPS/,
  ],
  ["tailscale", ["tailscale"], { says: "Logged out.", code: 0 }, /tailscale up/],
  ["ssh", SSH, { says: "Host key verification failed.", code: 255 }, /fingerprint.*ssh -N relay\.test/],
  ["ssh", ["ssh://-oProxyCommand=x", ...SSH.slice(1)], {}, /Write cloudflare, tailscale, off or ssh:/],
])("%s does not start with %j, and one message says why (%#)", async (program, flags, { env, ...plan }, remedy) => {
  const engine = await standInEngine(program, plan);
  const port = flags.at(-1) === "--port" ? [String(await freePort())] : ["--port", "0"];
  const { code, stderr } = await runGatehouse(["--tunnel", ...flags, ...port, ...serverArgs(fixture())], {
    secret: "s".repeat(32),
    env: { ...engine.env, ...env },
  });
  expect(code).toBe(2);
  expect(stderr.split("\n").filter((line) => remedy.test(line))).toHaveLength(1);
  expect(stderr).not.toContain(TUNNEL_TOKEN);
});

test("doctor says whether the engine is found", async () => {
  const engine = await standInEngine("tailscale");
  const config = writeConfig({ tunnel: "tailscale", sandbox: "off", mcpServers: { a: fixture() } });
  const doctor = async (env) => (await runGatehouse(["doctor", "--config", config], { env })).stdout;
  expect(await doctor(engine.env)).toContain(join(engine.folder, "tailscale"));
  expect(await doctor({ PATH: "/nowhere" })).toMatch(/tailscale is not on the PATH.*Install/s);
});
