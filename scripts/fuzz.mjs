// Runs the properties of test/unit/properties for longer than `npm test` does, and from a new seed.
import { randomInt } from "node:crypto";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Command } from "commander";
import { startVitest } from "vitest/node";
import { positiveInteger, positiveNumber } from "../bench/harness/options.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const command = new Command("npm run fuzz --")
  .description("Fuzzes the built parsers and pool. The exit code is 1 if a property fails.")
  .argument("[files...]", "only the files of test/unit/properties whose names start like this")
  .option("--seconds <n>", "time for each property", positiveNumber, 10)
  .option("--seed <n>", "repeat an earlier run", positiveInteger)
  .parse();
const { seconds, seed = randomInt(1, 2 ** 31) } = command.opts();
if (!existsSync(`${root}dist`)) command.error("dist/ is missing. Run `npm run build` first.");

console.log(`Seed ${seed}, ${seconds} s for each property.`);
const filters = (command.args.length > 0 ? command.args : [""]).map((name) => `test/unit/properties/${name}`);
Object.assign(process.env, { FUZZ_SEED: String(seed), FUZZ_MS: String(seconds * 1000) });
const vitest = await startVitest("test", filters, { root, watch: false, maxWorkers: 1, reporters: ["dot"] });

const tests = vitest.state.getTestModules().flatMap((module) => [...module.children.allTests()]);
const print = (runs, text) => console.log(`${runs.toLocaleString("en").padStart(11)}  ${text}`);
for (const test of tests) print(test.meta().runs ?? 0, `${test.ok() ? "" : "FAILED: "}${test.name}`);
print(
  tests.reduce((sum, test) => sum + (test.meta().runs ?? 0), 0),
  `runs in all, from seed ${seed}`,
);
