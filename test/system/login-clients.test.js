import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { fixture, projectPath } from "../support/index.js";
import { commandsOf, Reader } from "../support/reader.js";
import { eventually } from "./programs.js";
import { isolatedUser, TURNS } from "./real-clients.js";
import { startModel } from "./stand-in-model.js";

const ORIGIN = "http://127.0.0.1:8080";
const ENDPOINT = `${ORIGIN}/mcp`;

// The gateway shares the client's network, where it cannot fetch the client's document and must use its own copy.
const BESIDE_GATEWAY = `
  "$NODE" "$MAIN" --login --config gatehouse.json 2>>gateway.log &
  until curl -sf -o /dev/null ${ORIGIN}/readyz; do kill -0 $! || exit; sleep 0.1; done
  exec "$@"`;

let model;

beforeAll(async () => {
  model = await startModel("one__echo", { text: "signed in" });
});

/** Each of this user's programs runs beside a new gateway process, on one home. */
async function userWithGateway() {
  const BROWSER = projectPath("test/system/owner-at-browser.mjs");
  const env = { BROWSER, NODE: process.execPath, MAIN: projectPath("dist/cli/main.js") };
  const user = await isolatedUser({ ports: [model.port], env });
  user.write("gatehouse.json", { mcpServers: { one: fixture("modern", { tool: ["echo"] }) }, workers: 1 });
  const beside = (how) => (command, args, options) =>
    how("sh", ["-c", BESIDE_GATEWAY, "sh", command, ...args], options);
  const log = () => readFileSync(join(user.home, "gateway.log"), "utf8");
  return { ...user, start: beside(user.start), run: beside(user.run), runAlone: user.run, log };
}

test("Claude Code signs in by its document, and calls a tool", async () => {
  const user = await userWithGateway();
  const commands = commandsOf("README.md").filter((line) => line.startsWith("claude "));
  const reader = new Reader("README.md", { commands, words: { MCP_URL: ENDPOINT } });
  await user.runAlone("sh", ["-c", reader.take("mcp add")]);
  // The command wants a terminal, whose input stays open.
  const login = user.start("script", ["-qec", reader.take("mcp login"), "/dev/null"]);
  await eventually(() => expect(login.stdout).toContain("Authenticated"));
  await login.stop();
  expect(await TURNS["claude-code"](user, model.origin)).toMatch(/The tool said: .*signed in/);
  expect(user.log()).toMatch(/claude-code-client-metadata.*"claude-\w+","method":"tools\/call"/s);
});

test("Codex signs in by its document, and calls a tool", async () => {
  const user = await userWithGateway();
  user.write(
    ".codex/config.toml",
    `mcp_oauth_credentials_store = "file"\n[mcp_servers.gatehouse]\nurl = "${ENDPOINT}"\n`,
  );
  await user.run("codex", ["mcp", "login", "gatehouse"]);
  expect(await TURNS.codex(user, model.origin)).toMatch(/The tool said: .*signed in/);
  expect(user.log()).toMatch(/codex\/client\.json.*"codex-\w+","method":"tools\/call"/s);
});

test("mcp-remote registers, signs in, and calls a tool", async () => {
  const bridge = (await userWithGateway()).start("mcp-remote", [ENDPOINT]);
  const send = (message) => bridge.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const clientInfo = { name: "desktop", version: "1" };
  send({ id: 1, method: "initialize", params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo } });
  await eventually(() => expect(bridge.stdout, bridge.stderr).toContain("serverInfo"));
  send({ id: 2, method: "tools/call", params: { name: "one__echo", arguments: { text: "over the bridge" } } });
  await eventually(() => expect(bridge.stdout).toContain("over the bridge"));
});
