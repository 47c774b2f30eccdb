import { writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { fixture, officialClient, runGatehouse, runProcess, startGateway, tempDir } from "../../support/index.js";

let gateway;

beforeAll(async () => {
  gateway = await startGateway({ config: { mcpServers: { "my files": { ...fixture(), workers: 1 } } } });
});

const token = (...flags) =>
  runGatehouse(["token", "--port", String(gateway.port), ...flags], { secret: gateway.secret, env: { USER: "ann" } });

/** Runs a printed command in a shell, and gives the arguments that `program` got. */
async function argumentsOf(program, line) {
  const folder = tempDir();
  writeFileSync(join(folder, program), `#!/bin/sh\nprintf '%s\\n' "$@"\n`, { mode: 0o755 });
  const { stdout } = await runProcess("sh", ["-c", line], { env: { PATH: folder + delimiter + process.env.PATH } });
  return stdout.trimEnd().split("\n");
}

async function toolsAt(url, authorization) {
  const client = await officialClient("legacy", url, { token: authorization.replace("Bearer ", "") });
  return (await client.listTools()).tools.map(({ name }) => name);
}

const BEARER = { Authorization: expect.stringMatching(/^Bearer \S+$/) };

test("Cursor's configuration connects, as the user at the terminal", async () => {
  const config = JSON.parse((await token("--for", "cursor")).stdout);
  expect(config).toEqual({ mcpServers: { gatehouse: { url: gateway.url, headers: BEARER } } });
  const { url, headers } = config.mcpServers.gatehouse;
  expect(await toolsAt(url, headers.Authorization)).toContain("my_files__echo");
  await gateway.log.waitFor({ subject: "ann", method: "tools/list" });
});

test("VS Code's configuration for one server connects to that server's route", async () => {
  const config = JSON.parse((await token("--for", "vscode", "--server", "my files")).stdout);
  expect(config).toEqual({ servers: { my_files: { type: "http", url: gateway.urlOf("my files"), headers: BEARER } } });
  const { url, headers } = config.servers.my_files;
  expect(await toolsAt(url, headers.Authorization)).toContain("echo");
});

test("Claude Code's command has the name and URL before the header", async () => {
  const words = await argumentsOf("claude", (await token("--for", "claude-code", "--subject", "bob")).stdout);
  expect(words.slice(0, -1)).toEqual(["mcp", "add", "--transport", "http", "gatehouse", gateway.url, "--header"]);
  expect(await toolsAt(gateway.url, words.at(-1).replace("Authorization: ", ""))).toContain("my_files__echo");
});

test("curl's command makes a request that lists the tools", async () => {
  const [url, ...words] = await argumentsOf("curl", (await token("--for", "curl")).stdout);
  const after = (flag) => words.filter((_, index) => words[index - 1] === flag);
  const headers = after("-H").map((header) => header.split(": "));
  const { result } = await (await fetch(url, { method: "POST", headers, body: after("-d")[0] })).json();
  expect(result.tools.map(({ name }) => name)).toContain("my_files__echo");
});

test.for([[["--no-auth"]], [["--issuer", "https://issuer.example"]]])(
  "with %j the configuration has no token",
  async ([flags]) => {
    const { stdout } = await token("--for", "cursor", ...flags);
    expect(JSON.parse(stdout)).toEqual({ mcpServers: { gatehouse: { url: gateway.url } } });
  },
);

test("opencode's configuration connects", async () => {
  const config = JSON.parse((await token("--for", "opencode")).stdout);
  expect(config).toEqual({ mcp: { gatehouse: { type: "remote", url: gateway.url, headers: BEARER } } });
  expect(await toolsAt(gateway.url, config.mcp.gatehouse.headers.Authorization)).toContain("my_files__echo");
});

test("mcp-remote is told to allow plain HTTP beyond localhost", async () => {
  const { stdout } = await token("--for", "claude-desktop", "--public-url", "http://gw.internal");
  expect(JSON.parse(stdout).mcpServers.gatehouse.args).toContain("--allow-http");
});

test("of a flag that is given twice the last counts, with a notice unless it is repeatable", async () => {
  const { stdout, stderr } = await token("--subject", "ann", "--subject=bob", "--scope", "a", "--scope", "b");
  expect(JSON.parse(Buffer.from(stdout.split(".")[1], "base64url")).sub).toBe("bob");
  expect(stderr).toBe("gatehouse: --subject is given more than once. The last value counts.\n");
});

test("a repeated --scope adds to the scopes", async () => {
  const { stdout } = await token("--subject", "ann", "--scope", "read write", "--scope", "admin");
  expect(JSON.parse(Buffer.from(stdout.split(".")[1], "base64url")).scope).toBe("read write admin");
});

test.for([
  [[], /--subject/],
  [["--for", "emacs"], /claude-code, claude-desktop, codex, cursor, gemini, opencode, vscode, curl/],
  [["--admin", "--subject", "ann"], /cannot be used with/],
  [["--subject", "ann", "--server", ""], /name is empty/],
  [["--admin", "--ttl", "soon"], /not a duration/],
])("token %j is refused with its cause", async ([flags, cause]) => {
  expect(await token(...flags)).toMatchObject({ code: 2, stdout: "", stderr: expect.stringMatching(cause) });
});
