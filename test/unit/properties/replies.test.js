// Whatever a server says, over stdio or HTTP, its caller gets JSON or an error of the gateway's own.
import fc from "fast-check";
import { expect, test } from "vitest";
import { RemoteEndpoint } from "../../../src/features/remote/http/endpoint.ts";
import { ReplyBudget } from "../../../src/features/remote/http/reply-budget.ts";
import { HttpResponse } from "../../../src/features/remote/http/response.ts";
import { HttpSession } from "../../../src/features/remote/http/session.ts";
import { HttpTransport } from "../../../src/features/remote/http/transport.ts";
import { encode, onOneLine } from "../../../src/json/json-text.ts";
import { GatewayError } from "../../../src/protocol/errors.ts";
import { SILENT_LOG } from "../../../src/protocol/log.ts";
import { ServerClient } from "../../../src/upstream/dialects/server-client.ts";
import { Masker } from "../../../src/upstream/masker.ts";
import { ServerOutput } from "../../../src/upstream/server-output.ts";
import { STOPPED } from "../../../src/upstream/transport.ts";
import { cleanUp } from "../../support/cleanup.js";
import { MemoryUpstream, serveInMemory } from "../../support/in-memory.js";
import { holds } from "./holds.js";
import * as samples from "./messages.js";
import { BULK_BYTES, mutationOf, textOf, withinBounds } from "./mutations.js";

const { collector, DURING_A_CALL, expectJsonLines, INITIALIZE, REQUESTS, RESULTS, SETTINGS, unlessRefused } = samples;
const ID = "$ID";
const answer = (body) => ({ jsonrpc: "2.0", ...(!body.method && { id: ID }), ...body });
const MESSAGES = Object.fromEntries([
  ...Object.entries(RESULTS).map(([method, result]) => [method, answer({ result })]),
  ...Object.entries(DURING_A_CALL).map(([name, body]) => [name, answer(body)]),
]);
const NOT_FOUND = encode(answer({ error: { code: -32601, message: "Method not found" } }));
const output = new ServerOutput(SILENT_LOG);

/** The client's requests that read each of a server's messages. The rest are read in the course of a call. */
const READERS = {
  "tools/list": [REQUESTS.search, REQUESTS.describe, REQUESTS.call, ["tools/list", {}, "a"]],
  "prompts/list": [REQUESTS.prompts],
  "resources/list": [["resources/list", {}]],
  "resources/templates/list": [["resources/templates/list", {}]],
  "prompts/get": [REQUESTS.prompt],
  "resources/read": [REQUESTS.read],
};

/** Each opens a transport to a server that answers a request with `script`'s lines. */
const TRANSPORTS = {
  stdio: (script) => (receiver) => ({
    ...{ usable: true, backlog: 0, close: async (ending) => receiver.ended(ending) },
    send(_text, request) {
      if (!request) return;
      setImmediate(() => {
        for (const line of script(request)) receiver.message(onOneLine(line, " "));
        // It stands in for the timeout of a call whose answer could not be read.
        if (request.call) receiver.failed(request.id, new GatewayError("timeout", "No answer came."));
      });
    },
  }),
  "an event stream": overHttp(200, "text/event-stream", (lines) => lines.map((line) => `data: ${line}\n\n`)),
  "a JSON body": overHttp(200, "application/json", (lines) => lines.slice(0, 1)),
  "a failure's body": overHttp(500, "application/json", (lines) => lines.slice(0, 1)),
};

/** Nothing is ever sent to it. */
const URL_OF_SERVER = "http://127.0.0.1/mcp";
const SOCKET = { abort() {}, pause() {}, resume() {} };

/** In pieces of the size that a socket gives. */
function receive(http, text, socket = SOCKET) {
  const bytes = Buffer.from(text, "latin1");
  for (let at = 0; at < bytes.length; at += 65_536) http.onResponseData(socket, bytes.subarray(at, at + 65_536));
}

function overHttp(status, type, chunksOf) {
  return (script, limits, link) => (receiver) => {
    const send = ({ text = "{}" }, http) => {
      const [, id, method] = /"id":(\d+),"method":"([^"]+)"/.exec(text.slice(0, 200)) ?? [];
      setImmediate(() => {
        http.onRequestStart(SOCKET);
        http.onResponseStart(undefined, method ? status : 405, { "content-type": type });
        for (const chunk of method ? chunksOf(script({ id, method })) : []) receive(http, chunk);
        http.onResponseEnd();
      });
    };
    const endpoint = Object.assign(new RemoteEndpoint(URL_OF_SERVER, limits, new ReplyBudget()), { send });
    const session = new HttpSession(endpoint, { headers: {}, masker: Masker.NONE, mask: (message) => message });
    return new HttpTransport({ server: "a", session, link, mirroredParams: () => [] }, receiver);
  };
}

/** Puts a server that says `text` in the place of the message `name` behind a palette, and has a client use it. */
async function relay({ name, text, transport, serverEra, clientEra }) {
  const sent = [];
  const script = ({ id, method }) => {
    const usual = method === "server/discover" && serverEra === "legacy" ? undefined : MESSAGES[method];
    const changed = method === (name in RESULTS ? name : "tools/call");
    const lines = [...(changed ? [text] : []), usual ? encode(usual) : NOT_FOUND];
    return lines.map((line) => line.replace(`"${ID}"`, id));
  };
  const upstream = new MemoryUpstream();
  const palette = serveInMemory({ a: upstream }, SETTINGS);
  const limits = () => ({ ...palette.limits, startTimeoutMs: 60_000 });
  const spec = { name: "a", timeoutMs: 60_000, isolation: "shared" };
  const events = {
    sent() {},
    timedOut() {},
    abandoned() {},
    asked() {},
    questionRefused() {},
    released() {},
    ended() {},
  };
  const changed = (change) => upstream.events.changed(change);
  const link = { output, retire() {}, unreachable() {}, interrupted() {} };
  const open = TRANSPORTS[transport](script, limits, link);
  const server = new ServerClient(spec, output, open, limits, { ...events, changed });
  const adapt = (responder) => collector(responder, sent);
  try {
    const { profile } = await server.greet(undefined);
    if (!profile) return sent;
    link.profile = profile;
    upstream.discovery = profile.discovery;
    upstream.send = async (call) => ({ reply: await server.dialect.run(call), worker: "only" });
    for (const [method, params, endpoint] of READERS[name] ?? [REQUESTS.call]) {
      const { session, refusal } = await palette.post(INITIALIZE, { endpoint, adapt }).done;
      const named = params.name ?? params.uri;
      const mirrors = { "mcp-method": method, "mcp-param-region": "eu", ...(named && { "mcp-name": named }) };
      const own = clientEra === "modern" ? { "mcp-protocol-version": "2026-07-28" } : { "mcp-session-id": session };
      const headers = { ...mirrors, ...own };
      const message = (clientEra === "modern" ? samples.modern : samples.legacy)(method, params);
      const outcome = await palette.post(message, { headers, endpoint, adapt }).done;
      for (const error of [refusal, outcome.refusal]) if (error) unlessRefused(error);
    }
    return sent;
  } finally {
    await server.connection.transport.close(STOPPED);
    await cleanUp();
  }
}

const era = fc.constantFrom("modern", "legacy");

test.each(Object.keys(TRANSPORTS))("a well-formed result reaches its client over %s", async (transport) => {
  const text = encode(MESSAGES["resources/read"]);
  const sent = await relay({ name: "resources/read", text, transport, serverEra: "modern", clientEra: "legacy" });
  expect(sent.join().includes("gatehouse://a/other://one")).toBe(transport !== "a failure's body");
});

for (const [title, transports] of [
  ["a stdio server", ["stdio"]],
  ["a remote server", Object.keys(TRANSPORTS).slice(1)],
]) {
  const route = fc.record({ transport: fc.constantFrom(...transports), serverEra: era, clientEra: era });
  holds(
    `what ${title} says is passed on as JSON, repaired or refused`,
    fc.asyncProperty(mutationOf(MESSAGES), route, async (mutation, way) => {
      const { name } = mutation;
      const text = textOf(MESSAGES[name], mutation);
      const serverEra = { initialize: "legacy", "server/discover": "modern" }[name] ?? way.serverEra;
      expectJsonLines(await withinBounds(text, () => relay({ ...way, name, text, serverEra })));
    }),
    { numRuns: 200 },
  );
}

/** Reads `text` as an event stream. `held` is what it still counts for in the budget once it has ended. */
function readStream(text, messageBytes = 2 ** 26) {
  const seen = { held: 0, last: undefined, paused: false };
  const budget = { hold: (_, held) => Object.assign(seen, { held }) };
  // Its server has used up its share of time.
  const endpoint = { limits: () => ({ messageBytes }), budget, charge: () => 1 };
  const http = new HttpResponse(endpoint, {
    started() {},
    message: (last) => Object.assign(seen, { last }),
    ended() {},
  });
  http.onResponseStart(undefined, 200, { "content-type": "text/event-stream" });
  receive(http, text, { ...SOCKET, pause: () => Object.assign(seen, { paused: true }) });
  http.onResponseEnd();
  return { ...seen, overflow: http.overflow };
}

test("an event may have many empty lines of data, but not without end", () => {
  const read = (lines) => readStream(`${"data:\n".repeat(lines)}data: 1\n\n`, 2 ** 20);
  expect(read(1000).last.trim()).toBe("1");
  expect(read(150_000)).toMatchObject({ overflow: "messageBytes", held: 0, last: undefined });
});

test("lines of no meaning take no memory, and a flood of them is made to pause", () => {
  const read = (lines) => readStream(`${"?\n".repeat(lines)}data: 1\n\n`, 2 ** 20);
  expect(read(10)).toEqual({ overflow: undefined, held: 0, last: "1", paused: false });
  expect(read(600_000)).toEqual({ overflow: undefined, held: 0, last: "1", paused: true });
});

const streamPart = fc.constantFrom("data:", "data: {}", "id: 1", "event: e", "retry: 1", ":", "?", "\n", "\r", "\r\n");
holds(
  "any run of lines in an event stream gives messages of one line, and leaves no byte held",
  fc.asyncProperty(fc.array(streamPart, { minLength: 1, maxLength: 8 }), async (parts) => {
    const run = parts.join("");
    const text = run.repeat(BULK_BYTES / 10 / run.length);
    const { held, last = "" } = await withinBounds(text, () => readStream(text));
    expect([held, /[\r\n]/.test(last)]).toEqual([0, false]);
  }),
  { numRuns: 100 },
);
