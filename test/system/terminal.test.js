import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { shellCommand } from "../../src/platform/shell.ts";
import {
  fixture,
  get,
  isAlive,
  onCleanUp,
  projectPath,
  runProcess,
  serverArgs,
  startProcess,
  tempDir,
  waitUntilGone,
} from "../support/index.js";
import { OAuthClient } from "../support/login.js";
import { modernClient } from "../support/raw-clients.js";
import { signedIn } from "../support/reader.js";

test("on a terminal, the banner's commands and link work as printed, and Ctrl-C stops the gateway", async () => {
  const words = [process.execPath, projectPath("dist/cli/main.js"), "--port", "0", "--admin-port", "0"];
  const line = `exec ${shellCommand([...words, ...serverArgs(fixture())])}`;
  const env = { GATEHOUSE_HOME: tempDir(), npm_command: "start" };
  // util-linux's script gives its command a real terminal.
  const terminal = startProcess("script", ["-qec", line, "/dev/null"], { env });
  await expect.poll(() => terminal.stdout, { timeout: 30_000 }).toMatch(/#token=\S+\s/);
  const banner = terminal.stdout.replaceAll("\r", "");
  const run = async (command) => (await runProcess("sh", ["-c", command], { env })).stdout;

  expect(banner).toMatch(/is serving http:\S+\/mcp\n {2}server: fixture .*modern dialect/);
  expect(JSON.parse(await run(/^curl .*?\n\n/ms.exec(banner)[0])).result.tools).not.toHaveLength(0);
  expect(await run(/^node .* token --for .*/m.exec(banner)[0])).toContain(/is serving (\S+)/.exec(banner)[1]);
  const [, page, token] = /Status page: (\S+)#token=(\S+)/.exec(banner);
  expect((await get(`${page}api/status`, { headers: { Authorization: `Bearer ${token}` } })).status).toBe(200);

  terminal.child.stdin.write("\u0003");
  expect((await terminal.exited).code).toBe(0);
  expect(terminal.stdout).toMatch(/info +stopped/);
});

test("with --login, the banner's code and command sign clients in, and the terminal announces each", async () => {
  const words = [process.execPath, projectPath("dist/cli/main.js"), "--login", "--port", "0", ...serverArgs(fixture())];
  const env = { GATEHOUSE_HOME: tempDir(), GATEHOUSE_LOG_LEVEL: "silent", npm_command: "start" };
  const terminal = startProcess("script", ["-qec", `exec ${shellCommand(words)}`, "/dev/null"], { env });
  await expect.poll(() => terminal.stdout, { timeout: 30_000 }).toMatch(/For another: .*\s/);
  const [, origin, code, command] = /URL: +(\S+)\/mcp\s+Code: (\S+).*For another: ([^\r]+)/s.exec(terminal.stdout);

  const client = await OAuthClient.register({ origin });
  for (const each of [code, (await runProcess("sh", ["-c", command], { env })).stdout])
    expect(await client.signIn(each)).toHaveProperty("access_token");
  await expect.poll(() => terminal.stdout.match(/app\.example.*gatehouse revoke --id/g)).toHaveLength(2);
});

test("a server's chatter does not scroll the code away", async () => {
  const words = [process.execPath, projectPath("dist/cli/main.js"), "--login", "--port", "0", ...serverArgs(fixture())];
  const terminal = startProcess("script", ["-qec", `exec ${shellCommand(words)}`, "/dev/null"], {
    env: { GATEHOUSE_HOME: tempDir() },
  });
  await expect.poll(() => terminal.stdout, { timeout: 30_000 }).toMatch(/For another: .*\s/);
  const [, origin, code] = /URL: +(\S+)\/mcp\s+Code: (\S+)/.exec(terminal.stdout);

  await (await signedIn(origin, code)).call("write", { stream: "stderr", text: "chatter\n", times: 50 });
  terminal.child.stdin.write("\u0003");
  await terminal.exited;
  expect(terminal.stdout).toContain("tools/call");
  expect(terminal.stdout).not.toContain("chatter");
});

test("SIGHUP leaves a gateway on its terminal running, and the end of that terminal's session stops it", async () => {
  const server = fixture();
  const words = [
    process.execPath,
    projectPath("dist/cli/main.js"),
    "--port",
    "0",
    "--sandbox",
    "off",
    ...serverArgs(server),
  ];
  // The shell's end hangs up on the gateway while script still holds the terminal open.
  const line = `${shellCommand(words)} & echo "pid $!"; read line`;
  const terminal = startProcess("script", ["-qec", line, "/dev/null"], { env: { GATEHOUSE_HOME: tempDir() } });
  await expect.poll(() => terminal.stdout, { timeout: 30_000 }).toMatch(/is serving \S+\s/);
  const pid = Number(/pid (\d+)/.exec(terminal.stdout)[1]);
  onCleanUp(() => isAlive(pid) && process.kill(pid));

  process.kill(pid, "SIGHUP");
  expect((await get(/is serving (\S+)\/mcp/.exec(terminal.stdout)[1].concat("/readyz"))).status).toBe(200);
  terminal.child.stdin.write("\n");
  await Promise.all([pid, ...server.starts().map((start) => start.pid)].map((each) => waitUntilGone(each)));
});

test("a gateway whose window is closed exits cleanly", async () => {
  const [main, status] = [projectPath("dist/cli/main.js"), join(tempDir(), "status")];
  const gateway = shellCommand([process.execPath, main, "--port", "0", ...serverArgs(fixture())]);
  // The shell outlasts the terminal, to say how the gateway ended.
  const line = `trap '' HUP; ${gateway} & echo "pid $!"; wait $!; echo $? >${shellCommand([status])}`;
  const terminal = startProcess("script", ["-qec", line, "/dev/null"], { env: { GATEHOUSE_HOME: tempDir() } });
  await expect.poll(() => terminal.stdout, { timeout: 30_000 }).toMatch(/is serving \S+\s/);
  const pid = Number(/pid (\d+)/.exec(terminal.stdout)[1]);
  onCleanUp(() => isAlive(pid) && process.kill(pid));

  await terminal.stop("SIGKILL");
  process.kill(pid, "SIGHUP");
  await expect.poll(() => readFileSync(status, "utf8"), { timeout: 30_000 }).toBe("0\n");
});

test("the terminal announces a call that needs approval, as text, with a command that lets it run", async () => {
  const main = [process.execPath, projectPath("dist/cli/main.js")];
  const words = [...main, "--ask", "all", "--no-auth", "--log-level", "error", "--port", "0", ...serverArgs(fixture())];
  const env = { GATEHOUSE_HOME: tempDir() };
  const terminal = startProcess("script", ["-qec", `exec ${shellCommand(words)}`, "/dev/null"], { env });
  await expect.poll(() => terminal.stdout, { timeout: 30_000 }).toMatch(/is serving \S+\s/);

  const reply = modernClient(/is serving (\S+)/.exec(terminal.stdout)[1]).call("echo", { text: "\u001b[2J\u202e" });
  await expect.poll(() => terminal.stdout, { timeout: 30_000 }).toMatch(/gatehouse deny/);
  expect(terminal.stdout).toContain(String.raw`{"text":"\u001b[2J\u202e"}`);
  await runProcess(main[0], [main[1], .../gatehouse (approve \w+)/.exec(terminal.stdout)[1].split(" ")], { env });
  expect((await reply).result.isError).toBeFalsy();
});
