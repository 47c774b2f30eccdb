import { brotliCompressSync, createGzip, deflateSync, gzipSync } from "node:zlib";
import { beforeAll, beforeEach, expect, test } from "vitest";
import { sendJson } from "./authority.js";
import { gatewayFor, reasonOf, remoteServer, textOf } from "./setup.js";

const STREAM_TYPE = { "content-type": "text/event-stream" };
const answer = (id, text) => JSON.stringify({ jsonrpc: "2.0", id, result: { content: [{ type: "text", text }] } });
const error = (id, message, code = -32000) => ({ jsonrpc: "2.0", id, error: { code, message } });
let remote;
let gateway;
let client;

beforeAll(async () => {
  remote = await remoteServer("legacy");
  gateway = await gatewayFor({ far: { url: remote.url } }, { config: { limits: { messageBytes: "200kB" } } });
  client = await gateway.client();
});

beforeEach(() => {
  remote.intercept = undefined;
});

/** Makes a call that works, and gives its session. */
async function sessionOf(caller = client) {
  expect(textOf(await caller.call("far__echo", { text: "hi" }))).toContain("hi");
  return remote.calls("echo").at(-1).headers["mcp-session-id"];
}

function beginStream(response, text) {
  response.writeHead(200, STREAM_TYPE).write(text);
  return response;
}

const onCalls = (act) => {
  remote.intercept = ({ message, response }) => message?.params?.name === "hold" && act(response, message.id);
};

test.each([
  ["503", false, (response) => sendJson(response, 503, error(null, "Unknown"))],
  ["500 with the request's id", false, (response, id) => sendJson(response, 500, error(id, "Unknown"))],
  ["400", false, (response) => sendJson(response, 400, error(null, "No valid id"))],
  ["an error under 200", false, (response, id) => sendJson(response, 200, error(id, "Session not found"))],
  ["other words under 200", false, (response, id) => sendJson(response, 200, error(id, "Server not initialized"))],
  ["an empty stream", false, (response) => response.writeHead(200, STREAM_TYPE).end()],
  ["a stream that stays open", false, (response) => beginStream(response, 'data: {"error":"No session"}\n\n')],
  ["404 with the request's id", true, (response, id) => sendJson(response, 404, error(id, "Unknown", -32601))],
  ["401", true, (response) => response.writeHead(401).end()],
])("a session that is reported lost with %s is opened again (sent again: %s)", async (text, resent, report) => {
  const lost = await sessionOf();
  remote.intercept = ({ headers, message, response }) =>
    headers["mcp-session-id"] === lost && report(response, message?.id);
  const reply = await client.call("far__echo", { text });
  expect(reply.error?.data.reason).toBe(resent ? undefined : "remote_failed");
  expect(remote.requests.all({ message: { params: { arguments: { text } } } })).toHaveLength(resent ? 2 : 1);
  expect(await sessionOf()).not.toBe(lost);
});

test.each([
  [400, true],
  [400, false],
  [404, true],
  [422, true],
  [429, false],
  [500, true],
  [200, true],
])(
  "a server's own error under %i (with an id: %s) reaches the caller, who keeps their session",
  async (status, named) => {
    const session = await sessionOf();
    onCalls((response, id) => sendJson(response, status, error(named ? id : null, "No such session title", -32099)));
    expect((await client.call("far__hold")).error).toEqual({ code: -32099, message: "No such session title" });
    expect(await sessionOf()).toBe(session);
  },
);

test.each([
  ["an id of its own", "server-error", "application/json"],
  ["another content type", null, "text/plain"],
])("a server's own error under 400 reaches the caller with %s too", async (_, id, type) => {
  onCalls((response) => sendJson(response, 400, error(id, "Validation error", -32602), { "content-type": type }));
  expect((await client.call("far__hold")).error).toEqual({ code: -32602, message: "Validation error" });
});

test("a result that speaks of a session is not taken for an error because it has a null one", async () => {
  onCalls((response, id) => sendJson(response, 200, { ...JSON.parse(answer(id, "Session saved")), error: null }));
  expect(textOf(await client.call("far__hold"))).toBe("Session saved");
});

test.each([
  ["a body", (response, message) => sendJson(response, 200, message)],
  ["a stream", (response, message) => beginStream(response, `data: ${JSON.stringify(message)}\n\n`).end()],
])("an error with no id, in %s that holds no other answer, reaches the caller", async (_, send) => {
  onCalls((response) => send(response, error(null, "Out of credit")));
  expect((await client.call("far__hold")).error).toEqual({ code: -32000, message: "Out of credit" });
});

test("an error that speaks of a session reaches the caller from a resumed stream too", async () => {
  let waiting;
  remote.intercept = ({ message, headers, response }) => {
    if (headers["last-event-id"] === "begun") return beginStream(response, `data: ${waiting}\n\n`);
    if (message?.params?.name !== "hold") return false;
    waiting = JSON.stringify(error(message.id, "No browser session"));
    return response.writeHead(200, STREAM_TYPE).end("id: begun\nretry: 1\n\n");
  };
  expect((await client.call("far__hold")).error).toEqual({ code: -32000, message: "No browser session" });
});

test("a marker names a header as the entry spells it, and is refused in that spelling", async () => {
  const key = "the-key-of-the-owner";
  const caller = await (await gatewayFor({ far: { url: remote.url, headers: { "X-API-KEY": key } } })).client();
  const marker = textOf(await caller.call("far__echo", { text: key }));
  expect(marker).toBe("[hidden:X-API-KEY]");
  expect(reasonOf(await caller.call("far__echo", { text: marker }))).toEqual([400, "marker_refused"]);
});

test("a redirect within the origin is followed, and one to another origin is named", async () => {
  const other = await remoteServer("legacy");
  remote.intercept = ({ url, response }) => url === "/mcp" && response.writeHead(307, { location: "/mcp/" }).end();
  await sessionOf();
  await sessionOf();
  expect(
    remote
      .calls("echo")
      .slice(-3)
      .map(({ url }) => url),
  ).toEqual(["/mcp", "/mcp/", "/mcp/"]);
  onCalls((response) => response.writeHead(307, { location: `${other.url}?key=theirs` }).end());
  const { message } = (await client.call("far__hold")).error;
  expect([message.includes(other.url), message.includes("theirs"), other.requests.all()]).toEqual([true, false, []]);
});

test("each session sends back its own cookies, until they expire", async () => {
  let count = 0;
  remote.intercept = ({ message, response }) => {
    if (message?.method === "initialize") response.setHeader("set-cookie", [`node=a%3D${++count}; Path=/`, "brief=1"]);
    if (message?.method === "notifications/initialized") response.setHeader("set-cookie", "brief=; Max-Age=0");
  };
  const cookies = [];
  for (const subject of ["ann", "bob", "ann"]) {
    await sessionOf(await gateway.client("modern", { subject }));
    cookies.push(remote.calls("echo").at(-1).headers.cookie);
  }
  expect(cookies).toEqual(["node=a%3D1", "node=a%3D2", "node=a%3D1"]);
});

test("a cookie that one caller's call gets from a shared server is not sent with another's", async () => {
  const shared = await remoteServer("modern");
  shared.intercept = ({ message, response }) =>
    void response.setHeader("set-cookie", `${message.method.split("/")[0]}=1`);
  const caller = await (await gatewayFor({ far: { url: shared.url } })).client();
  for (let turn = 0; turn < 2; turn++) await caller.call("far__echo");
  expect(shared.calls("echo").at(-1).headers.cookie).toMatch(/^server=1(; subscriptions=1)?$/);
});

test.each([
  ["gzip", gzipSync],
  ["deflate", deflateSync],
  ["br", brotliCompressSync],
])("a reply in %s is understood, and limited by what it expands to", async (coding, compress) => {
  const headers = { "content-type": "application/json", "content-encoding": coding };
  const outcomes = [];
  for (const body of [
    (id) => compress(answer(id, "süd")),
    (id) => compress(answer(id, "x".repeat(1e6))),
    () => "junk",
  ]) {
    onCalls((response, id) => response.writeHead(200, headers).end(body(id)));
    const reply = await client.call("far__hold");
    outcomes.push(reply.error?.data.reason ?? textOf(reply));
  }
  expect(outcomes).toEqual(["süd", "message_too_large", "remote_failed"]);
});

test("a compressed stream is read as it arrives", async () => {
  onCalls((response, id) => {
    const gzip = createGzip();
    gzip.pipe(response.writeHead(200, { ...STREAM_TYPE, "content-encoding": "gzip" }));
    gzip.write(`data: ${answer(id, "early")}\n\n`, () => gzip.flush());
    return true;
  });
  expect(textOf(await client.call("far__hold"))).toBe("early");
});

test.each([
  ["as it is", {}, (text) => text],
  ["compressed", { "content-encoding": "gzip" }, gzipSync],
])("the answer behind a flood of junk, which is read with pauses, still arrives: %s", async (_, headers, encode) => {
  const flood = (id) => `${"data: x\n\n".repeat(10_000)}data: ${answer(id, "at last")}\n\n`;
  onCalls((response, id) => response.writeHead(200, { ...STREAM_TYPE, ...headers }).end(encode(flood(id))));
  expect(textOf(await client.call("far__hold"))).toBe("at last");
});

test("a stream whose only event is an id is resumed, through resumes that fail", async () => {
  const faults = [(response) => response.writeHead(502).end(), (response) => response.destroy()];
  let waiting;
  remote.intercept = ({ message, headers, response }) => {
    if (message?.params?.arguments?.resumed) {
      waiting = answer(message.id, "kept");
      return response.writeHead(200, STREAM_TYPE).end("id: first\rretry: 1\r\r");
    }
    if (headers["last-event-id"] !== "first") return false;
    return (faults.shift() ?? (() => response.writeHead(200, STREAM_TYPE).end(`data: ${waiting}\n\n`)))(response);
  };
  expect(textOf(await client.call("far__hold", { resumed: true }))).toBe("kept");
  expect(remote.requests.all({ body: /"resumed"/ })).toHaveLength(1);
});

test("a server of the HTTP+SSE transport is named as that, with the remedy", async () => {
  const old = await remoteServer("legacy");
  old.intercept = ({ method, response }) =>
    method === "GET" ? beginStream(response, "event: endpoint\ndata: /messages\n\n") : response.writeHead(405).end();
  const { error } = await (await (await gatewayFor({ far: { url: old.url } })).client()).call("far__echo");
  expect(error.message).toMatch(/HTTP\+SSE.*\/mcp/);
  expect(error.message).not.toContain("Try again");
});

test("past the budget of all servers together, the one that holds the most loses a reply, and not its neighbour", async () => {
  const [hog, modest] = [await remoteServer("modern"), await remoteServer("modern")];
  const limits = { requestBytes: "100kB", messageBytes: "500kB", bufferedBytes: "1MB" };
  const caller = await (
    await gatewayFor({ hog: { url: hog.url }, modest: { url: modest.url } }, { config: { limits } })
  ).client();
  const begin =
    (bytes) =>
    ({ message, response }) =>
      message?.method === "tools/call" && beginStream(response, `data: ${" ".repeat(bytes)}`);
  [hog.intercept, modest.intercept] = [begin(300_000), begin(400_000)];
  const hogs = [1, 2, 3].map(() => caller.call("hog__echo"));
  await hog.requests.waitForCount(3, { message: { method: "tools/call" } });
  const neighbour = caller.call("modest__echo");
  expect(reasonOf(await Promise.race([neighbour, ...hogs]))).toEqual([200, "message_too_large"]);
  const [{ message, response }] = modest.calls("echo");
  response.end(`${answer(message.id, "whole")}\n\n`);
  expect(textOf(await neighbour)).toBe("whole");
  await hog.stop();
  await Promise.all(hogs);
});
