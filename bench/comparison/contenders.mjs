// Each contender's `enter` starts it in front of the fixture server, and gives its service and clients.
// Its `confirm` runs after the rounds, and throws if what the contender is named for was not in force.
import { readlinkSync } from "node:fs";
import { OAuthClient } from "../../test/support/login.js";
import { REMOTE_CALLER, standInEngine } from "../../test/support/tunnel.js";
import { openClient, post, toolCall } from "../harness/client.mjs";
import { planGatehouse, runGatehouse, serverEntry } from "../harness/gatehouse.mjs";
import { program, scratchFile, serverCommand } from "../harness/places.mjs";
import { childrenOf } from "../harness/process-table.mjs";
import { enter } from "../harness/rounds.mjs";
import { freePort, Service } from "../harness/service.mjs";
import { packageProgram, VERSIONS } from "./packages.mjs";

const command = serverCommand("modern");

async function requireRefusal(client, tool, status) {
  const reply = await post(client, toolCall(client, { id: 1, tool, text: "refuse this" }));
  if (reply.status !== status) throw new Error(`A call that should get ${status} got ${reply.status}.`);
}

const requireTokenCheck = (client) => requireRefusal({ ...client, headers: {} }, "echo", 401);

async function plain(options) {
  return { ...(await enter(await planGatehouse({ command, ...options }))), confirm: requireTokenCheck };
}

/** Each rule applies to the benchmark's caller, and half of them to its tool, so their hints or arguments are tried. */
function hundredRules() {
  const kinds = [
    (n) => ({ tools: ["*"], arguments: { text: [`/srv/team-${n}/*`] } }),
    (n) => ({ tools: [`report_${n}`], hints: { readOnly: true } }),
    (n) => ({ tools: ["*"], hints: { destructive: true }, arguments: { text: [`*secret-${n}*`] }, effect: "deny" }),
    (n) => ({ tools: [`*_purge_${n}`], arguments: { path: ["/srv/*"] }, effect: "ask" }),
  ];
  const others = Array.from({ length: 99 }, (_, n) => kinds[n % kinds.length](n));
  return [...others, { tools: ["echo"], hints: { readOnly: false }, arguments: { text: ["*"] } }];
}

export async function withPolicy(policy, options) {
  const config = { mcpServers: { bench: serverEntry(command) }, policy };
  return enter({ ...(await planGatehouse({ config, ...options })), prefix: "bench__" });
}

async function withRules(options) {
  return { ...(await withPolicy(hundredRules(), options)), confirm: (client) => requireRefusal(client, "steps", 403) };
}

async function requireValidation(client) {
  const { last } = await post(client, toolCall(client, { id: 1, tool: "echo", text: 1 }));
  if (!last.result?.isError) throw new Error("A wrong argument was not refused.");
}

async function withValidation(options) {
  return { ...(await plain({ flags: ["--validate-arguments"], ...options })), confirm: requireValidation };
}

async function requirePins({ url }) {
  const [report] = JSON.parse(await runGatehouse(["pins", "--json", "--port", url.port]));
  if (!report) throw new Error("No server's tools are pinned.");
}

async function withPins(options) {
  return { ...(await plain({ flags: ["--pin-tools"], ...options })), confirm: requirePins };
}

/** The ask rule is tried on every call, and matches none. Isolation and the sandbox are left at their defaults. */
async function withEveryGuard(options) {
  const [node, ...args] = command;
  const config = {
    mcpServers: { bench: { command: node, args } },
    policy: [
      { tools: ["*"] },
      { effect: "ask", tools: ["*"], hints: { destructive: true }, arguments: { text: ["*secret*"] } },
    ],
    pinTools: true,
    validateArguments: true,
  };
  const plan = await planGatehouse({ config, flags: ["--audit-file", scratchFile("audit.jsonl")], ...options });
  const confirm = (client) => Promise.all([requireValidation(client), requirePins(client)]);
  return { ...(await enter({ ...plan, prefix: "bench__" })), confirm };
}

/** A client that has signed in at `origin` with an invitation, since its token is checked in another way. */
async function signedIn(service, origin) {
  const code = await runGatehouse(["invite", "--port", service.url.port]);
  const { access_token: token } = await (await OAuthClient.register({ origin })).signIn(code);
  return openClient(new URL("/mcp", origin), { token });
}

async function withLogin(options) {
  const service = await Service.start(await planGatehouse({ command, flags: ["--login"], ...options }));
  return { service, clients: [await signedIn(service, service.url.origin)], confirm: requireTokenCheck };
}

/** The load goes straight to the listener that the engine would lead to, so the engine's own cost is left out. */
async function withAllGuards(options) {
  const engine = await standInEngine("ssh");
  const tunnel = ["--tunnel", "ssh://tunnel@relay.test", "--public-url", engine.url];
  const plan = await planGatehouse({ command, flags: [...tunnel, "--sandbox", "minimal", "--pin-tools"], ...options });
  const service = await Service.start({ ...plan, env: { ...plan.env, ...engine.env } });
  const { args } = await engine.runs.waitFor({});
  const client = await signedIn(service, `http://127.0.0.1:${args[args.indexOf("-R") + 1].split(":").at(-1)}`);
  client.headers["x-forwarded-for"] = REMOTE_CALLER;
  async function confirm() {
    await requireTokenCheck(client);
    if (!childrenOf(service.pid).some((pid) => readlinkSync(`/proc/${pid}/exe`).endsWith("/bwrap")))
      throw new Error("The server is in no sandbox.");
  }
  return { service, clients: [client], confirm };
}

async function startProgram(makeArgs) {
  const port = await freePort();
  return enter({ port, args: [...makeArgs(String(port)), "--", ...command] });
}

const relay = (...flags) => startProgram((port) => [program("relay.mjs"), "--port", port, ...flags]);

/** Its replay store is off, which is its fastest setting. It serves fewer calls, so its code is compiled later. */
async function mcpProxy() {
  const flags = ["--host", "127.0.0.1", "--server", "stream", "--no-eventStore", "--upstreamProtocol", "modern"];
  return {
    ...(await startProgram((port) => [packageProgram("mcp-proxy"), "--port", port, ...flags])),
    warmupFactor: 4,
  };
}

export const CONTENDERS = {
  gatehouse: { title: "Gatehouse", enter: plain },
  rules: { title: "100 rules", enter: withRules },
  noRules: { title: "no rules", enter: () => withPolicy(undefined) },
  login: { title: "with the login", enter: withLogin },
  guarded: { title: "login, sandbox, pins and tunnel", enter: withAllGuards },
  validated: { title: "with validation", enter: withValidation },
  pinned: { title: "with pins", enter: withPins },
  everyGuard: { title: "ask rules, pins, validation and audit", enter: withEveryGuard },
  relay: { title: "bare relay", enter: () => relay() },
  parsingRelay: { title: "parsing relay", enter: () => relay("--parse") },
  mcpProxy: { title: `mcp-proxy ${VERSIONS["mcp-proxy"]}`, enter: mcpProxy },
};

export const otherBuild = (root) => ({ title: "the other build", enter: () => plain({ root }) });
