import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Phone } from "../features/devices/phone.js";
import { fixture, freePort, modernClient, projectPath, startProcess, tempDir, writeConfig } from "../support/index.js";
import { commandsOf, newAccount, Reader, signedIn } from "../support/reader.js";
import { startReceiver } from "../support/receiver.js";
import { startRemote } from "../support/remote.js";
import { writeProgram } from "../support/service.js";
import { standInEngine, trustEdge } from "../support/tunnel.js";
import { eventually } from "./programs.js";

const LISTENING = { msg: "listening" };
const SLOW = { timeout: 180_000 };

/** Gives the account a Claude Desktop with the server `notes`, and accepts what `import` offers. */
async function importNotes(reader) {
  const folder = join(reader.cwd, ".config/Claude");
  mkdirSync(folder, { recursive: true });
  writeConfig({ mcpServers: { notes: fixture() } }, join(folder, "claude_desktop_config.json"));
  const terminal = reader.startOnTerminal("import");
  await eventually(() => expect(terminal.stdout).toContain("Take which?"));
  terminal.child.stdin.write("\n");
  expect((await terminal.exited).code, terminal.stdout).toBe(0);
}

/** Has the client write a file, and gives the call with the id under which it waits for approval. */
async function heldWrite(reader, client, path) {
  const call = client.call("files__write_file", { path, content: "hello" });
  const { id } = await eventually(async () => {
    const rows = JSON.parse(await reader.aside("gatehouse approvals --json"));
    const row = rows.find((each) => each.arguments.path === path);
    expect(row).toBeDefined();
    return row;
  });
  return { call, words: { ID: id } };
}

/** Signs in with the URL and the code of a gateway's banner, calls `echo`, and presses Ctrl-C. */
async function expectDemonstration(terminal, expectedOrigin) {
  const [, origin, code] = await eventually(() => [.../URL: +(\S+)\/mcp\s+Code: (\S+)\s/.exec(terminal.stdout)]);
  expect(origin).toBe(expectedOrigin);
  expect((await (await signedIn(origin, code)).call("echo", { message: "hello" })).text).toContain("Echo: hello");
  terminal.child.stdin.write("\u0003");
  await terminal.exited;
}

test("the README leads from nothing to a remote call, an approval and a revocation", SLOW, async () => {
  trustEdge();
  const [cloudflare, tailscale] = [await standInEngine("cloudflared"), await standInEngine("tailscale")];
  const account = await newAccount(cloudflare, tailscale);
  // login-clients.test.js runs the real client's commands, where it has no network.
  const commands = commandsOf("README.md").filter((line) => !line.startsWith("claude "));
  const reader = new Reader("README.md", { ...account, commands });
  const local = `http://127.0.0.1:${account.env.GATEHOUSE_PORT}`;
  const ci = readFileSync(projectPath(".ci/run"), "utf8");

  // install.test.js runs this one.
  reader.take("npm install --global");
  await expectDemonstration(reader.startOnTerminal("--tunnel cloudflare"), cloudflare.url);

  reader.cwd = projectPath(".");
  expect(ci).toContain(reader.take("npm ci"));
  reader.env.npm_config_update_notifier = "false";
  await expectDemonstration(reader.startOnTerminal("npm start"), local);
  expect(ci).toContain(reader.take("npm test"));

  reader.cwd = account.cwd;
  mkdirSync(join(account.cwd, "Documents"));
  await importNotes(reader);
  await reader.run("add files");
  await reader.run("add thinking");
  expect(await reader.run("up")).toContain(`${tailscale.url}/mcp`);
  const agent = await signedIn(tailscale.url, await reader.run("invite"));
  const { tools } = (await agent.request("tools/list")).result;
  expect(new Set(tools.flatMap(({ name }) => name.match(/^\w+?(?=__)/) ?? []))).toEqual(new Set(["files", "thinking"]));

  const path = join(account.cwd, "Documents/note.txt");
  const { call, words } = await heldWrite(reader, agent, path);
  expect(await reader.run("approvals")).toContain(words.ID);
  await reader.run("approve", { words });
  await call;
  expect(readFileSync(path, "utf8")).toBe("hello");
  expect(await reader.run("pair")).toContain(`${tailscale.url}/owner`);
  expect(await reader.run("history")).toMatch(/chatgpt +files +approved +write_file/);
  await reader.run("revoke");
  expect((await agent.request("tools/list")).status).toBe(401);

  reader.cwd = projectPath(".");
  reader.env = { ...account.env, GATEHOUSE_HOME: tempDir(), GATEHOUSE_PORT: "0" };
  expect(await reader.run("check --call")).toContain("shared");
  await reader.start("--isolation shared").log.waitForCount(2, { msg: "worker ready" });
});

test("the guide to servers works as written", SLOW, async () => {
  const [account, remote] = [await newAccount(), await startRemote("modern")];
  const reader = new Reader("docs/servers.md", { ...account, words: { "https://mcp.example.com/mcp": remote.url } });
  const { command, args } = fixture("nexus");
  writeProgram(account.bin, "nexus-mcp", `exec ${[command, ...args].map((word) => `'${word}'`).join(" ")}`);

  await reader.run("mkdir");
  expect(await reader.run("add files")).toContain("move_file");
  await importNotes(reader);

  await startProcess("gatehouse", [], reader).log.waitFor(LISTENING);
  await reader.run("tools disable");
  const tools = await reader.run("tools --as");
  for (const name of ["files__write_file", "notes__echo"]) expect(tools).toContain(name);
  expect(tools).not.toContain("files__move_file");
  await reader.run("remove");

  await reader.run("add tracker");
  await reader.run("add nexus");
  const rows = JSON.parse(await reader.aside("gatehouse tools --json"));
  expect(new Set(rows.map(({ server }) => server))).toEqual(new Set(["notes", "tracker", "nexus"]));
});

test("the guide to protecting a machine works as written", SLOW, async () => {
  trustEdge();
  const [tailscale, ntfy] = [await standInEngine("tailscale"), await startReceiver()];
  const account = await newAccount(tailscale);
  const reader = new Reader("docs/protect.md", { ...account, words: { "https://ntfy.sh/TOPIC": ntfy.url } });
  const pathOf = (name) => join(account.cwd, "shared", name);
  const newAgent = async () => signedIn(tailscale.url, await reader.aside("gatehouse invite"));

  for (const part of ["mkdir", "add files", "--ask writes"]) await reader.run(part);
  const agent = await newAgent();
  const [yes, no] = [await heldWrite(reader, agent, pathOf("yes")), await heldWrite(reader, agent, pathOf("no"))];
  expect(await reader.run("approvals")).toContain(pathOf("yes"));
  await reader.run("approve", yes);
  await reader.run("deny", no);
  await Promise.all([yes.call, no.call]);

  const first = await heldWrite(reader, agent, pathOf("first"));
  await reader.run("--for 1h --server", first);
  await first.call;
  await agent.call("files__create_directory", { path: pathOf("unasked") });
  expect(["yes", "no", "first", "unasked"].filter((name) => !existsSync(pathOf(name)))).toEqual(["no"]);

  const link = new URL(await reader.run("pair"));
  expect((await new Phone({ origin: tailscale.url }, link).pair(link)).status).toBe(204);
  await reader.run("--notify");
  await newAgent();
  await ntfy.posts.waitFor({ body: /signed in/ });

  await reader.run("--pin-tools");
  expect((await agent.call("files__read_text_file", { path: pathOf("yes") })).text).toContain("hello");
  expect(await reader.run("pins")).not.toContain("hidden.");
});

test("the guide to replicas works as written", SLOW, async () => {
  const words = {};
  for (const port of [6379, 8081, 8082, 8083]) words[` ${port}`] = ` ${await freePort()}`;
  for (const [port, free] of Object.entries(words)) words[`:${port.trim()}`] = `:${free.trim()}`;
  const reader = new Reader("docs/team.md", {
    env: { ...(await newAccount()).env, GATEHOUSE_PORT: undefined },
    words: { ...words, "--appendonly": `--dir ${tempDir()} --appendonly` },
  });
  expect(await reader.run("check --call")).toContain("no state found");
  for (const variable of ["SECRET", "PUBLIC_URL", "REDIS_URL"]) await reader.run(`export GATEHOUSE_${variable}`);
  const redis = reader.start("redis-server");
  await eventually(() => expect(redis.stdout).toContain("Ready to accept connections"));
  const replicas = [reader.start("--advertise-url"), reader.start("--advertise-url"), reader.start("--advertise-url")];
  await Promise.all(replicas.map(({ log }) => log.waitFor(LISTENING)));

  const token = await reader.run("export GATEHOUSE_TOKEN");
  expect(await reader.run("check --url")).toContain("no state found");
  await reader.run("revoke");
  const third = modernClient(`http://127.0.0.1${words[":8083"]}/mcp`, { token });
  await eventually(async () => expect((await third.request("tools/list")).error.data.reason).toBe("token_revoked"));
});
