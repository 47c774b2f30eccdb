import { beforeAll, expect, test } from "vitest";
import {
  ALL_QUESTIONS,
  ERAS,
  fixture,
  schemaProblems,
  startGateway,
  WITH_TASKS,
  writeConfig,
} from "../../support/index.js";
import { seeker } from "../../support/seeker.js";

const MAX_RESULT = 2000;
const OBJECT = { type: "object" };
const handleOf = ({ result }) => result._meta?.["gatehouse/handle"];
const sizeOf = ({ result }) => Buffer.byteLength(result.content.flatMap(({ text }) => text ?? []).join("\n"));
const saying = (...texts) => texts.map((text) => ({ type: "text", text }));

let gateway;
beforeAll(async () => {
  const mcpServers = { cut: { ...fixture("modern"), maxResult: MAX_RESULT }, whole: fixture("modern") };
  gateway = await startGateway({ config: { mcpServers, limits: { requestBytes: "1MiB", bufferedBytes: "4MiB" } } });
});

const give = (client, result, server = "cut") => client.call(`${server}__raw`, { json: JSON.stringify(result) });

test("only the endpoints that can give a handle list get_result, and only that server loses outputSchema", async () => {
  const typed = seeker(undefined, "--tools", writeConfig([[{ name: "t", inputSchema: OBJECT, outputSchema: OBJECT }]]));
  const own = await startGateway({ config: { mcpServers: { cut: { ...typed, detachAfter: "1s" }, whole: typed } } });
  const listed = async (server) => (await own.client("modern", { server })).list("tools");
  const summary = (tools) => [tools.some(({ name }) => name === "get_result"), tools.some((tool) => tool.outputSchema)];
  expect([summary(await listed("cut")), summary(await listed("whole"))]).toEqual([
    [true, false],
    [false, true],
  ]);
  expect(sizeOf(await give(await gateway.client(), { content: saying("x".repeat(5000)) }, "whole"))).toBe(5000);
});

test.each(ERAS)("a %s client gets the beginning, and pieces that join to the exact text", async (era) => {
  const client = await gateway.client(era);
  const image = { type: "image", mimeType: "image/png", data: "A".repeat(4000) };
  const [first, second] = ['çğ世界🙂"\\\r\n'.repeat(300), "the end"];
  const given = { content: [...saying(first), image, ...saying(second)], structuredContent: { n: 1 }, isError: true };
  const reply = await give(client, given);
  expect(reply.result).toMatchObject({
    isError: true,
    content: [{ text: expect.stringContaining("5416 bytes") }, {}, image],
  });
  expect([reply.result.structuredContent, first.startsWith(reply.result.content[1].text)]).toEqual([undefined, true]);
  expect(sizeOf(reply)).toBeLessThanOrEqual(MAX_RESULT);
  expect(await schemaProblems(era, "tools/call", reply.result)).toEqual([]);

  let whole = "";
  for (let offset = 0; offset !== undefined; ) {
    const piece = await client.call("get_result", { handle: handleOf(reply), offset, limit: 1e6 });
    expect(sizeOf(piece)).toBeLessThanOrEqual(MAX_RESULT);
    whole += piece.result.content[0].text;
    offset = piece.result._meta?.["gatehouse/next"];
  }
  expect(whole).toBe(`${first}\n${second}\n{"n":1}`);
});

test("match gives numbered lines within maxResult, goes on from an offset, and explains bad arguments", async () => {
  const client = await gateway.client();
  const lines = Array.from({ length: 600 }, (_, index) => (index % 2 ? "nothing" : "an A.B[c] error"));
  const handle = handleOf(await give(client, { content: saying(lines.join("\r\n")) }));
  const found = [];
  for (let offset = 0; offset !== undefined; ) {
    const reply = await client.call("get_result", { handle, match: "a.b[C]", offset, limit: null });
    expect(sizeOf(reply)).toBeLessThanOrEqual(MAX_RESULT);
    found.push(...reply.result.content[0].text.split("\n"));
    offset = reply.result._meta["gatehouse/next"];
  }
  expect(found).toEqual(Array.from({ length: 300 }, (_, index) => `${2 * index + 1}: an A.B[c] error`));
  for (const wrong of [
    { offset: -1 },
    { offset: 1e9 },
    { limit: "5" },
    { match: 7 },
    { cancel: "no" },
    { handle: "x" },
  ])
    expect((await client.call("get_result", { handle, ...wrong })).result.isError, JSON.stringify(wrong)).toBe(true);
});

test("the result in a server's own task is cut too", async () => {
  const client = await gateway.client("modern", { capabilities: { ...ALL_QUESTIONS, ...WITH_TASKS } });
  const { taskId } = (await client.call("cut__task", { asks: "form" })).result;
  const question = { action: "accept", content: { answer: "x".repeat(5000) } };
  await client.request("tasks/update", { taskId, inputResponses: { question } });
  const finished = (await client.request("tasks/get", { taskId })).result;
  expect([typeof handleOf(finished), sizeOf(finished) <= MAX_RESULT]).toEqual(["string", true]);
});

test("a principal's oldest results make way, and refuse no call and cost nobody else theirs", async () => {
  const [ann, bob] = [await gateway.client("modern", { subject: "ann" }), await gateway.client()];
  const keep = async (client) => handleOf(await client.call("cut__big", { bytes: 400_000 }));
  const [bobs, anns] = [await keep(bob), []];
  while (anns.length < 12) anns.push(await keep(ann));
  const look = async (client, handle) => (await client.call("get_result", { handle, limit: 4 })).result.content[0].text;
  expect(await look(ann, anns[0])).toContain("expired");
  expect([await look(ann, anns.at(-1)), await look(bob, bobs)].map(({ length }) => length)).toEqual([4, 4]);
});
