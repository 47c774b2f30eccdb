// The client that the suite's auth/ scenarios run: a gateway with the scenario's server as a remote one, a caller, and
// an owner who runs `gatehouse login` whenever a call asks for that.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
/** The scenario compares the id, and never fetches it. */
const CLIENT_DOCUMENT = "https://conformance-test.local/client-metadata.json";
const MOST_LOGINS = 3;

const { MCP_CONFORMANCE_SCENARIO: scenario, MCP_CONFORMANCE_CONTEXT: context = "{}" } = process.env;
const { client_id, client_secret } = JSON.parse(context);
const oauth = { clientId: scenario === "auth/basic-cimd" ? CLIENT_DOCUMENT : client_id, clientSecret: client_secret };
const home = mkdtempSync(join(tmpdir(), "gatehouse-"));
const env = { PATH: process.env.PATH, GATEHOUSE_HOME: home };
const config = { port: 0, noAuth: true, sandbox: "off", remoteServers: true };
writeFileSync(
  join(home, "config.json"),
  JSON.stringify({ ...config, mcpServers: { far: { url: process.argv[2], oauth } } }),
);

async function logIn() {
  const login = spawn(process.execPath, [MAIN, "login", "far"], { env, stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(login, "exit");
  for await (const line of createInterface(login.stdout)) {
    if (!line.startsWith("http")) continue;
    const { headers } = await fetch(line, { redirect: "manual" });
    await fetch(headers.get("location"));
  }
  if ((await exited)[0] !== 0) throw new Error("The sign-in was refused.");
}

let logins = 0;

async function request(port, method, params = {}) {
  const version = "2026-07-28";
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": version,
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  const response = await fetch(`http://127.0.0.1:${port}/servers/far/mcp`, {
    method: "POST",
    headers: {
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
      "mcp-protocol-version": version,
      "mcp-method": method,
      ...(params.name && { "mcp-name": params.name }),
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } }),
  });
  const { error } = await response.json();
  if (!error) return;
  if (error.data?.reason !== "remote_login_required" || logins++ === MOST_LOGINS) throw new Error(error.message);
  await logIn();
  await request(port, method, params);
}

const gateway = spawn(process.execPath, [MAIN], { env, stdio: ["ignore", "ignore", "pipe"] });
const exited = once(gateway, "exit");
try {
  const port = await new Promise((resolve, reject) => {
    exited.then(() => reject(new Error("The gateway did not start.")));
    createInterface(gateway.stderr).on("line", (line) => {
      console.error(line);
      if (line.includes('"msg":"listening"')) resolve(JSON.parse(line).port);
    });
  });
  await request(port, "tools/list");
  await request(port, "tools/call", { name: "test-tool", arguments: {} });
} finally {
  gateway.kill();
  await exited;
  rmSync(home, { recursive: true, force: true });
}
