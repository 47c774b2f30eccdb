// Rows that time one request after another: the gateway's own tools, and a result that a palette must rewrite.
import { Agent } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { postForResult, rpc } from "../harness/client.mjs";
import { planGatehouse, serverEntry } from "../harness/gatehouse.mjs";
import { program, serverCommand } from "../harness/places.mjs";
import { enter, interleave, median, timesTable } from "../harness/rounds.mjs";
import { freePort } from "../harness/service.mjs";
import { figure } from "../harness/tables.mjs";
import { openLink } from "../harness/uplink.mjs";
import { LINKS, WANTED_LINES } from "../programs/payloads.mjs";

const QUERIES = ["archive a ticket", "find invoices", "restore the playlist", "compare branches", "export contact"];
/** An agent's model thinks between two scripts, and meanwhile the gateway makes the next engine. */
const THINKING_MS = 20;

async function enterPalette(command, config) {
  const plan = await planGatehouse({ config: { mcpServers: { bench: serverEntry(command) }, ...config } });
  return enter({ ...plan, prefix: "bench__" });
}

async function enterRelay(command) {
  const port = await freePort();
  return enter({ port, args: [program("relay.mjs"), "--port", String(port), "--", ...command] });
}

/** Sends requests on one connection. */
function connect(client) {
  const agent = new Agent({ keepAlive: true });
  const send = (method, params) => postForResult(client, rpc(client, 1, method, params), agent);
  return { send, call: (name, args) => send("tools/call", { name, arguments: args }) };
}

function check(holds, reply) {
  if (!holds) throw new Error(`A reply was wrong: ${reply.body.slice(0, 500)}`);
  return reply.ms;
}

/** Each of the two `timers` gives one request's milliseconds. A round's figure is the median of `count` of them. */
async function compare(timers, entrants, { rounds }, count, combine = (ours, theirs) => ours / theirs) {
  async function round(name) {
    const taken = [];
    while (taken.length < count) taken.push(await timers[name](taken.length));
    return median(taken);
  }
  const names = Object.keys(timers);
  await interleave(names, 3, round);
  const times = await interleave(names, rounds, round);
  for (const { service } of entrants) await service.stop();
  const [ours, theirs] = Object.values(times);
  return { ratios: ours.map((ms, index) => combine(ms, theirs[index])), details: timesTable(times) };
}

export async function measureSearch(options) {
  const command = serverCommand("modern", "--tools", "1000");
  const entrants = [await enterPalette(command, { disclosure: "search" }), await enterRelay(command)];
  const [ours, relay] = entrants.map(({ clients }) => connect(clients[0]));
  const timers = {
    async search_tools(n) {
      const reply = await ours.call("search_tools", { query: QUERIES[n % QUERIES.length] });
      return check(reply.result.structuredContent.tools.length === 10, reply);
    },
    async "the relay's list"() {
      const reply = await relay.send("tools/list");
      return check(reply.result.tools.length === 1000, reply);
    },
  };
  return compare(timers, entrants, options, 200);
}

export async function measureLinks(options) {
  const command = serverCommand("modern");
  const entrants = [await enterPalette(command), await enterRelay(command)];
  const [ours, relay] = entrants.map(({ clients }) => connect(clients[0]));
  const timer = (connection, tool, start) => async () => {
    const reply = await connection.call(tool, { text: "" });
    return check(reply.result.content[LINKS - 1].uri.startsWith(start), reply);
  };
  const timers = { palette: timer(ours, "bench__links", "gatehouse://bench/"), relay: timer(relay, "links", "file:") };
  return compare(timers, entrants, options, 20);
}

export async function measureScript(options) {
  const entrant = await enterPalette(serverCommand("modern"), { codeTool: true });
  const { call } = connect(entrant.clients[0]);
  const timer = (tool, args) => async () => {
    await sleep(THINKING_MS);
    const reply = await call(tool, args);
    return check(reply.result.content[0].text.includes("hello"), reply);
  };
  const code = 'return (await call("bench__echo", { text: "hello" })).content[0].text;';
  const timers = { script: timer("run_code", { code }), "the call alone": timer("bench__echo", { text: "hello" }) };
  return compare(timers, [entrant], options, 20, (script, alone) => script - alone);
}

const FINDERS = {
  "the whole result": ({ call }) => call("bench__log", { text: "" }),
  async get_result({ call }) {
    const { result } = await call("cut__log", { text: "" });
    return call("get_result", { handle: result._meta["gatehouse/handle"], match: "error" });
  },
  run_code: ({ call }) =>
    call("run_code", {
      code: `const { content } = await call("bench__log", { text: "" });
        return content[0].text.split("\\n").filter((line) => line.includes("ERROR"));`,
    }),
};

/** The whole result takes eight seconds, so it is fetched once. It is an error to move a hundredth of its bytes. */
export const measureLines = (way) =>
  async function measure({ rounds }) {
    const entry = serverEntry(serverCommand("modern"));
    const mcpServers = { bench: entry, cut: { ...entry, maxResult: "64KiB" } };
    const { service, clients } = await enterPalette([], { mcpServers, codeTool: true });
    await FINDERS[way](connect(clients[0]));
    const link = await openLink(Number(service.url.port));
    const far = { ...clients[0], url: new URL(`http://127.0.0.1:${link.address().port}/mcp`) };

    async function find(name) {
      const [startedAt, bytesBefore] = [performance.now(), link.bytes];
      const reply = await FINDERS[name](connect(far));
      const ms = performance.now() - startedAt;
      check(
        WANTED_LINES.every((line) => reply.body.includes(line)),
        reply,
      );
      return { ms, bytes: link.bytes - bytesBefore };
    }

    const whole = await find("the whole result");
    const { [way]: taken } = await interleave([way], rounds, find);
    link.close();
    await service.stop();
    const share = Math.max(...taken.map(({ bytes }) => bytes)) / whole.bytes;
    if (share >= 0.01) throw new Error(`${way} moved ${figure(100 * share)}% of the bytes.`);
    const times = timesTable({ [way]: taken.map(({ ms }) => ms), "the whole result": [whole.ms] });
    return {
      ratios: taken.map(({ ms }) => ms / whole.ms),
      details: `${times}\n\nIt moves ${figure(100 * share)}% of the whole result's ${figure(whole.bytes)} bytes.`,
    };
  };
