// Measures the CPU that a refresh costs the gateway as its ledger grows. Exits with 1 if a target is missed.
import { OAuthClient } from "../test/support/login.js";
import { planGatehouse, runGatehouse } from "./harness/gatehouse.mjs";
import { serverCommand } from "./harness/places.mjs";
import { cpuSeconds } from "./harness/process-table.mjs";
import { Service } from "./harness/service.mjs";
import { figure, isMet, machine, table, targetsTable } from "./harness/tables.mjs";

const REFRESHES = 1000;
const SIZES = [100, 1000, 10_000];

const costs = [];
let recorded = 0;
for (const size of SIZES) {
  // The plans share a home, so each adds its grants to those of the last.
  const plan = await planGatehouse({
    command: serverCommand("modern"),
    flags: ["--login"],
    principals: size - recorded,
  });
  recorded = size;
  const service = await Service.start(plan);
  const client = await OAuthClient.register({ origin: service.url.origin });
  let tokens = await client.signIn(await runGatehouse(["invite", "--public-url", service.url.origin]));
  const refresh = async () => {
    for (let count = 0; count < REFRESHES; count++) {
      const { status, json } = await client.refresh(tokens);
      if (status !== 200) throw new Error(`A refresh was answered with ${status}.`);
      tokens = json;
    }
  };
  await refresh();
  const before = cpuSeconds(service.pid);
  await refresh();
  costs.push(((cpuSeconds(service.pid) - before) * 1000) / REFRESHES);
  await service.stop();
}

const rows = SIZES.map((size, index) => [String(size), figure(costs[index])]);
const targets = [
  { name: "A refresh among 10,000 grants, against one among 100", value: costs[2] / costs[0], atMost: 1.5 },
];
console.log([machine(), table(["grants", "ms of CPU for a refresh"], rows), targetsTable(targets)].join("\n\n"));
process.exitCode = targets.every(isMet) ? 0 : 1;
