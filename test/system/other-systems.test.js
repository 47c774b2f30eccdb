// What can be shown of macOS and Windows with their own tools' builds for Linux.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { agentText } from "../../src/features/service/launchd.ts";
import { taskText } from "../../src/features/service/scheduled-task.ts";
import { curlCommand } from "../../src/owner/client-configs.ts";
import { shellCommand } from "../../src/platform/shell.ts";
import { LIST_PROCESSES, readProcesses } from "../../src/platform/windows-tree.ts";
import { fixture, projectPath, startGateway, tempDir, writeConfig } from "../support/index.js";
import { commandsOf, newAccount, signedIn } from "../support/reader.js";
import { standInEngine } from "../support/tunnel.js";
import { run } from "./programs.js";

const QUIET = {
  POWERSHELL_TELEMETRY_OPTOUT: "1",
  POWERSHELL_UPDATECHECK: "Off",
  DOTNET_SYSTEM_GLOBALIZATION_INVARIANT: "1",
};
const pwsh = (script) => [
  "pwsh",
  ["-NoProfile", "-Command", `$ErrorActionPreference = 'Stop'; ${script}; exit $LASTEXITCODE`],
];
const runPwsh = async (script, env) => (await run(...pwsh(script), { env: { ...QUIET, ...env } })).stdout;

/** A folder for the PATH, in which `name` is the script that npm writes for PowerShell. */
async function npmShim(name, program) {
  const folder = tempDir();
  const shim = createRequire(projectPath(".cache/node-24/lib/node_modules/npm/"))("cmd-shim");
  await shim(program, join(folder, "shim"));
  writeFileSync(join(folder, `${name}.ps1`), readFileSync(join(folder, "shim.ps1")), { mode: 0o755 });
  return folder;
}

test("the README's PowerShell commands work through npm's shim", { timeout: 180_000 }, async () => {
  const commands = commandsOf("README.md", "powershell");
  expect(commands.length).toBeGreaterThan(0);
  const account = await newAccount(await standInEngine("tailscale"));
  rmSync(join(account.bin, "gatehouse"));
  const bin = await npmShim("gatehouse", projectPath("dist/cli/main.js"));
  const env = { ...QUIET, ...account.env, PATH: bin + delimiter + account.env.PATH };
  mkdirSync(join(account.cwd, ".gatehouse"), { mode: 0o700 });
  writeConfig({ sandbox: "off", mcpServers: { files: fixture() } }, join(account.cwd, ".gatehouse/config.json"));

  let output;
  for (const line of commands) output = await run(...pwsh(line), { cwd: account.cwd, env });
  const client = await signedIn(`http://127.0.0.1:${env.GATEHOUSE_PORT}`, output.stdout.trim());
  expect((await client.call("everything__echo", { message: "hello" })).text).toContain("Echo: hello");
});

test("a command that we quote for PowerShell reaches its program word for word", async () => {
  const program = join(tempDir(), "show.js");
  writeFileSync(program, "#!/usr/bin/env node\nconsole.log(JSON.stringify(process.argv.slice(2)))");
  const words = [
    "--only",
    "a,b",
    "--",
    "-a.b",
    "it's",
    "it\u2019s",
    "$HOME `n",
    "C:\\My Files",
    "@all",
    "1e3",
    "010",
    "1kb",
    "http://a:1/b?c=d&e",
  ];
  const PATH = (await npmShim("show", program)) + delimiter + process.env.PATH;
  expect(JSON.parse(await runPwsh(shellCommand(["show", ...words], "win32"), { PATH }))).toEqual(words);
});

test("the curl command for PowerShell lists the tools", async () => {
  const gateway = await startGateway({ server: fixture() });
  const command = curlCommand(gateway.url, await gateway.token(), "win32");
  expect(await runPwsh(`Set-Alias curl.exe curl; ${command}`)).toContain('"echo"');
});

test("the script that lists Windows' processes prints what we read", async () => {
  const standIn =
    "function Get-CimInstance { [pscustomobject]@{ ProcessId = 8; ParentProcessId = 4; CreationDate = [datetime]'2026-01-01T00:00:00Z' } }";
  expect(readProcesses(await runPwsh(`${standIn}; ${LIST_PROCESSES}`))).toEqual([
    { pid: 8, parent: 4, startedAt: Date.UTC(2026, 0) },
  ]);
});

test("the LaunchAgent is a property list, whatever its paths hold", async () => {
  const [agent, binary] = ["agent.plist", "binary.plist"].map((name) => join(tempDir(), name));
  writeFileSync(
    agent,
    agentText({ command: ["/opt/R&D <1>/node", "main.js"], env: { PATH: "/bin" }, cwd: "/", stopSeconds: 40 }),
  );
  await run("plistutil", ["-i", agent, "-f", "bin", "-o", binary]);
  expect(readFileSync(binary, "latin1")).toMatch(/^bplist.*ProgramArguments.*\/opt\/R&D <1>\/node/s);
});

test("the Scheduled Task is XML that holds its command, whatever its paths hold", async () => {
  const file = join(tempDir(), "task.xml");
  const service = { command: ["C:\\R&D <1>\\node.exe", "up", "D:\\"], env: {}, cwd: "D:\\empty", stopSeconds: 40 };
  writeFileSync(file, `\uFEFF${taskText(service, "S-1-5-21-1")}`, "utf16le");
  const shown = await runPwsh(`([xml](Get-Content -Raw ${file})).Task.Actions.Exec.Arguments`);
  expect(shown.trim()).toBe('--headless "C:\\R&D <1>\\node.exe" "up" "D:\\\\"');
});

test("the workflow passes actionlint, and runs npm test on three systems", async () => {
  const file = projectPath(".github/workflows/test.yml");
  await run("actionlint", [file]);
  expect(readFileSync(file, "utf8")).toMatch(/ubuntu-latest, macos-latest, windows-latest.*run: npm test/s);
});
