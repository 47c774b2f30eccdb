// Measures what many servers and many callers cost the pool: the time to open the port, memory, and a call's CPU time.
import { Command } from "commander";
import { openClient, postForResult, requireEcho, rpc } from "./harness/client.mjs";
import { planGatehouse, serverEntry } from "./harness/gatehouse.mjs";
import { withRoundOptions } from "./harness/options.mjs";
import { serverCommand } from "./harness/places.mjs";
import { childrenOf, residentBytes } from "./harness/process-table.mjs";
import { enter, interleave, median, race, ratiosByRound, timesTable } from "./harness/rounds.mjs";
import { Service } from "./harness/service.mjs";
import { figure, isMet, machine, raceTable, table, targetsTable } from "./harness/tables.mjs";

const options = withRoundOptions(new Command("npm run bench:pool --"))
  .description("Measures the built gateway. The exit code is 1 if a target is missed.")
  .parse()
  .opts();

const command = serverCommand("modern", "--tools", "100");
const paletteOf = (count) => ({
  mcpServers: Object.fromEntries(Array.from({ length: count }, (_, n) => [`server${n}`, serverEntry(command)])),
});

/** Milliseconds from spawning the gateway until its port accepts a connection. */
async function timeOpening() {
  const counts = { "30 servers": 30, "one server": 1 };
  async function open(name) {
    const service = await Service.start(await planGatehouse({ config: paletteOf(counts[name]) }));
    const ms = performance.now() - service.startedAt;
    await service.stop();
    return ms;
  }
  // This round only fills the caches of the disk and of compiled code.
  await interleave(Object.keys(counts), 1, open);
  return interleave(Object.keys(counts), options.rounds, open);
}

const treeOf = (pid) => [pid, ...childrenOf(pid).flatMap(treeOf)];

/** The gateway and all that it has started, once three callers have listed the tools of ten servers. */
async function weighListers(isolation) {
  const config = { ...paletteOf(10), limits: { listTimeout: "1m" } };
  const plan = await planGatehouse({ config, flags: ["--isolation", isolation], principals: 3 });
  const service = await Service.start(plan);
  let ms;
  for (const token of plan.tokens) {
    const client = await openClient(service.url, { token });
    const list = await postForResult(client, rpc(client, 1, "tools/list"));
    if (list.result.tools.length !== 1000) throw new Error(`The list has ${list.result.tools.length} tools.`);
    ms = list.ms;
  }
  const pids = treeOf(service.pid);
  const bytes = pids.reduce((sum, pid) => sum + residentBytes(pid), 0);
  await service.stop();
  return { bytes, processes: pids.length, ms };
}

/** With forwardCaller, each principal has an index of their own. */
async function raceCrowds() {
  const entrants = {};
  for (const principals of [300, 30]) {
    const entrant = await enter(
      await planGatehouse({ command, flags: ["--forward-caller", "--isolation", "shared"], principals }),
    );
    for (const client of entrant.clients) await requireEcho(client);
    entrants[`${principals} principals`] = entrant;
  }
  const results = await race(entrants, { tool: "echo", connections: 32 }, options);
  for (const { service } of Object.values(entrants)) await service.stop();
  return results;
}

const opening = await timeOpening();
const listers = { principal: await weighListers("principal"), shared: await weighListers("shared") };
const crowds = await raceCrowds();

const [many, few] = Object.values(crowds);
const targets = [
  {
    name: "The port opens with 30 servers, against one",
    value: median(opening["30 servers"]) / median(opening["one server"]),
    unit: "×",
    atMost: 1.3,
  },
  {
    name: "Memory of ten servers with three callers who only list, against shared",
    value: listers.principal.bytes / listers.shared.bytes,
    unit: "×",
    atMost: 1.1,
  },
  {
    name: "CPU time of a call with forwardCaller among 300 principals, against 30",
    value: median(ratiosByRound(many, few, "cpuPerCall")),
    unit: "×",
    atMost: 1.3,
  },
  { name: "Wrong or missing replies", value: many.wrong + few.wrong, atMost: 0 },
];
const listerRows = Object.entries(listers).map(([name, { bytes, processes, ms }]) => [
  name,
  ...[bytes / 2 ** 20, processes, ms].map(figure),
]);
const sections = [
  `On ${machine()}.`,
  timesTable(opening),
  table(["isolation", "MiB", "processes", "third caller's list, ms"], listerRows),
  raceTable(crowds),
  targetsTable(targets),
];
console.log(sections.join("\n\n"));
if (!targets.every(isMet)) process.exitCode = 1;
