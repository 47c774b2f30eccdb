import { Agent } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { openClient, postForResult, rpc } from "../harness/client.mjs";
import { planGatehouse } from "../harness/gatehouse.mjs";
import { CACHE, ROOT } from "../harness/places.mjs";
import { interleave, timesTable } from "../harness/rounds.mjs";
import { Service } from "../harness/service.mjs";
import { figure } from "../harness/tables.mjs";
import { openLink } from "../harness/uplink.mjs";
import { packageProgram } from "./packages.mjs";

const TOOLS = 150;
const WARM_LISTS = 20;
const START_LIMIT_MS = 120_000;

const SERVERS = {
  browser: ["@playwright/mcp", "--caps", "vision,devtools,network,storage,testing"],
  notion: ["@notionhq/notion-mcp-server"],
  github: ["@modelcontextprotocol/server-github"],
  files: ["@modelcontextprotocol/server-filesystem", ROOT],
  everything: ["@modelcontextprotocol/server-everything", "stdio"],
};

/** Each is only asked for its list, in a sandbox with no network. */
function realServer([name, ...args]) {
  return { command: process.execPath, args: [packageProgram(name), ...args], sandbox: { read: [ROOT, CACHE] } };
}

const listTools = (client, agent) => postForResult(client, rpc(client, 2, "tools/list"), agent);

/** A list leaves out the servers that are still starting. */
async function warmUp(client) {
  const deadline = performance.now() + START_LIMIT_MS;
  for (let whole = 0; whole < WARM_LISTS; await sleep(50)) {
    const { length } = (await listTools(client)).result.tools;
    if (length === TOOLS) whole++;
    else if (performance.now() > deadline) throw new Error(`The servers list ${length} tools, and not ${TOOLS}.`);
  }
}

export async function measureSlowList({ rounds }) {
  const mcpServers = Object.fromEntries(Object.entries(SERVERS).map(([name, words]) => [name, realServer(words)]));
  const plan = await planGatehouse({ config: { mcpServers }, flags: ["--compress"] });
  const service = await Service.start(plan);
  const direct = await openClient(service.url, { token: plan.tokens[0] });
  await warmUp(direct);
  const link = await openLink(plan.port);
  const url = new URL(`http://127.0.0.1:${link.address().port}/mcp`);
  const bytes = {};

  async function connectAndList(encoding) {
    const client = { ...direct, url, headers: { ...direct.headers, "accept-encoding": encoding } };
    const agent = new Agent({ keepAlive: true });
    const startedAt = performance.now();
    await postForResult(client, rpc(client, 1, "server/discover"), agent);
    const { result, headers } = await listTools(client, agent);
    const ms = performance.now() - startedAt;
    agent.destroy();
    if (result.tools.length !== TOOLS) throw new Error(`The list had ${result.tools.length} tools.`);
    bytes[encoding] = figure(Number(headers["content-length"]));
    return ms;
  }

  const times = await interleave(["gzip", "identity"], rounds, connectAndList);
  link.close();
  await service.stop();
  return {
    ratios: times.gzip.map((ms, round) => ms / times.identity[round]),
    details: `${timesTable(times)}\n\nThe list takes ${bytes.identity} bytes, and ${bytes.gzip} with gzip.`,
  };
}
