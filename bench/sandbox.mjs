// Measures what the defaults cost a small call: a process for each caller, in the minimal sandbox, with a secret to mask.
import { mkdirSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { planGatehouse } from "./harness/gatehouse.mjs";
import { withRoundOptions } from "./harness/options.mjs";
import { scratchFile, serverCommand } from "./harness/places.mjs";
import { childrenOf } from "./harness/process-table.mjs";
import { enter, median, race, ratiosByRound } from "./harness/rounds.mjs";
import { isMet, machine, raceTable, targetsTable } from "./harness/tables.mjs";

const options = withRoundOptions(new Command("npm run bench:sandbox --"))
  .description("Measures the built gateway. The exit code is 1 if a target is missed.")
  .parse()
  .opts();

/** An owner's home with files that the sandbox must watch, as it must the configuration. */
const HOME = scratchFile("user");
for (const folder of [".ssh", ".config/autostart", ".config/systemd"])
  mkdirSync(join(HOME, folder), { recursive: true });
for (const file of [".bashrc", ".profile", ".bash_logout"]) writeFileSync(join(HOME, file), "");

async function enterWith(flags, env) {
  const [command, ...args] = serverCommand("modern");
  const plan = await planGatehouse({ config: { mcpServers: { a: { command, args, env } } }, flags });
  return enter({ ...plan, env: { ...plan.env, HOME }, prefix: "a__" });
}

const entrants = {
  unconfined: await enterWith(["--isolation", "shared", "--sandbox", "off"]),
  defaults: await enterWith([]),
  "defaults and a secret": await enterWith([], { API_KEY: "a-made-up-key-of-some-length" }),
};
if (!childrenOf(entrants.defaults.service.pid).some((pid) => readlinkSync(`/proc/${pid}/exe`).endsWith("/bwrap")))
  throw new Error("The server is in no sandbox.");

const sections = [`Small calls on ${machine()}.`];
const targets = [];
for (const connections of [1, 32]) {
  const { unconfined, ...others } = await race(entrants, { tool: "echo", connections }, options);
  sections.push(`On ${connections} connections:`, raceTable({ unconfined, ...others }));
  for (const [name, result] of Object.entries(others)) {
    const value = median(ratiosByRound(result, unconfined, "rate"));
    targets.push({ name: `Calls a second with ${name}, on ${connections}`, value, unit: "×", atLeast: 0.9 });
    targets.push({ name: "Wrong or missing replies", value: result.wrong + unconfined.wrong, atMost: 0 });
  }
}
for (const { service } of Object.values(entrants)) await service.stop();
console.log([...sections, targetsTable(targets)].join("\n\n"));
if (!targets.every(isMet)) process.exitCode = 1;
