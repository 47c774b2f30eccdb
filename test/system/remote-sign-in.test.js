import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { expect, test } from "vitest";
import { startProvider, visit } from "../core/security/oidc-provider.js";
import { logIn, protectedServer, startAuthority } from "../features/remote/authority.js";
import { gatewayFor, reasonOf, serving, textOf } from "../features/remote/setup.js";
import {
  fixture,
  get,
  onCleanUp,
  projectPath,
  runGatehouse,
  startProcess,
  startReplicas,
  tempDir,
} from "../support/index.js";
import { invite, openConsent, startLoginGateway } from "../support/login.js";
import { eventually, startRedis } from "./programs.js";
import { isolatedUser, PYTHON } from "./real-clients.js";

const ignore = () => {};
const echoes = async (client) => expect(textOf(await client.call("far__echo", { text: "hi" }))).toContain("hi");

/**
 * Each gives the server's `url`, how the owner gets through its pages, `expire()`, which ends the access token alone,
 * `revoke()`, which ends the sign-in at the issuer, and `holding()`, which says whether one holds there.
 */
const SERVERS = {
  async "a second Gatehouse"() {
    const far = await startLoginGateway({ server: fixture() });
    let spoilt;
    let latest;
    // Its access tokens last longer than a test, so a relay spoils one as an expiry would.
    const spoil = async function* (chunks) {
      for await (const chunk of chunks) {
        const text = chunk.toString("latin1");
        latest = /authorization: Bearer (\S+)/i.exec(text)?.[1] ?? latest;
        yield Buffer.from(spoilt ? text.replace(spoilt, "expired") : text, "latin1");
      }
    };
    const port = await relay((socket) => pipeline(socket, spoil, connect(far.port, "127.0.0.1"), socket, ignore));
    const behind = await far.restart({ publicUrl: `http://127.0.0.1:${port}` });
    return {
      url: `${behind.publicUrl}/mcp`,
      visit: async (url) =>
        get(
          (await (await openConsent(url)).submit({ code: await invite(behind, "--subject", "me") })).headers.location,
        ),
      expire: () => {
        spoilt = latest;
      },
      revoke: () => runGatehouse(["revoke", "--subject", "me"], behind),
      holding: async () =>
        (await (await behind.client("modern", { token: latest })).request("tools/list")).status === 200,
    };
  },

  async "FastMCP's OAuth server"() {
    const socketFile = join(tempDir(), "fastmcp.sock");
    const origin = `http://127.0.0.1:${await relay((socket) => pipeline(socket, connect(socketFile), socket, ignore))}`;
    const user = await isolatedUser({ ports: [] });
    const running = user.start(PYTHON, [projectPath("test/system/fastmcp-server.py"), socketFile, origin]);
    await running.log.waitFor({ text: /Uvicorn running/ });
    const control = async (step) => (await get(`${origin}/test/${step}`)).json;
    return {
      url: `${origin}/mcp`,
      expire: () => control("expire"),
      revoke: () => control("revoke"),
      holding: async () => (await control("count")) > 0,
    };
  },

  async "a server behind oidc-provider"() {
    const issuer = await startProvider();
    issuer.tokenFormat = "opaque";
    const remote = await protectedServer("modern", issuer);
    const { provider } = issuer;
    const [access, refresh] = [new Set(), []];
    provider.on("access_token.saved", ({ jti, aud }) => aud === remote.url && access.add(jti));
    provider.on("access_token.destroyed", ({ jti }) => access.delete(jti));
    provider.on("refresh_token.saved", (token) => refresh.push(token));
    issuer.access = access;
    return {
      url: remote.url,
      visit: async (url) => get(`${new URL(url).searchParams.get("redirect_uri")}?${await visit(url)}`),
      expire: () => access.clear(),
      async revoke() {
        access.clear();
        await provider.RefreshToken.revokeByGrantId(refresh.at(-1).grantId);
      },
      holding: async () => (await provider.RefreshToken.find(refresh.at(-1).jti)) !== undefined,
    };
  },
};

async function relay(serve) {
  const server = createServer(serve);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => void server.close());
  return server.address().port;
}

test.each(Object.keys(SERVERS))(
  "the owner signs in to %s, through an expiry, a revocation and a logout",
  async (name) => {
    const far = await SERVERS[name]();
    const gateway = await gatewayFor({ far: { url: far.url } });
    const client = await gateway.client();
    const needsLogin = async () =>
      expect(reasonOf(await client.call("far__echo"))).toEqual([503, "remote_login_required"]);
    const signIn = async () => {
      const { code, stderr } = await logIn(gateway, { visit: far.visit });
      expect(code, stderr).toBe(0);
      await echoes(client);
    };

    await needsLogin();
    await signIn();
    for (let round = 0; round < 2; round++) {
      await far.expire();
      await Promise.all(Array(5).fill(client).map(echoes));
    }
    await far.revoke();
    await eventually(needsLogin);
    await signIn();
    expect(await far.holding()).toBe(true);
    expect((await runGatehouse(["logout", "far"], gateway)).stdout).toContain("Signed out");
    expect(await far.holding()).toBe(false);
    await needsLogin();
  },
);

test("with Redis, a sign-in and a logout reach every replica, and one that dies in a refresh holds up none for good", async () => {
  const [redis, authority] = [await startRedis(), await startAuthority()];
  const remote = await protectedServer("modern", authority);
  const replicas = await startReplicas(3, serving({ far: { url: remote.url } }, { flags: ["--redis-url", redis.url] }));
  const [first, ...others] = await Promise.all(replicas.map((replica) => replica.client()));
  await logIn(replicas[0]);
  for (const client of [first, ...others]) await eventually(() => echoes(client));
  authority.access.clear();
  await Promise.all([first, ...others].map(echoes));
  expect(authority.refreshes()).toHaveLength(1);

  authority.intercept = () => replicas[0].signal("SIGKILL");
  authority.access.clear();
  await expect(first.call("far__echo")).rejects.toThrow();
  authority.intercept = undefined;
  await Promise.all(others.map(echoes));
  expect(authority.refreshes()).toHaveLength(3);

  await runGatehouse(["logout", "far"], replicas[1]);
  await eventually(async () => expect(reasonOf(await others[1].call("far__echo"))[1]).toBe("remote_login_required"));
});

test("on a terminal, login asks before it starts, and then opens the browser", async () => {
  const authority = await startAuthority();
  const gateway = await gatewayFor({ far: { url: (await protectedServer("modern", authority)).url } });
  const bin = tempDir();
  writeFileSync(join(bin, "xdg-open"), '#!/bin/sh\n[ -z "$GATEHOUSE_SECRET" ] && exec curl -sL "$1"\n', {
    mode: 0o755,
  });
  const env = {
    GATEHOUSE_HOME: gateway.home,
    GATEHOUSE_SECRET: gateway.secret,
    DISPLAY: ":9",
    PATH: `${bin}:${process.env.PATH}`,
  };
  const answer = async (line) => {
    const command = `"${process.execPath}" "${projectPath("dist/cli/main.js")}" login far`;
    const running = startProcess("script", ["-qec", command, "/dev/null"], { env });
    await eventually(() => expect(running.stdout).toMatch(/everybody.*Sign in\?/s));
    running.child.stdin.write(line);
    return (await running.exited).code;
  };
  expect([await answer("\n"), authority.requests.all()]).toEqual([2, []]);
  expect(await answer("y\n")).toBe(0);
  await echoes(await gateway.client());
});
