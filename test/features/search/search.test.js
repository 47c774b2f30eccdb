import { beforeAll, describe, expect, test } from "vitest";
import { named, startPalette, textOf, toolNames } from "../../core/palette/setup.js";
import { ALL_QUESTIONS, ERAS, fixture, schemaProblems, startGateway } from "../../support/index.js";

const SEARCH_TOOLS = ["search_tools", "describe_tool", "call_tool"];

let work;
let gateway;
let client;

beforeAll(async () => {
  work = named("work", "legacy", { pageSize: 7 });
  const tool = ["createGitHubIssue", "read_file", "send.email", "café_menu"];
  ({ gateway, client } = await startPalette(
    {
      work: { ...work, validateArguments: true },
      many: named("many", "modern", { tool, fillerTools: 300, pageSize: 100 }),
      missing: { command: "no-such-program-for-gatehouse" },
    },
    {
      disclosure: "search",
      policy: [
        { tools: ["*"], prompts: ["*"] },
        { subjects: ["guest"], tools: ["read_*"], effect: "deny" },
      ],
    },
  ));
});

const search = async (query, more, asker = client) =>
  (await asker.call("search_tools", { query, ...more })).value.tools.map(({ name }) => name);
const through = (name, args, options) => client.call("call_tool", { name, arguments: args }, options);

test("the list shows three tools, while prompts and a server's own route stay whole", async () => {
  expect(await toolNames(client)).toEqual(SEARCH_TOOLS);
  expect(await client.list("prompts")).toHaveLength(6);
  expect(await toolNames(await gateway.client("modern", { server: "many" }))).toHaveLength(304);
});

describe("search_tools", () => {
  test.each([
    ["read a file", "many__read_file"],
    ["reading files", "many__read_file"],
    ["github", "many__createGitHubIssue"],
    ["isue create", "many__createGitHubIssue"],
    ["cafe", expect.stringMatching(/^many__cafe_menu/)],
    ["two numbers", "work__add"],
    ["many__filler_277", "many__filler_277"],
  ])("ranks first for %j the tool that is meant", async (query, name) => {
    expect((await search(query))[0]).toEqual(name);
  });

  test("gives ten matches, or as many as asked up to fifty", async () => {
    expect(await search("filler")).toHaveLength(10);
    expect(await search("filler", { limit: 3 })).toHaveLength(3);
    expect(await search("filler", { limit: 999 })).toHaveLength(50);
    expect(await search("zzzqqq")).toEqual([]);
  });

  test("sees a tool that was added unannounced, and names the servers that it could not search", async () => {
    await through("work__change_list", { add: "juggle", quiet: true });
    expect((await client.call("search_tools", { query: "juggle" })).value).toEqual({
      tools: [{ name: "work__juggle", description: "The tool juggle." }],
      unavailable: ["missing"],
    });
  });
});

test("describe_tool gives the whole entry, or says where to look", async () => {
  expect((await client.call("describe_tool", { name: "work__add" })).value).toMatchObject({
    name: "work__add",
    inputSchema: { required: ["a", "b"] },
  });
  expect(textOf(await client.call("describe_tool", { name: "missing__x" }))).toMatch(/search_tools.*\["missing"\]/);
});

test.each([
  ["search_tools", {}],
  ["describe_tool", { name: 1 }],
  ["call_tool", {}],
  ["call_tool", { name: "work__echo", arguments: '{"n":1}' }],
  ["call_tool", { name: "work__echo", n: 1 }],
])("%s with %j is a tool error that says what it takes", async (name, args) => {
  const reply = await client.call(name, args);

  expect([reply.result.isError, textOf(reply)]).toEqual([true, expect.stringMatching(`^${name} (needs|takes)`)]);
  expect(work.calls("echo")).toEqual([]);
});

describe("call_tool", () => {
  test("reaches a tool by the name that search gave, and passes bytes", async () => {
    const [name] = await search("email");
    const given = '{"z":12345678901234567890,"a":1.10}';
    const { value } = await through("work__inspect", "GIVEN", { body: (json) => json.replace('"GIVEN"', given) });

    expect((await through(name)).value.tool).toBe("send.email");
    expect(value.line).toContain(`"name":"inspect","arguments":${given}`);
  });

  test("streams progress, and a hang-up cancels it", async () => {
    const args = { name: "work__progress", arguments: { steps: 1, holdUntil: "never" } };
    const call = client.openCall("call_tool", args, { meta: { progressToken: "p" } });
    await call.messages.waitFor({ params: { progressToken: "p", progress: 1 } });
    call.hangUp();

    expect((await work.journal.waitFor({ event: "cancelled" })).params.name).toBe("progress");
  });

  test.each(ERAS)("carries questions to a %s client", async (era) => {
    const asked = await gateway.client(era, { capabilities: ALL_QUESTIONS });
    const args = { name: "work__ask", arguments: { rounds: [["form"], ["sampling"]] } };

    expect((await asked.callAnswering("call_tool", args)).value.answers).toHaveLength(2);
  });

  test("is held to the tool's schema and to the headers that it carries", async () => {
    const headers = { "Mcp-Param-Region": "us" };

    expect(textOf(await through("work__add", { a: 1 }))).toContain("required property 'b'");
    expect((await through("work__mirror", { region: "eu" }, { headers })).error.code).toBe(-32020);
    expect([...work.calls("add"), ...work.calls("mirror")]).toEqual([]);
    expect((await through("work__mirror", { region: "eu" })).value).toEqual({ region: "eu" });
  });

  test("refuses a name that is written twice, and does not call itself", async () => {
    const body = (json) => json.replace('"name":"work__pid"', '"name":"work__pid","Name":"work__crash"');

    expect((await through("work__pid", {}, { body })).error.data.reason).toBe("key_ambiguous");
    expect((await through("call_tool", { name: "work__pid" })).error.data.reason).toBe("name_unknown");
  });
});

test("a tool that policy denies is not found, described or called", async () => {
  const guest = await gateway.client("modern", { subject: "guest" });
  const name = "many__read_file";

  expect(await search("read file")).toContain(name);
  expect(await search("read file", {}, guest)).not.toContain(name);
  expect((await guest.call("describe_tool", { name })).result.isError).toBe(true);
  expect((await guest.call("call_tool", { name })).status).toBe(403);
  expect((await guest.call(name)).status).toBe(403);
});

test.each(ERAS)("the official %s client finds a tool and calls it", async (era) => {
  const official = await gateway.official(era);
  const { tools } = await official.listTools();
  const found = await official.callTool({ name: "search_tools", arguments: { query: "read file" } });
  const { name } = found.structuredContent.tools[0];
  const called = await official.callTool({ name: "call_tool", arguments: { name, arguments: { path: "a" } } });

  expect(tools.map((tool) => tool.name)).toEqual(SEARCH_TOOLS);
  expect(called.structuredContent).toEqual({ server: "many", tool: "read_file", arguments: { path: "a" } });
});

test("a lone server is searched under its own names", async () => {
  const server = fixture("modern", { pageSize: 2 });
  const lone = await (await startGateway({ server, flags: ["--disclosure", "search", "--workers", "1"] })).client();
  const reply = await lone.call("search_tools", { query: "crash" });

  expect(reply.value.tools[0].name).toBe("crash");
  expect(await schemaProblems("modern", "tools/call", reply.result)).toEqual([]);
  expect((await lone.call("call_tool", { name: "add", arguments: { a: 1, b: 2 } })).value).toEqual({ sum: 3 });
});
