// A fresh account sets Gatehouse up under a real `systemd --user`, which runs in namespaces of its own. It needs root.
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { freePort, onCleanUp, projectPath, runProcess, startProcess } from "../support/index.js";
import { OAuthClient } from "../support/login.js";
import { officialClient } from "../support/official-clients.js";
import { writeProgram } from "../support/service.js";
import { makeTarball, ordinaryUser, USER_ID } from "./ordinary-user.js";
import { eventually, run } from "./programs.js";

const RUNTIME = { XDG_RUNTIME_DIR: `/run/user/${USER_ID}` };
const IN_NAMESPACES = `mount -t tmpfs none /run && mkdir -p /run/systemd/system ${RUNTIME.XDG_RUNTIME_DIR} &&
  mount -t cgroup2 none /sys/fs/cgroup && chown -R ${USER_ID} /sys/fs/cgroup ${RUNTIME.XDG_RUNTIME_DIR} && "$@"`;

/** Starts the user's manager. To stop it and start another is to reboot. */
async function boot(user) {
  const [, hierarchy] = /^\S+ (\S+) cgroup2 /m.exec(readFileSync("/proc/mounts", "utf8"));
  const group = join(hierarchy, `gatehouse-test-${process.pid}`);
  mkdirSync(group);
  const unshare = [
    "unshare",
    "--cgroup",
    "--mount",
    "--pid",
    "--fork",
    "--mount-proc",
    "--kill-child",
    "sh",
    "-c",
    IN_NAMESPACES,
    "sh",
  ];
  const manager = user.words(["/lib/systemd/systemd", "--user"], { ...RUNTIME, PATH: "/usr/bin:/bin" });
  const running = startProcess("sh", ["-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', group, ...unshare, ...manager]);
  async function powerOff() {
    await running.stop("SIGKILL");
    if (existsSync(group)) await eventually(() => run("find", [group, "-depth", "-type", "d", "-delete"]));
  }
  onCleanUp(powerOff);

  const init = await eventually(
    () => /\d+/.exec(readFileSync(`/proc/${running.pid}/task/${running.pid}/children`, "utf8"))[0],
  );
  const words = (command) => ["--target", init, "--mount", "--pid", "--cgroup", ...user.words(command, RUNTIME)];
  const machine = {
    powerOff,
    run: async (...command) => (await run("nsenter", words(command))).stdout.trim(),
    attempt: (...command) => runProcess("nsenter", words(command)),
    property: (name) => machine.run("systemctl", "--user", "show", "--value", "--property", name, "gatehouse"),
  };
  await eventually(() => machine.run("systemctl", "--user", "show", "--property", "Version"), 30_000, 250);
  return machine;
}

/** The files of Claude Desktop and VS Code, each with one server. */
function clientFiles(home) {
  for (const path of ["server", "server.mjs"])
    cpSync(projectPath(`test/fixtures/${path}`), join(home, "servers", path), { recursive: true });
  const entry = (name) => ({
    [name]: { command: "node", args: [join(home, "servers/server.mjs"), "--dialect", "legacy", "--name", name] },
  });
  const files = {
    "Claude/claude_desktop_config.json": { mcpServers: entry("files") },
    "Code/User/mcp.json": { servers: { ...entry("memory"), ...entry("mail") } },
  };
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(home, ".config", name)), { recursive: true });
    writeFileSync(join(home, ".config", name), JSON.stringify(content));
  }
}

/** The stand-in for Tailscale, where the user can run it. It needs no logind either. */
function standIns(user, edgePort) {
  const folder = join(user.home, "engine");
  for (const path of ["tls", "tunnel-engine.mjs"])
    cpSync(projectPath(`test/fixtures/${path}`), join(folder, path), { recursive: true });
  writeFileSync(
    join(folder, "plan.json"),
    JSON.stringify({ port: edgePort, name: `localhost:${edgePort}`, caller: "203.0.113.9" }),
  );
  writeFileSync(join(folder, "runs.jsonl"), "");
  writeProgram(
    join(user.node, "bin"),
    "tailscale",
    'exec node "$HOME/engine/tunnel-engine.mjs" "$HOME/engine" tailscale "$@"',
  );
  writeProgram(join(user.node, "bin"), "loginctl", "exit 0");
  user.env.NODE_EXTRA_CA_CERTS = join(folder, "tls/localhost-cert.pem");
  return run("chown", ["-R", USER_ID, folder]);
}

test("import, up and invite give a real client its tools, through a crash, a restart and a reboot", {
  timeout: 300_000,
}, async () => {
  const [user, port, edgePort] = [
    await ordinaryUser(22, clientFiles, "Ann's 100% $HOME"),
    await freePort(),
    await freePort(),
  ];
  await user.run(["npm", "install", "--global", await makeTarball()]);
  await standIns(user, edgePort);
  let machine = await boot(user);

  await machine.run("gatehouse", "import", "--yes");
  expect(await machine.run("gatehouse", "up", "--tunnel", "tailscale", "--port", port)).toContain(
    `https://localhost:${edgePort}/mcp`,
  );
  const code = await machine.run("gatehouse", "invite", "--subject", "chatgpt", "--only", "files,memory");
  const origin = `http://127.0.0.1:${port}`;
  const { access_token: token } = await (await OAuthClient.register({ origin })).signIn(code);
  async function expectTools() {
    const client = await officialClient("legacy", `${origin}/mcp`, { token });
    const { tools } = await client.listTools();
    expect(new Set(tools.map(({ name }) => /^(\w+?)__/.exec(name)?.[1]).filter(Boolean))).toEqual(
      new Set(["files", "memory"]),
    );
    expect((await client.callTool({ name: "files__add", arguments: { a: 2, b: 3 } })).structuredContent).toEqual({
      sum: 5,
    });
    await client.close();
  }
  await expectTools();
  await machine.run("gatehouse", "doctor");

  await machine.run("sh", "-c", `kill -KILL ${await machine.property("MainPID")}`);
  await eventually(expectTools, 60_000, 500);
  const pid = await machine.property("MainPID");
  await machine.run("gatehouse", "restart");
  expect(await machine.property("MainPID")).not.toBe(pid);
  await expectTools();

  await machine.powerOff();
  machine = await boot(user);
  await eventually(expectTools, 60_000, 500);
  expect(await machine.run("gatehouse", "history")).toMatch(/chatgpt +files +ok +add/);

  writeFileSync(join(user.home, ".gatehouse/config.json"), "{ broken");
  expect(await machine.attempt("gatehouse", "restart")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("config.json"),
  });
  await expectTools();
  await machine.attempt("systemctl", "--user", "restart", "gatehouse");
  await eventually(async () => expect(await machine.property("ActiveState")).toBe("failed"), 30_000, 250);
  expect(await machine.property("NRestarts")).toBe("0");

  await machine.run("gatehouse", "down");
  expect(await machine.property("LoadState")).toBe("not-found");
  expect(readdirSync(join(user.home, ".gatehouse"))).toContain("config.json");
});
