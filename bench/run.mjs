// Prints the table of bench/README.md. `npm run bench -- --help` lists the options.
import { Command, Option } from "commander";
import { cleanUp } from "../test/support/cleanup.js";
import { profile } from "./comparison/profile.mjs";
import { againstBuild, ROWS } from "./comparison/rows.mjs";
import { someOf, withRoundOptions } from "./harness/options.mjs";
import { median } from "./harness/rounds.mjs";
import { figure, machine, targetsTable } from "./harness/tables.mjs";

const names = Object.keys(ROWS);
const options = withRoundOptions(new Command("npm run bench --"))
  .description("Measures the built gateway. A wrong reply makes the run fail, and a missed target does not.")
  .option("-o, --only <rows>", `some of ${names.join(", ")}`, someOf(names))
  .option("-a, --against <folder>", "compare the CPU time of a small call with the build in another checkout")
  .addOption(
    new Option("-p, --profile <row>", "show where the gateway's time goes in one row")
      .choices(names.filter((name) => ROWS[name].pair))
      .conflicts(["only", "against"]),
  )
  .addHelpText("after", "\nA quick look: npm run bench -- --only small --rounds 3")
  .parse()
  .opts();

/** The table goes to standard output, and the figures behind each ratio to standard error. */
async function compare(rows) {
  const targets = [];
  for (const { name, target, measure } of rows) {
    const { ratios, details } = await measure(options);
    const spread = `${figure(Math.min(...ratios))} to ${figure(Math.max(...ratios))}`;
    console.error(`${name}: ${figure(median(ratios))}, with rounds from ${spread}.\n\n${details}\n`);
    targets.push({ name, value: median(ratios), ...target });
  }
  return `Medians of ${options.rounds} shuffled rounds, on ${machine()}.\n\n${targetsTable(targets)}`;
}

const rows = (options.only ?? (options.against ? [] : names)).map((name) => ROWS[name]);
if (options.against) rows.push(againstBuild(options.against));
try {
  console.log(await (options.profile ? profile(ROWS[options.profile].pair, options) : compare(rows)));
} finally {
  await cleanUp();
}
