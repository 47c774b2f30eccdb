// Each row's `measure` gives one ratio for each round, and a table of the figures behind them.
import { race, ratiosByRound } from "../harness/rounds.mjs";
import { raceTable } from "../harness/tables.mjs";
import { LARGE_TEXT_BYTES } from "../programs/payloads.mjs";
import { measureCommands } from "./commands.mjs";
import { CONTENDERS, otherBuild } from "./contenders.mjs";
import { measureLines, measureLinks, measureScript, measureSearch } from "./own-tools.mjs";
import { measureSlowList } from "./slow-list.mjs";
import { measureStartUp, measureStartUpWithIssuer } from "./start-up.mjs";

const SMALL = { tool: "echo", connections: 32 };
const SINGLE = { tool: "echo", connections: 1 };
const LARGE = { tool: "large", connections: 8, payload: JSON.stringify("x".repeat(LARGE_TEXT_BYTES)) };

/** Races two contenders under one load, and divides one figure of ours by the same of theirs. */
function raced(ours, theirs, load = SMALL, key = "rate") {
  async function measure(options) {
    const entrants = { [ours.title]: await ours.enter(), [theirs.title]: await theirs.enter() };
    const results = await race(entrants, load, options);
    for (const { service, clients, confirm } of Object.values(entrants)) {
      await confirm?.(clients[0]);
      await service.stop();
    }
    const details = raceTable(results);
    const [first, second] = Object.values(results);
    if (first.wrong + second.wrong > 0) throw new Error(`Some replies were wrong.\n${details}`);
    return { ratios: ratiosByRound(first, second, key), details };
  }
  return { measure, pair: { ours, load } };
}

const { gatehouse, relay, parsingRelay, mcpProxy, guarded, rules, noRules, login } = CONTENDERS;
const { validated, pinned, everyGuard } = CONTENDERS;

export const ROWS = {
  small: {
    name: "Small calls with every check on, against the bare relay",
    target: { atLeast: 0.7 },
    ...raced(gatehouse, relay),
  },
  single: {
    name: "One connection, p50, against the bare relay",
    target: { atMost: 1.35 },
    ...raced(gatehouse, relay, SINGLE, "p50"),
  },
  large: {
    name: "1 MB results, against the parsing relay",
    target: { atLeast: 2.2 },
    ...raced(gatehouse, parsingRelay, LARGE),
  },
  start: {
    name: "Start to first reply, less the bare relay's, against mcp-proxy's",
    target: { atMost: 0.4 },
    measure: measureStartUp,
  },
  "start-issuer": {
    name: "The same with `--issuer`",
    target: { atMost: 0.55 },
    measure: measureStartUpWithIssuer,
  },
  commands: {
    name: "`token`, `status` and `approve`, against `node -e 0`",
    target: { atMost: 3 },
    measure: measureCommands,
  },
  list: {
    name: "Connect and list 150 real tools over a link of 5 Mbit/s and 40 ms, with compression against without",
    target: { atMost: 0.5 },
    measure: measureSlowList,
  },
  memory: {
    name: "Memory under small calls, against mcp-proxy",
    target: { atMost: 0.5 },
    ...raced(gatehouse, mcpProxy, SMALL, "memory"),
  },
  guarded: {
    name: "Login, sandbox, pins and a tunnel's listener together, against plain",
    target: { atLeast: 0.9 },
    ...raced(guarded, gatehouse),
  },
  rules: {
    name: "100 rules with hints and arguments, against none",
    target: { atLeast: 0.85 },
    ...raced(rules, noRules),
  },
  guards: {
    name: "Small calls with ask rules, pins, validation, audit and the defaults, against plain",
    target: { atLeast: 0.6 },
    ...raced(everyGuard, gatehouse),
  },
  validation: {
    name: "Validation alone, against plain",
    target: { atLeast: 0.8 },
    ...raced(validated, gatehouse),
  },
  pins: {
    name: "Pins on one connection, against plain",
    target: { atLeast: 0.9 },
    ...raced(pinned, gatehouse, SINGLE),
  },
  search: {
    name: "`search_tools` among 1,000 tools, time against the bare relay's whole list",
    target: { atMost: 0.25 },
    measure: measureSearch,
  },
  links: {
    name: "10,000 resource links through a palette, time against the bare relay",
    target: { atMost: 1.5 },
    measure: measureLinks,
  },
  match: {
    name: "Three lines of 5 MB over a link of 5 Mbit/s and 40 ms, time with `get_result` against the whole result",
    target: { under: 0.2 },
    measure: measureLines("get_result"),
  },
  filter: {
    name: "The same with `run_code`",
    target: { under: 0.2 },
    measure: measureLines("run_code"),
  },
  script: {
    name: "What a warm script adds to its one call",
    target: { under: 10, unit: " ms" },
    measure: measureScript,
  },
  login: {
    name: "`--login`, against without",
    target: { atLeast: 0.95 },
    ...raced(login, gatehouse),
  },
};

export const againstBuild = (root) => ({
  name: "CPU time for a small call, against the other build",
  target: { atMost: 1.05 },
  ...raced(gatehouse, otherBuild(root), SMALL, "cpuPerCall"),
});
