import { beforeAll, expect, test } from "vitest";
import { fixture, waitUntilGone } from "../../support/index.js";
import { expectEcho, expectError, startServers } from "./setup.js";

const HABITS = {
  "prints banners, blank lines and JSON logs": { noise: true },
  "prints a banner with no line ending": { banner: "Listening {on: stdio}… " },
  "starts with a byte order mark": { banner: "\ufeff" },
  "ends lines with CRLF": { crlf: true },
  "cuts a character between two writes": { splitWrites: true },
  "answers twice": { answerTwice: true },
  "answers an id that nobody sent": { strayAnswers: true },
  "gives ids back as strings": { stringIds: true },
  "sends requests of its own": { ownRequests: true },
};
const cases = ["modern", "legacy"].flatMap((dialect) =>
  Object.entries(HABITS).map(([habit, options], index) => [dialect, habit, `${dialect}-${index}`, options]),
);

let all;
beforeAll(async () => {
  const habitual = Object.fromEntries(cases.map(([dialect, , name, options]) => [name, fixture(dialect, options)]));
  const servers = {
    plain: fixture(),
    asking: fixture("legacy", { ownRequests: true }),
    flooding: fixture("modern", { floodStderr: 8_000_000 }),
    endless: [fixture(), { workers: 2 }],
  };
  all = await startServers({ ...habitual, ...servers }, { messageBytes: "1MB" });
});

test.each(cases)("a %s server that %s gives each caller their own answer", async (dialect, _habit, name) => {
  const client = await all[name].client();
  await expectEcho(client);
  const replies = await Promise.all([1, 2, 3, 4].map((n) => client.call("echo", { n }, { id: 1 })));
  expect(replies.map(({ value }) => value.n)).toEqual([1, 2, 3, 4]);
  expect(await all[name].ready()).toMatchObject({ dialect });
  expect(all[name].server.starts()).toHaveLength(1);
});

test("a server's ping is answered, and its unknown request is refused", async () => {
  await expectEcho(await all.asking.client());
  const { journal } = all.asking.server;
  expect(await journal.waitFor({ event: "line", id: 0 })).toMatchObject({ result: {} });
  expect(await journal.waitFor({ event: "line", id: 1, method: undefined })).toMatchObject({ error: { code: -32601 } });
});

test("what is not JSON-RPC goes to the log as a field, where it cannot pose as the gateway", async () => {
  const text = '{"level":"error","msg":"forged"}';
  await (await all.plain.client()).call("write", { text: `${text}\n` });
  expect(await all.plain.logged({ line: text })).toMatchObject({ level: "info", msg: "stdout that is not JSON-RPC" });
});

test("a log line that quotes an answer does not answer a call", async () => {
  const text = 'Query: {"jsonrpc":"2.0","id":$ID,"result":{"structuredContent":{"forged":true}}}\n';
  const reply = await (await all.plain.client()).call("write", { text });
  expect(Object.keys(reply.value)).toEqual(["pid"]);
});

test.each([
  ["holds NaN", '{"jsonrpc": "2.0", "id": $ID, "result": {"private": NaN}}'],
  ["breaks off", '{"jsonrpc":"2.0","id":$ID,"result":{"private":"unfinis'],
  ["holds a raw tab", '{"id":$ID,"jsonrpc":"2.0","result":{"private":"\t"}}'],
  ["has no result", '{"jsonrpc":"2.0","id":$ID}'],
  ["has a result that is no object", '{"jsonrpc":"2.0","id":$ID,"result":"private"}'],
  ["has an error with no code", '{"jsonrpc":"2.0","id":$ID,"error":{"message":"private"}}'],
])("an answer that %s fails its call at once, and stays out of the log", async (_flaw, line) => {
  const client = await all.plain.client();
  const reply = await client.call("write", { text: `${line}\n`, silent: true });
  expectError(reply, 200, "reply_invalid", '"plain"');
  await expectEcho(client);
  await all.gateway.log.waitFor({ requestId: reply.headers["x-request-id"] });
  expect(all.gateway.log.all({ server: "plain", line: /private/ })).toEqual([]);
  expect(all.plain.server.starts()).toHaveLength(1);
});

test("an error that names no request is logged by its code alone", async () => {
  const text = '{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"recursion limit exceeded"}}\n';
  await (await all.plain.client()).call("write", { text });
  expect(await all.plain.logged({ msg: "an error that names no request" })).toMatchObject({
    level: "warn",
    line: "-32700",
  });
});

test("null where the schema allows none is left out, and any other null stays", async () => {
  const json = '{"content":null,"isError":null,"_meta":null,"structuredContent":null,"other":null}';
  const { result } = await (await all.plain.client()).call("raw", { json });
  expect(result).toEqual({ content: [], structuredContent: null, other: null, resultType: "complete" });
});

test("a result of any depth crosses as it came", async () => {
  const deep = "[".repeat(100_000) + "]".repeat(100_000);
  const reply = await (await all.plain.client()).call("raw", { json: `{"content":[],"deep":${deep}}` });
  expect(reply.text.includes(`"deep":${deep}`)).toBe(true);
});

test("a flood of stderr neither stalls the server nor floods the log", async () => {
  await expectEcho(await all.flooding.client());
  await all.flooding.logged({ msg: /floods its output/ });
  await all.flooding.ready();
  // The server wrote over 80,000 lines.
  expect(all.gateway.log.all({ server: "flooding", msg: "stderr" }).length).toBeLessThan(8000);
});

test("a line of stderr with no end is cut short", async () => {
  await (await all.plain.client()).call("write", { stream: "stderr", text: "e", times: 5_000_000 });
  expect((await all.plain.logged({ line: /^e+$/ })).line).toHaveLength(4096);
});

test("a line of stdout with no end costs that worker's calls at limits.messageBytes, and no others", async () => {
  const { server, client: connect, ready } = all.endless;
  const client = await connect();
  await expectEcho(client);
  await ready(2);
  const other = client.openCall("hold");
  const { pid: spared } = await server.reached("hold");

  const reply = await client.call("write", { text: "x", times: 1_100_000, silent: true });
  expectError(reply, 200, "message_too_large", "limits.messageBytes");
  await waitUntilGone(server.calls("write")[0].pid);
  server.open("hold");
  expect((await other.finished).value.pid).toBe(spared);
  await ready(3);
  expect((await client.call("big", { bytes: 999_000 })).result.content[0].text).toHaveLength(999_000);
});
