import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { fixture, modernClient, tempDir, writeConfig } from "../support/index.js";
import { OAuthClient } from "../support/login.js";
import { eventually } from "./programs.js";
import { batchFile, startWindows, windowsPath } from "./wine.js";

let windows;
beforeAll(async () => {
  windows = await startWindows();
}, 180_000);

/** Gives a function that runs one of the owner's commands in `home`, and gives its output if it succeeds. */
const ownerOf =
  (home, options) =>
  async (...args) => {
    const { code, stdout, stderr } = await windows.run(args, { home, ...options });
    expect(code, stderr).toBe(0);
    return stdout.trim();
  };

test("a client signs in and calls a .cmd server, and the owner approves, reloads and revokes", {
  timeout: 180_000,
}, async () => {
  const [home, server] = [tempDir(), fixture()];
  const owner = ownerOf(home);
  const notes = { command: batchFile(join(tempDir(), "My Servers/notes.cmd"), server), args: ["--name=a b & c"] };
  const file = writeConfig({ mcpServers: { notes } });
  const gateway = await windows.serve(["--login", "--ask", "all", "--no-watch", "--config", windowsPath(file)], {
    home,
  });

  const app = await OAuthClient.register(gateway);
  const { access_token: token } = await app.signIn(await owner("invite", "--subject", "ann"));
  const client = modernClient(gateway.url, { token });
  const reply = client.call("notes__add", { a: 2, b: 3 });
  await gateway.log.waitFor({ msg: /waits for approval/ });
  await owner("approve", JSON.parse(await owner("approvals", "--json"))[0].id);
  expect((await reply).value).toEqual({ sum: 5 });
  expect(server.starts()[0].argv).toContain("--name=a b & c");

  writeConfig({ mcpServers: { diary: notes } }, file);
  await owner("reload");
  expect(JSON.parse(await owner("status", "--json")).servers.map(({ name }) => name)).toEqual(["diary"]);

  expect(await owner("access")).toContain("ann");
  await owner("revoke", "--subject", "ann");
  expect((await client.request("tools/list")).status).toBe(401);

  gateway.signal("SIGINT");
  expect((await gateway.ended).code).toBe(0);
  expect(readdirSync(join(home, "run"))).toEqual([]);
});

test("a command is not looked for in the server's folder, and its children are told the same", async () => {
  const [served, bin, planted, real] = [tempDir(), tempDir(), fixture(), fixture()];
  for (const name of ["notes.cmd", "absent.cmd"]) batchFile(join(served, name), planted);
  batchFile(join(bin, "notes.cmd"), real);
  const entry = (command) => ({ command, cwd: windowsPath(served), env: { PATH: `.;${windowsPath(bin)};\${PATH}` } });
  const file = writeConfig({ mcpServers: { notes: entry("notes"), absent: entry("absent") } });
  const gateway = await windows.serve(["--no-auth", "--config", windowsPath(file)], { home: tempDir(), cwd: served });

  expect((await modernClient(gateway.url).call("notes__add", { a: 2, b: 3 })).text).toContain('"sum":5');
  await gateway.log.waitFor((line) => line.server === "absent" && /was not found/.test(JSON.stringify(line)));
  expect(real.starts()[0].env.NoDefaultCurrentDirectoryInExePath).toBe("1");
  expect(planted.starts()).toEqual([]);
});

test("the check on served folders sees the home behind a flag, a drive and another letter case", async () => {
  const folder = tempDir();
  const command = batchFile(join(tempDir(), "files.cmd"), fixture());
  const args = ["--port", "0", "--", command, `--root=${windowsPath(folder).toUpperCase()}`];
  const { code, stderr } = await windows.run(args, { home: join(folder, "home") });
  expect([code, stderr]).toEqual([2, expect.stringContaining("which holds")]);
});

test("the owner's commands refuse a pipe whose gateway holds another key", async () => {
  const home = tempDir();
  await windows.serve(["--", batchFile(join(tempDir(), "notes.cmd"), fixture())], { home });
  await ownerOf(home)("status");
  const [name] = readdirSync(join(home, "run"));
  writeFileSync(join(home, "run", name), readFileSync(join(home, "run", name)).reverse());
  expect(await windows.run(["status"], { home })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("no running gateway"),
  });
});

test("closing the window lets a running call finish, and stops the gateway", async () => {
  const [server, closed] = [fixture(), tempDir()];
  // Wine has no window to close.
  const preload = `require("fs").watch(${JSON.stringify(windowsPath(closed))}, () => process.emit("SIGHUP", "SIGHUP"));`;
  const gateway = await windows.serve(["--no-auth", "--", batchFile(join(tempDir(), "notes.cmd"), server)], {
    home: tempDir(),
    preload,
  });
  const reply = modernClient(gateway.url).call("hold");
  await server.reached("hold");
  writeFileSync(join(closed, "now"), "");
  await gateway.log.waitFor({ msg: "stopping" });
  server.open("hold");
  expect([(await reply).status, (await gateway.ended).code]).toEqual([200, 0]);
});

test("import finds Claude Desktop's file, and add saves a server while a reader holds the file", async () => {
  const [home, command] = [tempDir(), batchFile(join(tempDir(), "My Servers/notes.cmd"), fixture())];
  const folder = join(windows.profile, "AppData/Roaming/Claude");
  mkdirSync(folder, { recursive: true });
  writeConfig({ mcpServers: { desktop: { command } } }, join(folder, "claude_desktop_config.json"));
  await ownerOf(home)("import", "--yes");

  // The reader lets go only when a rename has failed.
  const preload = `const fs = require("fs"), { rename } = fs;
    let reader = fs.openSync(process.env.GATEHOUSE_HOME + "/config.json");
    fs.rename = (from, to, done) => rename(from, to, (error) => {
      if (error && reader) reader = console.log("refused:", error.code) ?? fs.closeSync(reader);
      done(error);
    });`;
  expect(await ownerOf(home, { preload })("add", "notes", command, "--name=second")).toMatch(
    /echo.*refused: EPERM|refused: EPERM.*echo/s,
  );
  expect(Object.keys(JSON.parse(readFileSync(join(home, "config.json"))).mcpServers)).toEqual(["desktop", "notes"]);
});

// Wine takes the task but never runs it, so the test runs the task's command.
test("up waits for its task, which starts the gateway again after a crash, and down ends it", {
  timeout: 180_000,
  // Wine's own server can end with the process that is killed, and then the task is lost too.
  retry: 1,
}, async () => {
  const home = tempDir();
  // Under Wine the first schtasks starts a desktop, which would keep its pipes open.
  const owner = ownerOf(home, {
    preload: 'require("child_process").spawnSync("schtasks", ["/?"], { stdio: "ignore" })',
  });
  // Another test could take a fixed port while the gateway is down.
  const up = owner("up", "--port", "0");
  await Promise.race([up, eventually(() => readFileSync(join(home, "service.json")))]);
  const task = windows.start(["up", "--supervised", windowsPath(home)]);
  expect(await up).toContain("type this code");

  const pid = async () => JSON.parse(await owner("status", "--json")).pid;
  const first = await pid();
  await windows.run(["--version"], { preload: `process.kill(${first})` });
  await eventually(async () => expect(await pid()).not.toBe(first), 60_000, 1000).catch((cause) => {
    throw new Error(`It did not come back:\n${readFileSync(join(home, "logs/gatehouse.jsonl"))}`, { cause });
  });
  await owner("down");
  expect((await task.ended).code).toBe(0);
});
