// The stdio server behind every contender. It does as little as it can, so that the figures show the gateway.
import { parseArgs } from "node:util";
import { readLines } from "./lines.mjs";
import { buildLog, fillerTool, LARGE_TEXT_BYTES, LINKS, PROGRESS_EVENTS } from "./payloads.mjs";

const { values: flags } = parseArgs({
  options: {
    era: { type: "string", default: "modern" },
    tools: { type: "string", default: "0" },
    "list-delay": { type: "string", default: "0" },
    // Only shows in the process table, where the soak looks for leftovers.
    tag: { type: "string" },
  },
});
const modern = flags.era === "modern";
const SERVER_INFO = { name: "bench-fixture", version: "1.0.0" };
const CAPABILITIES = { tools: { listChanged: true } };
const CACHE_HINTS = modern ? { ttlMs: 0, cacheScope: "private" } : {};
const PAUSE_MS = 20;

const timers = new Map();
const listeners = new Set();

/** What one turn of the event loop sends goes out in one write. */
function write(data) {
  if (!process.stdout.writableCorked) {
    process.stdout.cork();
    process.nextTick(() => process.stdout.uncork());
  }
  process.stdout.write(data);
}

const send = (message) => write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const answer = (id, result) => send({ id, result: modern ? { resultType: "complete", ...result } : result });
const refuse = (id, code, message) => send({ id, error: { code, message } });
const textBlock = (text) => ({ type: "text", text });
const echo = ({ id, params }) => answer(id, { content: [textBlock(params.arguments.text)] });

function report({ params }, progress) {
  const progressToken = params._meta?.progressToken;
  if (progressToken === undefined) return;
  send({ method: "notifications/progress", params: { progressToken, progress, total: PROGRESS_EVENTS } });
}

function notifyListener(id, method, params) {
  send({ method, params: { _meta: { "io.modelcontextprotocol/subscriptionId": id }, ...params } });
}

function steps(request, done = 0) {
  if (done === PROGRESS_EVENTS) return echo(request);
  report(request, done + 1);
  setImmediate(steps, request, done + 1);
}

const link = (_, n) => ({ type: "resource_link", uri: `file:///srv/project/part-${n}.md`, name: `part-${n}.md` });
let log;

const TOOLS = {
  echo,
  steps,
  // Built and encoded for each call, as a real server's result is.
  large: ({ id, params }) =>
    answer(id, { content: [params.arguments.text, "x".repeat(LARGE_TEXT_BYTES)].map(textBlock) }),
  links: ({ id }) => answer(id, { content: Array.from({ length: LINKS }, link) }),
  log({ id }) {
    log ??= buildLog();
    answer(id, { content: [textBlock(log)] });
  },
  pause(request) {
    report(request, 1);
    const finish = () => {
      timers.delete(request.id);
      echo(request);
    };
    timers.set(request.id, setTimeout(finish, PAUSE_MS));
  },
  hold: (request) => report(request, 1),
  announce(request) {
    if (!modern) send({ method: "notifications/tools/list_changed" });
    for (const id of listeners) notifyListener(id, "notifications/tools/list_changed");
    echo(request);
  },
};

const catalogue = Object.keys(TOOLS).map((name) => ({
  name,
  description: `The benchmark's ${name} tool.`,
  inputSchema: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
}));
for (let index = 0; catalogue.length < Number(flags.tools); index++) catalogue.push(fillerTool(index));

const MODERN_METHODS = {
  "server/discover": ({ id }) =>
    answer(id, {
      supportedVersions: ["2026-07-28"],
      capabilities: CAPABILITIES,
      _meta: { "io.modelcontextprotocol/serverInfo": SERVER_INFO },
      ...CACHE_HINTS,
    }),
  "subscriptions/listen"({ id, params }) {
    const notifications = params.notifications?.toolsListChanged ? { toolsListChanged: true } : {};
    if (notifications.toolsListChanged) listeners.add(id);
    notifyListener(id, "notifications/subscriptions/acknowledged", { notifications });
  },
};

const LEGACY_METHODS = {
  initialize: ({ id }) =>
    answer(id, { protocolVersion: "2025-11-25", capabilities: CAPABILITIES, serverInfo: SERVER_INFO }),
  ping: ({ id }) => answer(id, {}),
};

const METHODS = {
  ...(modern ? MODERN_METHODS : LEGACY_METHODS),
  "tools/list"({ id }) {
    const list = () => answer(id, { tools: catalogue, ...CACHE_HINTS });
    if (flags["list-delay"] === "0") list();
    else setTimeout(list, Number(flags["list-delay"]));
  },
  "tools/call"(request) {
    const tool = TOOLS[request.params.name];
    if (tool) tool(request);
    else refuse(request.id, -32602, `No tool is named ${request.params.name}.`);
  },
  "notifications/cancelled"({ params: { requestId } }) {
    clearTimeout(timers.get(requestId));
    timers.delete(requestId);
    listeners.delete(requestId);
  },
};

readLines(process.stdin, (line) => {
  const message = JSON.parse(line);
  const method = METHODS[message.method];
  if (method) method(message);
  else if (message.id !== undefined) refuse(message.id, -32601, "Method not found");
});
process.stdin.on("end", () => process.exit());
process.stdout.on("error", () => process.exit());
