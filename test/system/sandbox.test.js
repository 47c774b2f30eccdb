import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { reload } from "../core/security/setup.js";
import {
  projectPath,
  runGatehouse,
  serverArgs,
  startGateway,
  tempDir,
  underShell,
  writeConfig,
} from "../support/index.js";
import { actingAs, seeker } from "../support/seeker.js";
import { run } from "./programs.js";

const textOf = (path) => readFileSync(path, "utf8");

function plant(folder, name, text = "mark", mode = 0o644) {
  const path = join(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode });
  return path;
}

/** A PATH on which `program` is a shell script. */
const pathWith = (program, script, rest = process.env.PATH) =>
  dirname(plant(tempDir(), program, `#!/bin/sh\n${script}\n`, 0o755)) + delimiter + rest;

const FORMS = [
  ["minimal", () => "minimal"],
  ["with lists", (project) => ({ write: [project, projectPath("")] })],
];

test.each(FORMS)("%s: masks hold through links, moves, a rotation and two saves", async (_form, sandboxFor) => {
  const project = tempDir();
  const envFile = plant(project, "deep/er/keys.env", "KEY=mark");
  const auditFile = plant(project, "logs/audit.jsonl", "");
  mkdirSync(join(project, "home"), { mode: 0o700 });
  plant(project, "home/secret.json");
  symlinkSync("deep", join(project, "shortcut"));
  const mcpServers = { boxed: seeker(sandboxFor(project)), other: { ...seeker(), envFile, lazy: true } };
  const gateway = await startGateway({ config: { mcpServers, auditFile }, home: join(project, "home") });
  const act = await actingAs(gateway, "boxed");

  for (const path of [envFile, join(project, "shortcut/er/keys.env"), join(project, "home/secret.json"), auditFile]) {
    expect(await act("read", { path }), path).toBeUndefined();
    expect(await act("append", { path, text: "x" }), path).toBeUndefined();
    expect(await act("hardLink", { from: path, to: `${path}.link` }), path).toBeUndefined();
  }
  for (const name of ["deep", "deep/er", "home", "logs"])
    expect(await act("move", { from: join(project, name), to: join(project, `${name}2`) }), name).toBeUndefined();
  for (const path of ["dist/cli/main.js", "node_modules", "package.json"].map(projectPath))
    expect(await act("mayWrite", { path }), path).toBeUndefined();
  expect(await act("mayWrite", { path: "/proc/sys/kernel/core_pattern" })).toBeUndefined();
  // Its own files still move in and out of the folders that cannot.
  expect(await act("move", { from: plant(project, "deep/er/notes"), to: join(project, "notes") })).toBe(true);

  const { started } = await act("self");
  for (const text of ["KEY=second", "KEY=third"]) writeConfig(text, envFile);
  expect(await act("read", { path: envFile })).toBeUndefined();
  expect((await act("self")).started).not.toBe(started);
  renameSync(auditFile, `${auditFile}.1`);
  expect(await act("append", { path: auditFile, text: "forged" })).toBeUndefined();
  expect(await act("append", { path: join(project, "logs/own"), text: "x" })).toBe(true);
  rmSync(envFile);
  expect(await act("append", { path: envFile, text: "KEY=forged" })).toBeUndefined();
});

test("a file in the gateway's home can be saved without replacing a worker, and a new envFile is hidden", async () => {
  const home = tempDir();
  const boxed = seeker("minimal");
  const gateway = await startGateway({
    configFile: writeConfig({ mcpServers: { boxed } }, join(home, "mcp.json")),
    home,
  });
  const act = await actingAs(gateway, "boxed");
  const { started } = await act("self");
  await reload(gateway, { mcpServers: { boxed }, revoked: { subjects: "nobody" } });
  expect((await act("self")).started).toBe(started);

  const envFile = plant(tempDir(), ".env", "KEY=mark");
  expect(await act("read", { path: envFile })).toBe("KEY=mark");
  await reload(gateway, { mcpServers: { boxed, other: { ...seeker(), envFile } } });
  expect(await act("read", { path: envFile })).toBeUndefined();
});

test("with lists, nothing is written in vain, homes are apart, and variables stay off the command line", async () => {
  const [project, elsewhere] = [tempDir(), tempDir()];
  const book = plant(project, "shelf/books/one");
  const boxed = { ...seeker({ write: [project], read: [dirname(book)] }), env: { "api.key": "key-mark" } };
  const config = { mcpServers: { boxed, twin: boxed, minimal: seeker("minimal") } };
  const gateway = await startGateway({ config, env: { XDG_CONFIG_HOME: elsewhere } });
  const act = await actingAs(gateway, "boxed");

  const { home, env } = await act("self");
  expect(env["api.key"]).toBe("key-mark");
  expect(env.XDG_CONFIG_HOME).toBeUndefined();
  const { workerPid } = await gateway.log.waitFor({ msg: "worker ready", server: "boxed" });
  expect(textOf(`/proc/${workerPid}/cmdline`) + textOf(`/proc/${workerPid}/environ`)).not.toContain("key-mark");

  for (const path of ["/notes", book, join(gateway.home, "notes")])
    expect(await act("append", { path, text: "x" }), path).toBeUndefined();
  expect(await act("move", { from: join(project, "shelf"), to: join(project, "moved") })).toBeUndefined();
  expect(await act("exitCodeOf", { command: "unshare", args: ["--user", "true"] })).toBe(1);

  const path = join(home, "notes");
  await act("append", { path, text: "mine" });
  expect(textOf(path)).toBe("mine");
  for (const other of ["twin", "minimal"])
    expect(await (await actingAs(gateway, other))("read", { path })).toBeUndefined();
});

test("a command is found through its link, its package and its interpreter, and its neighbours are not shown", async () => {
  const prefix = tempDir();
  const { args } = seeker();
  plant(prefix, "lib/node_modules/dependency/index.mjs", textOf(args[0]));
  plant(prefix, "lib/node_modules/server/cli.mjs", '#!/usr/bin/env node\nimport "dependency/index.mjs";', 0o755);
  const neighbour = plant(prefix, "bin/neighbour");
  symlinkSync("../lib/node_modules/server/cli.mjs", join(prefix, "bin/server"));
  const boxed = { command: "server", env: { PATH: dirname(neighbour) + delimiter + process.env.PATH }, sandbox: {} };
  const act = await actingAs(await startGateway({ config: { mcpServers: { boxed } } }), "boxed");
  expect(await act("read", { path: neighbour })).toBeUndefined();
});

test("a link that a server has made does not widen its successor's sandbox", async () => {
  const [project, elsewhere] = [tempDir(), tempDir()];
  const path = plant(elsewhere, "notes");
  const { command, args, sandbox } = seeker({ write: [project, join(project, "later")] });
  const script = plant(project, "bin/server", `#!/bin/sh\nexec '${command}' '${args[0]}'\n`, 0o755);
  const boxed = { command: script, sandbox: { ...sandbox, read: [...sandbox.read, command] } };
  const first = await startGateway({ config: { mcpServers: { boxed } } });
  const act = await actingAs(first, "boxed");
  for (const name of ["later", "lib"])
    expect(await act("symlink", { from: elsewhere, to: join(project, name) })).toBe(true);
  expect(await (await actingAs(await first.restart(), "boxed"))("read", { path })).toBeUndefined();
});

test("VS Code's sandboxEnabled confines a server by its rules", async () => {
  const project = tempDir();
  const [notes, keys, out] = [plant(project, "notes"), plant(project, "keys"), dirname(plant(project, "out/file"))];
  const boxed = { ...seeker(), sandboxEnabled: true, sandbox: { filesystem: { allowWrite: [out], denyRead: [keys] } } };
  const configFile = plant(project, ".vscode/mcp.json", JSON.stringify({ servers: { boxed } }));
  const act = await actingAs(await startGateway({ configFile }), "boxed");
  const reads = [notes, keys, plant(tempDir(), "elsewhere")].map((path) => act("read", { path }));
  const writes = [join(out, "file"), notes].map((path) => act("append", { path, text: "x" }));
  expect(await Promise.all([...reads, ...writes])).toEqual(["mark", undefined, undefined, true, undefined]);
});

test("a server under a shell that dies first still gets end of input, one SIGTERM and time to clean up", async () => {
  const farewell = plant(tempDir(), "farewell", "");
  const server = underShell(seeker(undefined, "--farewell", farewell));
  const gateway = await startGateway({ server, flags: ["--sandbox", "minimal", "--dialect", "legacy"] });
  await gateway.log.waitFor({ msg: "worker ready" });
  await gateway.stop();
  expect(textOf(farewell)).toBe("end of input\nSIGTERM\ncleaned up\n");
});

test.each([
  ["fails", 'echo "bwrap: No permissions to create new namespace" >&2', "No permissions"],
  ["confines nothing", 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "a hidden file could be read"],
])("where bwrap %s, a server that asked for a sandbox never runs", async (_how, script, cause) => {
  const ran = join(tempDir(), "ran");
  const args = ["--port", "0", "--sandbox", "minimal", ...serverArgs({ command: "touch", args: [ran] })];
  const { code, stderr } = await runGatehouse(args, { env: { PATH: pathWith("bwrap", script) } });
  expect(stderr).toMatch(new RegExp(`gatehouse: .*bubblewrap.*${cause}`));
  expect([code, existsSync(ran)]).toEqual([2, false]);
});

test("by default the gateway's home is hidden, and what the owner's shell and desktop run is read-only", async () => {
  const [HOME, home] = [tempDir(), tempDir()];
  const guarded = [
    ".bashrc",
    ".ssh/authorized_keys",
    ".config/autostart/a.desktop",
    ".config/systemd/user/a.service",
    ".config/zsh/.zshrc",
  ];
  const [bashrc, ...others] = guarded.map((name) => plant(HOME, name));
  const act = await actingAs(await startGateway({ server: seeker(), home, env: { HOME }, defaults: true }));
  expect(await act("read", { path: plant(home, "planted") })).toBeUndefined();
  expect(await act("read", { path: bashrc })).toBe("mark");
  for (const path of [bashrc, ...others, join(HOME, ".config/autostart/new.desktop")])
    expect(await act("append", { path, text: "x" }), path).toBeUndefined();
  expect(await act("move", { from: join(HOME, ".config"), to: join(HOME, "moved") })).toBeUndefined();

  // The owner's other files come and go in the same folder, in numbers that end its watch.
  const { started } = await act("self");
  for (let index = 0; index < 30; index++) writeConfig("", join(HOME, "notes"));
  expect((await act("self")).started).toBe(started);
  writeConfig("saved", bashrc);
  expect(await act("append", { path: bashrc, text: "x" })).toBeUndefined();
  writeConfig("saved again", bashrc);
  expect(await act("append", { path: bashrc, text: "x" })).toBeUndefined();
});

test("git finds a project clean though its .mcp.json is read-only", async () => {
  const project = tempDir();
  const configFile = writeConfig({ mcpServers: { boxed: seeker() } }, join(project, ".mcp.json"));
  await run("sh", ["-c", `cd '${project}' && git init -q && git add .mcp.json`]);
  const act = await actingAs(await startGateway({ configFile, defaults: true }), "boxed");
  expect(await act("exitCodeOf", { command: "git", args: ["diff", "--quiet"] })).toBe(0);
  expect(await act("append", { path: configFile, text: " " })).toBeUndefined();
});

test("a client's settings that are made while a server runs become read-only as their rules take effect", async () => {
  const project = tempDir();
  const configFile = writeConfig({ mcpServers: { boxed: seeker() } }, join(project, ".mcp.json"));
  const gateway = await startGateway({ configFile, defaults: true });
  const act = await actingAs(gateway, "boxed");
  await act("self");
  const path = join(project, ".claude/settings.local.json");
  mkdirSync(dirname(path));
  writeConfig({ permissions: { deny: ["mcp__boxed__move"] } }, path);
  expect((await runGatehouse(["reload"], gateway)).code).toBe(0);
  expect(await act("append", { path, text: " " })).toBeUndefined();
  expect(await act("read", { path })).toContain("deny");
});

test("a configuration in a folder of its own can be saved by an editor without replacing a worker", async () => {
  const folder = tempDir();
  const [backup] = ["gatehouse.json~", ".gatehouse.json.swp", "#gatehouse.json#"].map((name) => plant(folder, name));
  const configFile = writeConfig({ mcpServers: { boxed: seeker() } }, join(folder, "gatehouse.json"));
  const gateway = await startGateway({ configFile, defaults: true });
  const act = await actingAs(gateway, "boxed");
  const { started } = await act("self");
  expect(await act("read", { path: backup })).toBeUndefined();
  await reload(gateway, { mcpServers: { boxed: { ...seeker(), timeout: "9s" }, added: seeker() } });
  expect(await act("read", { path: gateway.configFile })).toBeUndefined();
  expect((await act("self")).started).toBe(started);
});

test("that folder stays open to a server that is to make a file in it", async () => {
  const folder = tempDir();
  const path = join(folder, "memory.json");
  const configFile = writeConfig(
    { mcpServers: { boxed: { ...seeker(), env: { MEMORY: path } } } },
    join(folder, "gatehouse.json"),
  );
  const act = await actingAs(await startGateway({ configFile, defaults: true }), "boxed");
  expect([await act("append", { path, text: "x" }), await act("read", { path: configFile })]).toEqual([
    true,
    undefined,
  ]);
});

test("each form is tested with its own flags", async () => {
  const real = (await run("sh", ["-c", "command -v bwrap"])).stdout.trim();
  const flags = join(tempDir(), "flags");
  const old = `cat <&3 >${flags}.$$; ! grep -qa disable-userns ${flags}.$$ && exec ${real} "$@" 3<${flags}.$$`;
  const config = { mcpServers: { minimal: seeker(), listed: seeker({}) } };
  const gateway = await startGateway({ config, defaults: true, env: { PATH: pathWith("bwrap", old) } });
  expect(await (await actingAs(gateway, "minimal"))("read", { path: gateway.configFile })).toBeUndefined();
  await expect
    .poll(async () => (await runGatehouse(["status"], gateway)).stdout, { timeout: 30_000 })
    .toContain("self-test");
  expect((await (await gateway.client()).call("listed__self")).error.message).toContain("self-test");
});

test("with lists, a failed start names the path or the network that it probably lacks", async () => {
  const desk = tempDir();
  const mcpServers = {
    path: { command: "ls", args: [desk], sandbox: {} },
    network: {
      command: "npx",
      args: ["-y", "made-up"],
      env: { npm_config_registry: "http://127.0.0.1:1" },
      sandbox: {},
    },
  };
  const client = await (await startGateway({ config: { mcpServers } })).client();
  expect((await client.call("path__any")).error.message).toContain(`does not list "${desk}"`);
  expect((await client.call("network__any")).error.message).toContain("has no network");
});

test("by default, a failed start names the hidden file that the server was given", async () => {
  const home = tempDir();
  const path = plant(home, "secrets/account.json");
  const mcpServers = {
    script: { command: plant(home, "server", "#!/bin/sh\n", 0o755) },
    key: { command: "sh", args: ["-c", 'cat "$ACCOUNT"'], env: { ACCOUNT: path } },
  };
  const client = await (await startGateway({ config: { mcpServers }, home, defaults: true })).client();
  expect((await client.call("script__any")).error.message).toContain(`hides "${mcpServers.script.command}"`);
  expect((await client.call("key__any")).error.message).toContain(`hides "${path}"`);
});

test("the homes of version 1 are found, and one that was shared by default is copied for each caller", async () => {
  const [home, configFile] = [tempDir(), join(tempDir(), "mcp.json")];
  const { server, shared, ofAnn } = JSON.parse(textOf(projectPath("test/fixtures/formats/homes-v1.json")));
  const digest = createHash("sha256").update(server.identity.replace("CONFIG", configFile)).digest("hex");
  const folder = join(home, "homes", server.folder.replace("DIGEST", digest.slice(0, 32)));
  plant(folder, `${shared}/notes`, "everybody's");
  plant(folder, `${ofAnn}/notes`, "ann's");
  writeConfig({ mcpServers: { [server.name]: seeker({}) } }, configFile);
  const gateway = await startGateway({ configFile, home, defaults: true });
  const notesOf = async (subject) => {
    const act = await actingAs(gateway, server.name, subject);
    const path = join((await act("self")).home, "notes");
    await act("append", { path, text: ` ${subject}` });
    return act("read", { path });
  };
  expect([await notesOf("ann"), await notesOf("bob"), await notesOf("cat")]).toEqual([
    "ann's ann",
    "everybody's bob",
    "everybody's cat",
  ]);
});

test("check and doctor confine a server as the gateway does", async () => {
  const home = tempDir();
  const script = `cat '${plant(home, "planted")}' && exit 1; exec "$0" "$@"`;
  const { command, args } = seeker();
  const mcpServers = { boxed: { command: "sh", args: ["-c", script, command, ...args], dialect: "legacy" } };
  const config = ["--config", writeConfig({ mcpServers })];
  expect((await runGatehouse(["check", ...config], { home })).code).toBe(0);
  expect((await runGatehouse(["doctor", ...config], { home })).stdout).toContain('bubblewrap confines "boxed"');
});
