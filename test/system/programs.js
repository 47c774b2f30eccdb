// The servers that system tests start, each on loopback and in a folder of its own.
import { chmodSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, vi } from "vitest";
import { freePort, get, onCleanUp, projectPath, runProcess, startProcess, tempDir } from "../support/index.js";

/** For what sends no event, such as a port that begins to listen. */
export const eventually = (probe, timeout = 30_000, interval = 25) => vi.waitFor(probe, { timeout, interval });

/** Runs a program, and gives its output if it succeeds. */
export async function run(command, args, options) {
  const { code, error, stdout, stderr } = await runProcess(command, args, options);
  if (error) throw new Error(`${command} could not be run (${error.code}). .ci/install-tools installs it.`);
  if (code !== 0) throw new Error(`${command} ${args.join(" ")} exited with ${code}:\n${stdout}${stderr}`);
  return { stdout, stderr };
}

export async function launchChromium(args = []) {
  const folders = process.env.PATH.split(delimiter);
  const paths = ["chromium", "chromium-browser"].flatMap((name) => folders.map((folder) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? paths.find((candidate) => existsSync(candidate));
  if (!executablePath) throw new Error("Put chromium on PATH, or name it in CHROMIUM.");
  const quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];
  const { chromium } = await import("playwright-core");
  const browser = await chromium.launch({ executablePath, args: [...quiet, ...args] });
  onCleanUp(() => browser.close());
  return browser;
}

/** `start()` brings it back on the same port, with what it held only if it was stopped by `saveAndStop()`. */
export async function startRedis({ program = "redis-server", args = [] } = {}) {
  await run(program, ["--version"]);
  const port = await freePort();
  const cwd = tempDir();
  const redis = {
    url: `redis://127.0.0.1:${port}`,
    port,
    async start() {
      const running = startProcess(program, ["--bind", "127.0.0.1", "--port", port, "--save", "", ...args], { cwd });
      Object.assign(redis, { signal: running.signal, stop: running.stop });
      await eventually(() => expect(running.stdout).toContain("Ready to accept connections"));
    },
    async saveAndStop() {
      await run("redis-cli", ["-h", "127.0.0.1", "-p", port, "save"]);
      await redis.stop();
    },
  };
  await redis.start();
  return redis;
}

/** A primary and its standby, under a sentinel that promotes the standby a second after the primary has gone. */
export async function startSentinel() {
  const args = ["--requirepass", "p@ss", "--masterauth", "p@ss", "--repl-diskless-sync-delay", 0];
  const [primary, port, file] = [await startRedis({ args }), await freePort(), join(tempDir(), "sentinel.conf")];
  const standby = await startRedis({ args: [...args, "--replicaof", "127.0.0.1", primary.port] });
  const ask = async (at, password, ...words) =>
    (await run("redis-cli", ["-h", "127.0.0.1", "-p", at, "-a", password, ...words])).stdout;
  const settings = [
    `monitor main 127.0.0.1 ${primary.port} 1`,
    "auth-pass main p@ss",
    "down-after-milliseconds main 1000",
    "failover-timeout main 2000",
  ];
  writeFileSync(file, `requirepass guard\n${settings.map((line) => `sentinel ${line}\n`).join("")}`);
  await eventually(async () => expect(await ask(standby.port, "p@ss", "role")).toContain("connected"));
  startProcess("redis-server", [file, "--sentinel", "--bind", "127.0.0.1", "--port", port], { cwd: tempDir() });
  await eventually(async () =>
    expect(await ask(port, "guard", "sentinel", "replicas", "main")).toMatch(/master-link-status\nok/),
  );
  return {
    // The first sentinel that it names is away.
    redisUrl: `redis+sentinel://:p%40ss@127.0.0.1:${await freePort()},127.0.0.1:${port}/main`,
    sentinelPassword: "guard",
    /** Kills the primary. The standby never hears of what `lastWrites` does. */
    async failOver(lastWrites) {
      standby.signal("SIGSTOP");
      await ask(primary.port, "p@ss", "client", "kill", "type", "replica");
      await lastWrites();
      await primary.stop("SIGKILL");
      standby.signal("SIGCONT");
      await eventually(async () => expect(await ask(standby.port, "p@ss", "role")).toMatch(/^master/), 60_000, 200);
    },
  };
}

/** Starts nginx on deploy/nginx.conf, with only its addresses and its folder changed, and what `edit` changes. */
export async function startNginx({ port, replicaPorts, edit = (text) => text }) {
  const folder = tempDir();
  // Under root, nginx's workers run as nobody.
  chmodSync(folder, 0o755);
  const config = edit(readFileSync(projectPath("deploy/nginx.conf"), "utf8").replaceAll(" /tmp/", ` ${folder}/`))
    .replace(/gatehouse-(\d):8080/g, (_name, number) => `127.0.0.1:${replicaPorts[number - 1]}`)
    .replace(/^( *listen) \d+/gm, `$1 127.0.0.1:${port}`);
  for (const line of config.match(/^ *(server|listen) [^{].*/gm)) expect(line).toMatch(/ 127\.0\.0\.1:\d+/);
  const path = join(folder, "nginx.conf");
  writeFileSync(path, config);

  const args = ["-p", folder, "-c", path, "-e", "stderr"];
  await run("nginx", [...args, "-t"]);
  const running = startProcess("nginx", [...args, "-g", "daemon off;"]);
  const origin = `http://127.0.0.1:${port}`;
  await eventually(() => get(`${origin}/hop`, { agent: false }));
  return Object.assign(running, { origin, url: `${origin}/mcp` });
}
