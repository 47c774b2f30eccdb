// With a stand-in for the service manager. test/system/systemd.test.js has a real one.
import { cpSync, existsSync, readdirSync, readFileSync, rmdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  fixture,
  freePort,
  get,
  isAlive,
  projectPath,
  runGatehouse,
  runProcess,
  startGateway,
  tempDir,
  writeConfig,
} from "../../support/index.js";
import { signedIn } from "../../support/reader.js";
import { userWithManager, writeProgram } from "../../support/service.js";
import { standInEngine } from "../../support/tunnel.js";

const AS_MACOS = "--import=data:text/javascript,Object.defineProperty(process,'platform',{value:'darwin'})";
const CODE = /^ {2}(\S+)$/m;

async function newUser({ config, env, ...options } = {}) {
  const [home, server, port] = [tempDir(), fixture(), await freePort()];
  const variables = { ...userWithManager(options), ...env };
  const file = writeConfig(
    `// Ann's\n${JSON.stringify({ port, sandbox: "off", mcpServers: { notes: server }, ...config })}`,
    join(home, "config.json"),
  );
  return {
    ...{ home, server, port, file, env: variables, origin: `http://127.0.0.1:${port}` },
    run: (args, more) => runGatehouse(args, { home, ...more, env: { ...variables, ...more?.env } }),
    saved: () => JSON.parse(readFileSync(file, "utf8").replace("// Ann's\n", "")),
    pid: () => Number(readFileSync(join(variables.HOME, "manager/pid"), "utf8")),
  };
}

describe.skipIf(process.platform === "win32")("the service", () => {
  const onLinux = test.runIf(process.platform === "linux");

  test.each([
    ["this system's manager", {}],
    ["launchd", { NODE_OPTIONS: AS_MACOS }],
  ])("under %s, up gives a URL and a code, restart lets a call finish, and down keeps the data", async (_name, env) => {
    const user = await newUser({ env });
    const up = await user.run(["up"]);
    expect([up.code, up.stdout]).toEqual([0, expect.stringContaining(`${user.origin}/mcp`)]);
    const client = await signedIn(user.origin, CODE.exec(up.stdout)[1]);
    const [first, call] = [user.pid(), client.call("notes__hold")];
    await user.server.reached("hold");
    expect(readdirSync(user.server.starts()[0].cwd)).toEqual([]);

    rmdirSync(join(user.home, "empty"));
    const restarting = user.run(["restart"]);
    await expect
      .poll(() => readFileSync(join(user.home, "logs/gatehouse.jsonl"), "utf8"), { timeout: 30_000 })
      .toContain("stopping");
    user.server.open("hold");
    expect([(await call).result.isError, (await restarting).code, isAlive(first)]).toEqual([undefined, 0, false]);
    expect((await client.call("notes__add", { a: 2, b: 3 })).value).toEqual({ sum: 5 });

    const second = user.pid();
    expect([(await user.run(["down"])).code, isAlive(second), user.saved().login]).toEqual([0, false, true]);
    expect(readdirSync(user.env.HOME, { recursive: true }).filter((name) => /gatehouse\./.test(name))).toEqual([]);
    expect((await user.run(["restart"])).stderr).toContain("no service is installed");
  });

  onLinux(
    "up saves flags and variables as the file would have them, and running it again updates the service",
    async () => {
      const [user, cwd, port] = [
        await newUser({ config: { noCompress: true }, lingers: false }),
        tempDir(),
        await freePort(),
      ];
      const flags = ["--compress", "--audit-file", "audit.jsonl", "--limit", "listTimeout=9s"];
      const { stdout } = await user.run(["up", ...flags], { cwd, env: { GATEHOUSE_TIMEOUT: "7m" } });
      expect(stdout).toContain("ends at logout");
      const { mcpServers, ...saved } = user.saved();
      expect(saved).toEqual({
        port: user.port,
        sandbox: "off",
        login: true,
        compress: true,
        timeout: "7m",
        auditFile: join(cwd, "audit.jsonl"),
        limits: { listTimeout: "9s" },
      });

      const again = await user.run(["up", "--port", String(port), "--issuer", "http://127.0.0.1:9"]);
      expect([again.code, again.stdout]).toEqual([0, expect.not.stringContaining("code")]);
      expect([user.saved().port, user.saved().login, user.saved().timeout]).toEqual([port, undefined, "7m"]);
      expect((await get(`http://127.0.0.1:${port}/healthz`)).status).toBe(200);
    },
  );

  onLinux(
    "up --tunnel prints the URL, detaches long calls and keeps the tunnel's token out of the unit, and off ends it",
    async () => {
      const engine = await standInEngine("tailscale");
      const user = await newUser({
        PATH: engine.env.PATH,
        env: { NODE_EXTRA_CA_CERTS: engine.env.NODE_EXTRA_CA_CERTS, TUNNEL_TOKEN: "made-up" },
      });
      const { stdout, stderr } = await user.run(["up", "--tunnel", "tailscale"]);
      expect(stdout, stderr).toContain(`${engine.url}/mcp`);
      expect([user.saved().detachAfter, stdout]).toEqual(["45s", expect.stringContaining("detachAfter")]);
      expect(readFileSync(join(user.env.HOME, ".config/systemd/user/gatehouse.service"), "utf8")).not.toContain(
        "made-up",
      );
      expect(statSync(join(user.home, "service.json")).mode & 0o077).toBe(0);

      expect((await user.run(["up", "--tunnel", "off"])).stdout).toContain(`${user.origin}/mcp`);
      expect(new Set(engine.runs.all().map(({ pid }) => isAlive(pid)))).toEqual(new Set([false]));
    },
  );

  onLinux("up from a later shell keeps the service's file, secret and tunnel token, until down", async () => {
    const user = await newUser();
    const other = writeConfig({ port: user.port, sandbox: "off", mcpServers: { work: fixture() } });
    const secretFile = join(tempDir(), "secret");
    writeFileSync(secretFile, "s".repeat(40));
    const env = { GATEHOUSE_SECRET_FILE: secretFile, TUNNEL_TOKEN: "made-up" };
    const first = await user.run(["up", "--config", other], { env });
    const client = await signedIn(user.origin, CODE.exec(first.stdout)[1]);
    const recorded = () => JSON.parse(readFileSync(join(user.home, "service.json"), "utf8")).env;

    expect((await user.run(["up"])).stdout).toMatch(/keeps its .*TUNNEL_TOKEN/);
    expect(recorded()).toMatchObject({ ...env, GATEHOUSE_CONFIG: other });
    expect((await client.call("work__add", { a: 2, b: 3 })).value).toEqual({ sum: 5 });
    expect((await user.run(["doctor"])).stdout).toContain(`doctor --config ${other}`);
    expect((await user.run(["remove", "notes"])).stdout).toContain(`does not have the change: it serves ${other}`);

    await user.run(["down"]);
    await user.run(["up"]);
    expect([recorded().GATEHOUSE_CONFIG, recorded().TUNNEL_TOKEN]).toEqual([user.file, undefined]);
  });

  onLinux(
    "a mistake stops the service with its cause, and an address that is not there yet is no mistake",
    async () => {
      const user = await newUser();
      await startGateway({ server: fixture(), port: user.port });
      expect(await user.run(["up"])).toMatchObject({
        code: 2,
        stderr: expect.stringMatching(/is in use.*\n.*gatehouse restart/),
      });
      expect((await user.run(["doctor"])).stdout).toMatch(/PROBLEM +service +It is installed, but does not run/);
      const exitCode = async (env) => (await user.run(["up", "--supervised", user.home], { env })).code;
      expect([await exitCode(), await exitCode({ NODE_OPTIONS: AS_MACOS })]).toEqual([2, 0]);
      writeConfig({ host: "192.0.2.1", port: 0, publicUrl: "https://gw.example", mcpServers: {} }, user.file);
      expect(await exitCode()).toBe(1);
    },
  );

  onLinux(
    "up saves nothing with no manager, from npx's cache, beside a gateway run by hand, or for a mistake",
    async () => {
      const user = await newUser();
      const before = readFileSync(user.file, "utf8");
      const cached = join(tempDir(), "_npx/1f/node_modules/mcp-gatehouse");
      for (const path of ["dist", "package.json"]) cpSync(projectPath(path), join(cached, path), { recursive: true });
      const deaf = tempDir();
      writeProgram(deaf, "systemctl", "echo Failed to connect to bus >&2; exit 1");
      const refusals = [
        [/no service manager.*Failed to connect/, await user.run(["up"], { env: { PATH: deaf } })],
        [
          /npx's cache/,
          await runProcess(process.execPath, [join(cached, "dist/cli/main.js"), "up"], {
            env: { ...user.env, GATEHOUSE_HOME: user.home },
          }),
        ],
        [/timeout/, await user.run(["up", "--timeout", "soon"])],
        [/GATEHOUSE_SECRET_FILE/, await user.run(["up"], { secret: "s".repeat(32) })],
        [/not the service/, await startGateway({ home: user.home }).then(() => user.run(["up"]))],
      ];
      for (const [cause, { code, stderr }] of refusals)
        expect([code, stderr]).toEqual([2, expect.stringMatching(cause)]);
      expect([readFileSync(user.file, "utf8"), existsSync(join(user.env.HOME, ".config"))]).toEqual([before, false]);
    },
  );

  test("doctor reads version 1 of the record, and names a Node that is gone and a command that is not on its PATH", async () => {
    const user = await newUser({ config: { mcpServers: { notes: { command: "node" } } } });
    cpSync(projectPath("test/fixtures/formats/service-1.json"), join(user.home, "service.json"));
    const { stdout } = await user.run(["doctor"]);
    expect(stdout).toMatch(/PROBLEM +service +It runs \/home\/ann\/node\/bin\/node, which is gone/);
    expect(stdout).toMatch(/PROBLEM +service +"node" is not on its PATH/);
  });
});
