// What a gateway costs a laptop while nobody calls it. It runs as `gatehouse up --tunnel` leaves it.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { cleanUp } from "../test/support/cleanup.js";
import { OAuthClient } from "../test/support/login.js";
import { standInEngine, trustEdge } from "../test/support/tunnel.js";
import { openClient, post, toolCall } from "./harness/client.mjs";
import { runGatehouse } from "./harness/gatehouse.mjs";
import { ROOT, scratchFile, serverCommand } from "./harness/places.mjs";
import { scheduling } from "./harness/process-table.mjs";
import { freePort, Service } from "./harness/service.mjs";
import { machine, targetsTable } from "./harness/tables.mjs";

/** Long enough for V8 to have given back the memory of the start. */
const SETTLE_MS = 60_000;
const MINUTES = 2;

async function startIdleGateway() {
  const [home, port, engine] = [scratchFile("idle-home"), await freePort(), await standInEngine("tailscale")];
  const [command, ...args] = serverCommand("modern");
  const config = {
    port,
    tunnel: "tailscale",
    login: true,
    detachAfter: "45s",
    mcpServers: { bench: { command, args } },
  };
  mkdirSync(home, { mode: 0o700 });
  writeFileSync(join(home, "config.json"), JSON.stringify(config));
  const env = { ...engine.env, GATEHOUSE_HOME: home };
  const service = await Service.start({ port, env, args: [join(ROOT, "dist/cli/main.js")] });
  const status = async () => JSON.parse(await runGatehouse(["status", "--json"], env));
  while ((await status()).tunnel.state !== "up") service.requireAlive();

  trustEdge();
  const { access_token: token } = await (await OAuthClient.register({ origin: engine.url })).signIn(
    await runGatehouse(["invite"], env),
  );
  const client = await openClient(service.url, { token });
  const reply = await post(client, toolCall(client, { id: 1, tool: "bench__echo", text: "once" }));
  if (reply.status !== 200) throw new Error(`The one call got ${reply.status}.`);
  return service;
}

try {
  const service = await startIdleGateway();
  await sleep(SETTLE_MS);
  const before = scheduling(service.pid);
  await sleep(MINUTES * 60_000);
  const after = scheduling(service.pid);
  service.requireAlive();
  await service.stop();
  const aMinute = (key) => (after[key] - before[key]) / MINUTES;
  const rows = [
    { name: "Wake-ups a minute, over all threads", value: aMinute("runs"), atMost: 100 },
    { name: "CPU time a minute", value: aMinute("cpuMs"), unit: " ms", atMost: 20 },
  ];
  console.log(`${MINUTES} idle minutes, on ${machine()}.\n\n${targetsTable(rows)}`);
} finally {
  await cleanUp();
}
