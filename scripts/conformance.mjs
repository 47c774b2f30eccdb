// Runs the official MCP conformance suite through the gateway, for each era of client and of server, and each
// transport between the gateway and the server.
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { runAuthorization } from "./conformance/authorization.mjs";
import { faultsOf, isRegression, PAIRINGS } from "./conformance/baseline.mjs";
import { withGateway } from "./conformance/gateway.mjs";
import { runSignIn } from "./conformance/sign-in.mjs";
import { installSuite, runSuite, SUITE_VERSION } from "./conformance/suite.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const folder = join(root, ".cache/conformance");
const results = join(folder, "results");

// As in the suite's own score, a missed SHOULD is a warning and no failure.
const passes = ({ verdict }) => verdict === "passed" || verdict === "warned";
const score = (outcomes) => `${outcomes.filter(passes).length} of ${outcomes.length}`;

async function runPairing(pairing) {
  const { revision, server, transport } = pairing;
  const output = join(results, `${revision}-${server}-${transport.toLowerCase()}`);
  mkdirSync(output, { recursive: true });
  const found = await withGateway({ root, server, transport, output }, (url) =>
    runSuite({ folder, revision, url, output }),
  );
  return { ...pairing, ...found };
}

function printDetails(run) {
  console.log(`\n${run.revision} suite, ${run.server} server behind ${run.transport}`);
  for (const outcome of [...run.scored, ...run.unscored].filter(({ verdict }) => verdict !== "passed")) {
    const regressed = isRegression(run, outcome);
    console.log(`  ${outcome.verdict}${regressed ? "" : ", as expected"}: ${outcome.name}`);
    if (regressed) for (const note of outcome.notes) console.log(`    ${note}`);
  }
}

/** For a part of the suite of which every scenario must pass. */
async function checkAll(title, name, run) {
  const output = join(results, name);
  mkdirSync(output, { recursive: true });
  const outcomes = await run({ root, folder, output });
  console.log(`\n${title}: ${score(outcomes)}`);
  for (const { verdict, name, notes } of outcomes) console.log([`  ${verdict}: ${name}`, ...notes].join("\n    "));
  return outcomes.every(({ verdict }) => verdict === "passed");
}

function printTable(runs) {
  const rows = runs.map((run) => [
    run.revision,
    run.server,
    run.transport,
    score(run.scored),
    score(run.unscored),
    faultsOf(run).length === 0 ? "ok" : `FAILED: ${faultsOf(run).join(", ")}`,
  ]);
  console.log(`\nConformance suite ${SUITE_VERSION}, gateway on Node ${process.versions.node}`);
  for (const row of [["suite", "server", "behind", "scored", "not scored", "result"], ...rows]) {
    console.log(
      row
        .map((cell) => cell.padEnd(12))
        .join("")
        .trimEnd(),
    );
  }
  console.log(`\nLogs and checks: ${relative(process.cwd(), results)}`);
}

async function main() {
  if (!existsSync(join(root, "dist/cli/main.js"))) throw new Error("The gateway is not built. Run `npm run build`.");
  installSuite(folder);
  rmSync(results, { recursive: true, force: true });
  const runs = [];
  // One at a time: some checks allow a reply only half a second.
  for (const pairing of PAIRINGS) {
    const run = await runPairing(pairing);
    printDetails(run);
    runs.push(run);
  }
  const loginPassed = await checkAll("authorization suite, built-in login", "authorization", runAuthorization);
  const signInPassed = await checkAll("client suite, signing in to a remote server", "sign-in", runSignIn);
  printTable(runs);
  return loginPassed && signInPassed && runs.every((run) => faultsOf(run).length === 0);
}

try {
  process.exitCode = (await main()) ? 0 : 1;
} catch (error) {
  console.error(`conformance: ${error.message}`);
  process.exitCode = 1;
}
