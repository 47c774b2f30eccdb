// Sends marked tokens through real gateways, then searches for the marks wherever a token must not go.
// Then a server goes looking for the gateway's secrets, under each setting of the sandbox.
// Exits with 1 if a mark is found, or if the run proves nothing. `--import FILE` loads a module into the first
// part's gateways, and `--node-only` leaves out what needs redis-server and bwrap.
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { table } from "../bench/harness/tables.mjs";
import "./source-loader.mjs";
import { cleanUp } from "../test/support/cleanup.js";
import { KINDS, Marks } from "./review-tokens/marks.mjs";
import { goLooking, SETTINGS } from "./review-tokens/search.mjs";
import { Stage } from "./review-tokens/stage.mjs";
import { Traffic } from "./review-tokens/traffic.mjs";

const { values } = parseArgs({ options: { import: { type: "string" }, "node-only": { type: "boolean" } } });
const nodeFlags = values.import ? ["--import", pathToFileURL(resolve(values.import)).href] : [];

async function followTokens() {
  const marks = new Marks();
  const stage = await Stage.start(marks, { nodeFlags, withRedis: !values["node-only"] });
  const traffic = new Traffic(stage);
  await traffic.send();
  const places = { ...(await stage.stopAndCollect()), ...traffic.replies };
  const findings = Object.entries(places).map(([place, text]) => ({ place, text, counts: marks.countIn(text) }));

  console.log(`What ${traffic.count} requests were answered, by kind of token:\n`);
  console.log(table(["route", "client", "server", ...KINDS], traffic.rows));
  console.log(`\nHow many of ${marks.size} marks were found, as text, base64 or hex:\n`);
  const rowOf = ({ place, text, counts }) => [place, text.length, ...Object.values(counts)].map(String);
  console.log(table(["place", "characters", ...Object.keys(findings[0].counts)], findings.map(rowOf)));

  return [
    ...traffic.surprises,
    ...findings.flatMap(({ place, text, counts }) => {
      if (text === "") return `UNPROVEN: nothing was captured of ${place}`;
      return Object.values(counts).some((count) => count > 0) ? `LEAK: ${place}` : [];
    }),
  ];
}

async function trySandboxes() {
  if (values["node-only"]) {
    console.log("\nRedis and the sandboxes were left out.");
    return [];
  }
  const { rows, problems } = await goLooking();
  console.log("\nWhat a server that goes looking reached, by its sandbox:\n");
  console.log(table(["way", ...SETTINGS], rows));
  return problems;
}

try {
  const problems = [...(await followTokens()), ...(await trySandboxes())];
  console.log(`\n${problems.join("\n") || "No mark was found."}`);
  process.exitCode = problems.length > 0 ? 1 : 0;
} finally {
  await cleanUp();
}
