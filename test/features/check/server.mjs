// A modern server with one tool for each way in which answers can differ. Usage: server.mjs FOLDER [QUIRK]...
import { randomInt, randomUUID } from "node:crypto";
import { appendFileSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { META, MODERN } from "../../fixtures/server/protocol.mjs";

const [folder, ...quirks] = process.argv.slice(2);
const file = (name) => join(folder, name);
const read = (name) => (existsSync(file(name)) ? readFileSync(file(name), "utf8") : "");

if (quirks.includes("lock")) {
  writeFileSync(file("lock"), "", { flag: "wx" });
  process.on("exit", () => rmSync(file("lock")));
}

const say = (text) => ({ content: [{ type: "text", text: String(text) }] });
const ask = (requestState, field = { type: "string" }) => ({
  resultType: "input_required",
  inputRequests: {
    [randomUUID()]: {
      method: "elicitation/create",
      params: { message: "Well?", requestedSchema: { type: "object", properties: { reply: field } } },
    },
  },
  requestState,
});
const replyIn = (responses = {}) => Object.values(responses)[0]?.content.reply;

const memory = { calls: 0, serial: process.pid * 10, warm: false, note: read("note"), topics: new Map() };

const tools = {
  constant: () => say("always"),
  clock: () => ({ ...say(`It is ${new Date().toISOString()}.`), structuredContent: { now: Date.now() } }),
  id: () => say(JSON.stringify({ id: randomUUID() })),
  pid: () => say(process.pid),
  warm_up: () => {
    const took = memory.warm ? 0 : 12;
    memory.warm = true;
    return { ...say(`Done in ${took} ms`), structuredContent: { elapsedMs: took } };
  },
  mixed: () =>
    say(`${"la ".repeat(randomInt(1, 9))}${randomUUID()} at ${new Date().toISOString()}, call ${++memory.calls}`),
  serial: () => say(++memory.serial),
  set: ({ value = randomUUID() }) => {
    memory.value = value;
    return say("stored");
  },
  get: () => ({ ...say("here"), structuredContent: { value: memory.value ?? null } }),
  file_count: () => {
    appendFileSync(file("count"), ".");
    return say(read("count").length);
  },
  file_set: ({ value }) => {
    writeFileSync(file("value"), value);
    return say("stored");
  },
  file_get: () => say(read("value")),
  cached_count: () => {
    memory.note += ".";
    writeFileSync(file("note"), memory.note);
    return say(memory.note.length);
  },
  forgetful: (_args, { requestState }) => {
    if (requestState) return say(`About ${memory.topics.get(requestState)}`);
    const key = randomUUID();
    memory.topics.set(key, "tea");
    return ask(key);
  },
  confirm: (_args, { inputResponses }) =>
    replyIn(inputResponses) ? say(`Done at ${Date.now()}`) : ask(undefined, { type: "boolean" }),
  wrong_output: () => ({ structuredContent: { total: "many" } }),
};

function listTools() {
  const listed = Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } }));
  listed.at(-1).outputSchema = { type: "object", properties: { total: { type: "number" } } };
  if (quirks.includes("own-name")) listed.push({ name: `tool_${process.pid}`, inputSchema: { type: "object" } });
  if (quirks.includes("shuffle")) listed.sort(() => Math.random() - 0.5);
  if (quirks.includes("sloppy")) {
    const withHeader = (type) => ({ type: "object", properties: { size: { type, "x-mcp-header": "Size" } } });
    listed.push(
      { name: "constant", inputSchema: { type: "object" } },
      { name: "red\u001b[31m\u009b\u202e\nResult: fine", inputSchema: { type: "object" } },
      { name: "no_schema" },
      { name: "bad_schema", inputSchema: { type: "object", required: "all" } },
      { name: "bad_header", inputSchema: withHeader("number") },
      { name: "good_header", inputSchema: withHeader("integer") },
    );
    console.log("Listing tools");
    send({ id: "mine", method: "roots/list" });
    send({ id: 9999, result: {} });
  }
  return { tools: listed };
}

/** The cursor means something to this process alone. Another refuses it, or with "restart" begins again. */
function pageOf(cursor) {
  const { tools: all } = listTools();
  if (cursor === `${process.pid}`) return { tools: all.slice(2) };
  if (cursor && !quirks.includes("restart")) throw new Error("Unknown cursor");
  return { tools: all.slice(0, 2), nextCursor: `${process.pid}` };
}

const hints = { ttlMs: 0, cacheScope: "private" };
const methods = {
  "server/discover": () => ({
    ...hints,
    supportedVersions: [MODERN],
    capabilities: quirks.includes("undeclared") ? {} : { tools: {}, ...(quirks.includes("sloppy") && { prompts: {} }) },
    _meta: { [META.serverInfo]: { name: "quirks", version: "1" } },
  }),
  "tools/list": ({ cursor }) => ({ ...hints, ...(quirks.includes("own-cursor") ? pageOf(cursor) : listTools()) }),
  "tools/call": (params) => tools[params.name](params.arguments, params),
};

function send(message) {
  console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
}

createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined || method === undefined) return;
  const refuse = (code) => send({ id, error: { code: quirks.includes("sloppy") ? -1 : code, message: "No" } });
  if (params._meta?.[META.version] !== MODERN) return refuse(-32022);
  if (!methods[method]) return refuse(-32601);
  try {
    send({ id, result: { resultType: "complete", ...methods[method](params) } });
  } catch {
    refuse(-32602);
  }
});
