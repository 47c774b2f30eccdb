import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { freePort, modernClient, startProcess, tempDir } from "../support/index.js";
import { commandsOf, homeWithServers, installedCommand, Reader, signedIn } from "../support/reader.js";
import { standInEngine, trustEdge } from "../support/tunnel.js";
import { copyFiles, projectFiles, QUIET_NPM } from "./checkout.js";
import { eventually, run } from "./programs.js";

const LISTENING = { msg: "listening" };

test("the guide to replicas works as written", async () => {
  const words = { 6379: await freePort(), 8081: await freePort(), 8082: await freePort() };
  const reader = new Reader("docs/guides/team.md", {
    env: { GATEHOUSE_HOME: tempDir() },
    path: [installedCommand()],
    words: { ...words, "--appendonly": `--dir ${tempDir()} --appendonly` },
  });
  expect(await reader.run("check --call")).toContain("no state found");
  for (const variable of ["SECRET", "PUBLIC_URL", "REDIS_URL"]) await reader.run(`export GATEHOUSE_${variable}`);
  const redis = reader.start("redis-server");
  await eventually(() => expect(redis.stdout).toContain("Ready to accept connections"));
  await reader.start("--port 8081").log.waitFor(LISTENING);
  // Only Redis is then left to carry the revocation.
  await reader.start("--port 8082", { env: { GATEHOUSE_HOME: tempDir() } }).log.waitFor(LISTENING);

  const token = await reader.run("export GATEHOUSE_TOKEN");
  expect(await reader.run("check --url")).toContain("no state found");
  await reader.run("revoke");
  const second = modernClient(`http://127.0.0.1:${words[8082]}/mcp`, { token });
  await eventually(async () => expect((await second.request("tools/list")).error.data.reason).toBe("token_revoked"));
});

test("the guide to keeping servers safe works as written", async () => {
  const { cwd, env } = homeWithServers();
  const reader = new Reader("docs/guides/safe.md", {
    cwd,
    env: { ...env, GATEHOUSE_PORT: "0" },
    path: [installedCommand()],
  });
  await reader.run("mkdir");
  reader.save(".gatehouse/config.json");
  const origin = `http://127.0.0.1:${(await reader.start("--login").log.waitFor(LISTENING)).port}`;
  const readOnly = await signedIn(origin, await reader.run("--read-only"));
  const writer = await signedIn(origin, await reader.run("--subject writer"));

  const pathOf = (name) => join(cwd, "shared", name);
  const write = (client, name) => client.call("files__write_file", { path: pathOf(name), content: "hello" });
  expect((await readOnly.call("files__list_directory", { path: pathOf(".") })).result.isError).toBeFalsy();
  expect((await write(readOnly, "never.txt")).status).toBe(403);
  expect((await writer.call("files__move_file", {})).status).toBe(403);

  const calls = [write(writer, "yes.txt"), write(writer, "no.txt")];
  const idOf = async (name) => (await waitingCalls(reader, 2)).find((row) => row.arguments.path === pathOf(name)).id;
  const [yes, no] = [await idOf("yes.txt"), await idOf("no.txt")];
  expect(await reader.run("approvals")).toContain(yes);
  await reader.run("approve", { words: { ID: yes } });
  await reader.run("deny", { words: { ID: no } });
  await Promise.all(calls);
  expect(readFileSync(pathOf("yes.txt"), "utf8")).toBe("hello");
  expect(existsSync(pathOf("no.txt"))).toBe(false);

  expect(await reader.run("pins")).not.toContain("hidden.");
  expect(await reader.run("tail")).toContain('"write_file"');
  expect(await reader.run("access")).toContain("writer");
  await reader.run("revoke");
  expect((await writer.request("tools/list")).status).toBe(401);
  expect((await readOnly.request("tools/list")).status).toBe(200);
});

test("the README leads from a clone to a remote call, an approval and a revocation", async () => {
  trustEdge();
  const [cwd, prefix, engine] = [tempDir(), tempDir(), await standInEngine("cloudflared")];
  copyFiles(await projectFiles(), cwd);
  const reader = new Reader("README.md", {
    cwd,
    env: { ...QUIET_NPM, ...engine.env, npm_config_prefix: prefix, GATEHOUSE_HOME: tempDir(), GATEHOUSE_PORT: "0" },
    path: [join(prefix, "bin")],
    // login-clients.test.js runs these, where the real client has no network.
    commands: commandsOf("README.md").filter((line) => !line.startsWith("claude ")),
  });
  /** The URL and the code are printed on a terminal only. */
  async function signInFromBanner(part) {
    const terminal = startProcess("script", ["-qec", reader.take(part), "/dev/null"], reader);
    const [, origin, code] = await eventually(() => [.../URL: +(\S+)\/mcp\s+Code: (\S+)\s/.exec(terminal.stdout)]);
    return { terminal, origin, client: await signedIn(origin, code) };
  }

  await reader.run("npm ci");
  const remote = await signInFromBanner("npm start");
  expect(remote.origin).toBe(engine.url);
  expect((await remote.client.call("echo", { message: "hello" })).text).toContain("Echo: hello");
  remote.terminal.child.stdin.write("\u0003");
  await remote.terminal.exited;
  const oneFile = { "npm test": "npm test -- test/features/login/redirect-uri.test.js" };
  expect(await reader.run("npm test", { words: oneFile })).toContain("passed");

  await reader.run("npm install --global");
  const { client, origin } = await signInFromBanner("--ask all");
  const call = client.call("read_graph");
  await waitingCalls(reader, 1);
  const [, request] = /gatehouse approve (\w+)/.exec(await reader.run("approvals"));
  await reader.run("approve", { words: { ID: request } });
  expect((await call).value).toHaveProperty("entities");

  const [signIn] = /^\S+(?=.* notebook-)/m.exec(await reader.run("access"));
  await reader.run("revoke", { words: { ID: signIn } });
  expect((await client.request("tools/list")).status).toBe(401);
  expect((await (await signedIn(origin, await reader.run("invite"))).request("tools/list")).status).toBe(200);
}, 600_000);

function waitingCalls(reader, count) {
  return eventually(async () => {
    const rows = JSON.parse((await run("gatehouse", ["approvals", "--json"], reader)).stdout);
    expect(rows).toHaveLength(count);
    return rows;
  });
}
