import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { fixture, runGatehouse, startGateway } from "../support/index.js";
import { loadSettings } from "../support/settings.js";
import { eventually } from "./programs.js";
import { isolatedUser, TURNS } from "./real-clients.js";
import { startModel } from "./stand-in-model.js";

let gateway;
let model;
let quick;

beforeAll(async () => {
  quick = fixture("legacy", { tool: ["echo"] });
  const mcpServers = { quick, slow: fixture("legacy", { startGate: "never" }) };
  gateway = await startGateway({ config: { mcpServers, limits: { listTimeout: "3s" } } });
  model = await startModel("quick__echo", { text: "there and back" });
  // This list returns when the first listTimeout is over.
  await (await gateway.client()).request("tools/list");
  await quick.journal.waitFor({ method: "notifications/initialized" });
});

async function formFor(client) {
  const args = ["token", "--for", client, "--subject", client, "--port", String(gateway.port)];
  return (await runGatehouse(args, { secret: gateway.secret })).stdout;
}

const INSTALL = {
  "claude-code": (user, form) => user.run("sh", ["-c", form]),
  codex: (user, form) => user.write(".codex/config.toml", form),
  gemini: (user, form) =>
    user.write(".gemini/settings.json", {
      ...JSON.parse(form),
      security: { auth: { selectedType: "gemini-api-key" } },
    }),
};

test.for(Object.keys(INSTALL))(
  "%s takes its printed form and calls a tool while another server starts",
  async (client) => {
    const user = await isolatedUser({ ports: [gateway.port, model.port] });
    await INSTALL[client](user, await formFor(client));
    expect(await TURNS[client](user, model.origin)).toMatch(/The tool said: .*there and back/);
    await gateway.log.waitFor({ subject: client, method: "tools/call" });
  },
);

test.for([
  ["claude mcp add --scope user a -e KEY=value -- server -v", ".claude.json"],
  ["codex mcp add a --env KEY=value -- server -v", ".codex/config.toml"],
  ["gemini mcp add --scope user -e KEY=value a server -- -v", ".gemini/settings.json"],
])("the file that `%s` writes loads", async ([line, file]) => {
  const user = await isolatedUser({ ports: [] });
  await user.run("sh", ["-c", line]);
  const { settings } = loadSettings({ flags: { config: join(user.home, file) }, env: {} });
  expect(settings.servers).toMatchObject([{ name: "a", command: "server", args: ["-v"], env: { KEY: ["value"] } }]);
});

test("Claude Desktop's form reaches the tools through mcp-remote", async () => {
  const user = await isolatedUser({ ports: [gateway.port] });
  const { command, args, env } = JSON.parse(await formFor("claude-desktop")).mcpServers.gatehouse;
  expect([command, ...args.slice(0, 2)]).toEqual(["npx", "-y", "mcp-remote"]);
  const bridge = user.start("mcp-remote", args.slice(2), { env });
  const send = (message) => bridge.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const clientInfo = { name: "desktop", version: "1" };
  send({ id: 1, method: "initialize", params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo } });
  await eventually(() => expect(bridge.stdout).toContain("serverInfo"));
  send({ id: 2, method: "tools/call", params: { name: "quick__echo", arguments: { text: "over the bridge" } } });
  await eventually(() => expect(bridge.stdout).toContain("over the bridge"));
});

test("a client's network has loopback alone, and its environment is cleared", async () => {
  const user = await isolatedUser({ ports: [] });
  const seen = await user.run("node", [
    "-p",
    "JSON.stringify([Object.keys(os.networkInterfaces()), Object.keys(process.env).sort()])",
  ]);
  expect(JSON.parse(seen)).toEqual([["lo"], ["HOME", "PATH", "PWD"]]);
});
