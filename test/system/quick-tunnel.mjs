// Runs in a network namespace whose resolver is 127.0.0.53. It starts a gateway on a terminal, behind a stand-in for a
// quick tunnel whose name appears late, and prints what had happened before the name appeared and what came after.
import { setTimeout as sleep } from "node:timers/promises";
import { cleanUp, tempDir } from "../support/cleanup.js";
import { LOOPBACK, NS, NXDOMAIN, nameServer, REFUSED, resolver } from "../support/name-server.js";
import { projectPath, startProcess } from "../support/processes.js";
import { standInEngine } from "../support/tunnel.js";

const NAME = "made-up-name.trycloudflare.com";
const REFUSALS = 2;

const system = await resolver({ port: 53, address: "127.0.0.53" });
const state = () => ({ resolverAsked: system.timesAsked(NAME) > 0, banner: terminal.stdout.includes("is serving") });
let before;
const zone = await nameServer(
  (_name, type) => {
    if (type === NS) return REFUSED;
    before = state();
    return zone.timesAsked(NAME) > REFUSALS ? LOOPBACK : NXDOMAIN;
  },
  { port: 53, address: "127.0.0.1" },
);

const engine = await standInEngine("cloudflared", { name: NAME });
const [gateway, server] = ["dist/cli/main.js", "test/fixtures/seeker.mjs"].map(
  (file) => `'${process.execPath}' '${projectPath(file)}'`,
);
const line = `exec ${gateway} --port 0 --sandbox off --tunnel cloudflare -- ${server}`;
const terminal = startProcess("script", ["-qec", line, "/dev/null"], {
  env: { ...engine.env, GATEHOUSE_HOME: tempDir() },
});
while (!/For another/.test(terminal.stdout) && terminal.child.exitCode === null) await sleep(50);
console.log(JSON.stringify({ before, after: state(), zoneAsked: zone.timesAsked(NAME), output: terminal.stdout }));
await cleanUp();
