import { describe, expect, test } from "vitest";
import { DIALECTS, META, schemaProblems, TASKS } from "../../support/index.js";
import { LOG, logsOf, pairings, sharedGateway, withLogs } from "./pairings.js";

const APPS = "io.modelcontextprotocol/ui";
const capabilities = { tools: {}, tasks: { list: {} }, extensions: { [TASKS]: {}, [APPS]: {}, "com.example/x": {} } };

const shared = sharedGateway({
  ...Object.fromEntries(DIALECTS.map((dialect) => [dialect, [dialect, { workers: 1 }, { pageSize: 2 }]])),
  "modern-extended": ["modern", { workers: 1 }, { capabilities }],
  "legacy-extended": ["legacy", {}, { capabilities }],
});

describe.each(pairings(DIALECTS))("a %s client of a %s server", (era, dialect) => {
  test("follows the server's pages, and gets its error for a foreign cursor", async () => {
    const client = await shared.client(era, dialect);
    expect((await client.request("prompts/list")).result.prompts).toHaveLength(2);
    expect((await client.list("prompts")).map(({ name }) => name)).toEqual(["greet", "linked", "ask"]);
    expect((await client.request("prompts/list", { cursor: "nonsense" })).error.code).toBe(-32602);
  });

  test("reads a resource through its template", async () => {
    const client = await shared.client(era, dialect);
    const [{ uriTemplate }] = await client.list("resourceTemplates");
    const uri = uriTemplate.replace(/\{\w+\}/, "42");
    const { result } = await client.request("resources/read", { uri });
    expect(result.contents[0].uri).toBe(uri);
    expect(await schemaProblems(era, "resources/read", result)).toEqual([]);
  });

  test("gets its own era's code for a missing resource", async () => {
    const reply = await (await shared.client(era, dialect)).request("resources/read", { uri: "fixture://none" });
    expect(reply.status).toBe(200);
    expect(reply.error).toMatchObject({ code: era === "modern" ? -32602 : -32002, data: { uri: "fixture://none" } });
  });

  test("gets any other error of the server as it was written", async () => {
    const error = { code: 4711, message: "Out of paper", data: { tray: 2 } };
    expect((await (await shared.client(era, dialect)).call("fail", error)).error).toEqual(error);
  });

  test("is refused the other era's methods", async () => {
    const reply = await (await shared.client(era, dialect)).request(era === "modern" ? "ping" : "server/discover");
    expect([reply.status, reply.error.code]).toEqual([era === "modern" ? 404 : 200, -32601]);
  });

  test("has its trace context reach the server", async () => {
    const meta = { traceparent: `00-${"a".repeat(32)}-${"b".repeat(16)}-01`, tracestate: "k=v", baggage: "team=7" };
    expect((await (await shared.client(era, dialect)).call("inspect", {}, { meta })).value.meta).toMatchObject(meta);
  });

  test("gets progress under its own token", async () => {
    const client = await shared.client(era, dialect);
    const reply = await client.call("progress", { steps: 2 }, { meta: { progressToken: "mine" } });
    expect(reply.notifications("notifications/progress")).toEqual(
      [1, 2].map((progress) => ({ progressToken: "mine", progress, total: 2 })),
    );
  });

  test("gets log messages from its level up, even from a server that ignores the level", async () => {
    const client = await shared.client(era, dialect);
    if (era === "legacy") await client.request("logging/setLevel", { level: "warning" });
    const args = { levels: ["debug", "warning", "info", "alert"], force: true };
    const reply = await client.call("log", args, withLogs(client, "warning"));
    expect(reply.notifications(LOG).map(({ level }) => level)).toEqual(["warning", "alert"]);
  });

  test("gets what its era says when it has set no level, and is refused an unknown one", async () => {
    const client = await shared.client(era, dialect);
    const reply = await client.call("log", { levels: ["debug"], force: true });
    expect(logsOf(reply)).toEqual(era === "legacy" ? ["a log message"] : []);
    const refusal = await (era === "legacy"
      ? client.request("logging/setLevel", { level: "loud" })
      : client.call("log", {}, withLogs(client, "loud")));
    expect(refusal.error.code).toBe(-32602);
  });
});

describe.each(pairings())("a %s client of a %s server", (era, dialect) => {
  test.each([
    { type: "ref/prompt", name: "greet" },
    { type: "ref/resource", uri: "fixture://items/{id}" },
  ])("completes an argument of a $type", async (ref) => {
    const client = await shared.client(era, dialect);
    const { result } = await client.request("completion/complete", { ref, argument: { name: "who", value: "a" } });
    expect(result.completion.values).toEqual(["a-fixture", ref.name ?? ref.uri]);
    expect(await schemaProblems(era, "completion/complete", result)).toEqual([]);
  });

  test("is offered only the extensions that the pairing can deliver", async () => {
    const client = await shared.client(era, `${dialect}-extended`);
    const { result } = client.handshake ?? (await client.request("server/discover"));
    const tasks = era === "modern" && dialect === "modern" && { [TASKS]: {} };
    expect(result.capabilities).toEqual({ tools: {}, extensions: { ...tasks, [APPS]: {} } });
  });
});

test("a legacy server is named in each result that a modern client gets", async () => {
  const client = await shared.client("modern", "legacy");
  const json = JSON.stringify({ content: [], _meta: { "com.example/own": 1 } });
  expect((await client.call("raw", { json })).result._meta).toEqual({
    "com.example/own": 1,
    [META.serverInfo]: { name: "fixture", version: "1.2.3" },
  });
});

test("a legacy server's withdrawn code reaches a legacy client as it is, and a modern one never", async () => {
  const codeFor = async (era) => (await (await shared.client(era, "legacy")).call("fail", { code: -32002 })).error.code;
  expect([await codeFor("legacy"), await codeFor("modern")]).toEqual([-32002, -32602]);
});

test("structured content that is no object reaches a legacy client as text", async () => {
  const json = '{"resultType":"complete","content":[],"structuredContent":[1,9007199254740993]}';
  const { result } = await (await shared.client("legacy", "modern")).call("raw", { json });
  expect(result).toEqual({ content: [{ type: "text", text: "[1,9007199254740993]" }] });
});

test.each([
  ["2025-06-18", "resource_link"],
  ["2025-03-26", "text"],
])("a %s client gets a link in a result or a prompt as %s", async (version, type) => {
  const client = await shared.client("legacy", "modern", { version });
  const [inResult] = (await client.call("links")).result.content;
  const [{ content: inPrompt }] = (await client.request("prompts/get", { name: "linked" })).result.messages;
  for (const block of [inResult, inPrompt]) {
    expect(block.type).toBe(type);
    expect(block.uri ?? block.text).toContain("fixture://notes/one");
  }
});
