import { beforeAll, describe, expect, test } from "vitest";
import {
  ALL_QUESTIONS,
  answerTo,
  ERAS,
  get,
  retryParams,
  schemaProblems,
  startGateway,
  WITH_TASKS,
} from "../../support/index.js";
import { configOf, EVERY_LIST, named, startPalette, TOOLS_CHANGED, toolNames } from "./setup.js";

const LONG = "long_".repeat(20);
const ODD_NAMES = ["a.b", "a_b", "a b", "größe", "_x", "x__y", `${LONG}1`, `${LONG}2`];
const LISTS = ["tools/list", "prompts/list", "resources/list", "resources/templates/list"];

let servers;
let gateway;
let client;

beforeAll(async () => {
  servers = {
    new: named("new", "modern", {
      tool: ["who", "ask", "progress", "task", "mirror"],
      pageSize: 2,
      instructions: "Use who.",
      ttlMs: 9000,
      cacheScope: "public",
    }),
    old: named("old", "legacy", { tool: ["who", "ask", "progress", "change_list"], pageSize: 1, instructions: "Ask." }),
    "Café notes": named("odd", "modern", { tool: ODD_NAMES }),
  };
  ({ gateway, client } = await startPalette(servers));
});

describe("lists", () => {
  test("hold every page of every server, in the file's order, as one page", async () => {
    const { result } = await client.request("tools/list");
    const names = result.tools.map(({ name }) => name);

    expect(names.slice(0, 9)).toEqual([
      ...["new__who", "new__ask", "new__progress", "new__task", "new__mirror"],
      ...["old__who", "old__ask", "old__progress", "old__change_list"],
    ]);
    expect(names).toHaveLength(9 + ODD_NAMES.length);
    expect(result.nextCursor).toBeUndefined();
    expect((await client.list("prompts")).map(({ name }) => name)).toEqual(
      ["new", "old", "Cafe_notes"].flatMap((prefix) => ["greet", "linked", "ask"].map((own) => `${prefix}__${own}`)),
    );
    expect(await client.list("resources")).toHaveLength(12);
    expect((await client.list("resourceTemplates")).map(({ uriTemplate }) => uriTemplate)).toEqual([
      "new://items/{id}",
      "old://items/{id}",
      "odd://items/{id}",
    ]);
  });

  test("keep their order when the first server answers last", async () => {
    const first = named("first", "modern", { tool: ["x"], gateOn: "tools/list" });
    const second = named("second", "modern", { tool: ["x"] });
    const palette = await startPalette({ first, second });
    const names = toolNames(palette.client);
    await Promise.all([first.reached("tools/list"), palette.client.call("second__x")]);
    first.open("tools/list");

    expect(await names).toEqual(["first__x", "second__x"]);
  });

  test("change nothing of an entry but its name", async () => {
    const own = await (await gateway.client("modern", { server: "new" })).list("tools");
    const merged = await client.list("tools");

    expect(merged.slice(0, own.length)).toEqual(own.map((tool) => ({ ...tool, name: `new__${tool.name}` })));
  });

  test.each(ERAS)("are valid for a %s client", async (era) => {
    const asker = await gateway.client(era);
    for (const method of LISTS)
      expect(await schemaProblems(era, method, (await asker.request(method)).result)).toEqual([]);
  });

  test("refuse a cursor", async () => {
    expect((await client.request("tools/list", { cursor: "from-2" })).error).toMatchObject({ code: -32602 });
  });

  test("carry the shortest lifetime and the narrowest scope of their parts", async () => {
    const hinted = (ttlMs, cacheScope) => named("any", "modern", { ttlMs, cacheScope });
    const palette = await startPalette({ a: hinted(9000, "public"), b: hinted(4000, "public") });
    for (const method of [...LISTS, "server/discover"]) {
      expect((await palette.client.request(method)).result).toMatchObject({ ttlMs: 4000, cacheScope: "public" });
      expect((await client.request(method)).result).toMatchObject({ ttlMs: 0, cacheScope: "private" });
    }
  });
});

test("discovery holds each server's instructions under its prefix", async () => {
  // Unlike discovery, a list waits for the servers to start.
  await client.request("tools/list");
  const { result } = await client.request("server/discover");

  expect(result.instructions).toMatch(/new__\s+Use who\..*old__\s+Ask\./s);
  expect(result.capabilities).toMatchObject({ resources: { subscribe: true }, completions: {} });
  expect(await schemaProblems("modern", "server/discover", result)).toEqual([]);
});

describe("names", () => {
  test("lead to their own server, which sees its own name", async () => {
    for (const server of ["new", "old"]) {
      expect((await client.call(`${server}__who`, { n: 1 })).value).toEqual({
        server,
        tool: "who",
        arguments: { n: 1 },
      });
      const { result } = await client.request("prompts/get", { name: `${server}__greet`, arguments: { who: "Ann" } });
      expect(result.messages[0].content.text).toBe(`Hello, Ann, from ${server}`);
    }
  });

  test("that had to be respelt work on a replica that has never listed them", async () => {
    const shown = (await toolNames(client)).filter((name) => name.startsWith("Cafe_notes__"));
    const replica = await startGateway({ config: configOf({ "Café notes": servers["Café notes"] }) });
    const other = await replica.client();

    for (const name of shown) expect(name).toMatch(/^[\w-]{1,64}$/);
    const replies = await Promise.all(shown.map((name) => other.call(name)));
    expect(replies.map(({ value }) => value.tool)).toEqual(ODD_NAMES);
  });

  test.each(["who", "nosuch__who", "new__nosuch", "new__", "__who", "NEW__who", "new__who--0123456789"])(
    "%j is unknown, and no server is called",
    async (name) => {
      const calls = () => Object.values(servers).flatMap((server) => server.calls());
      const before = calls();

      expect((await client.call(name)).error).toMatchObject({ code: -32602, data: { reason: "name_unknown" } });
      expect(calls()).toEqual(before);
    },
  );

  test("are what Mcp-Name must mirror, and Mcp-Param headers are still checked", async () => {
    const refusals = [
      await client.call("new__who", {}, { headers: { "Mcp-Name": "who" } }),
      await client.call("new__mirror", { region: "eu" }, { headers: { "Mcp-Param-Region": "us" } }),
    ];
    expect(refusals.map(({ error }) => error.code)).toEqual([-32020, -32020]);
  });
});

test("a completion goes to the server of its prompt", async () => {
  const ref = { type: "ref/prompt", name: "old__greet" };
  const { result } = await client.request("completion/complete", { ref, argument: { name: "who", value: "A" } });

  expect(result.completion.values).toEqual(["A-old", "greet"]);
});

describe.each(["new", "old"])("the server %s", (server) => {
  test.each(ERAS)("gets a %s client's answers", async (era) => {
    const asked = await gateway.client(era, { capabilities: ALL_QUESTIONS });
    const rounds = [["form"], ["sampling"]];
    const { value } = await asked.callAnswering(`${server}__ask`, { rounds }, (question) => answerTo(question, era));

    expect(JSON.stringify(value.answers).match(new RegExp(`"${era}"`, "g"))).toHaveLength(2);
  });

  test("streams its progress", async () => {
    const reply = await client.call(`${server}__progress`, { steps: 2 }, { meta: { progressToken: "p" } });
    expect(reply.notifications("notifications/progress").map(({ progress }) => progress)).toEqual([1, 2]);
  });
});

test("one server's requestState is refused for another's tool of the same name", async () => {
  const asked = await gateway.client("modern", { capabilities: ALL_QUESTIONS });
  const params = retryParams((await asked.call("new__ask")).result, answerTo);

  expect((await asked.call("old__ask", {}, { params })).error.data.reason).toBe("state_invalid");
});

test("a task is polled at the server that made it", async () => {
  const poller = await gateway.client("modern", { capabilities: WITH_TASKS });
  const { taskId } = (await poller.call("new__task")).result;

  expect((await poller.request("tasks/get", { taskId })).result).toMatchObject({ taskId, status: "completed" });
});

describe("a server's own route", () => {
  test("has its own names, pages and instructions", async () => {
    const own = await gateway.client("modern", { server: "new" });
    const { result } = await own.request("tools/list");

    expect(result).toMatchObject({ tools: [{ name: "who" }, { name: "ask" }], nextCursor: "from-2", ttlMs: 9000 });
    expect((await own.request("server/discover")).result.instructions).toBe("Use who.");
    expect((await own.call("who")).value.server).toBe("new");
    expect((await own.call("old__who")).error.code).toBe(-32602);
  });

  test.each(ERAS)("serves a %s client under a name with a space and an accent", async (era) => {
    const own = await gateway.client(era, { server: "Café notes" });
    expect((await own.call("größe")).value).toMatchObject({ server: "odd", tool: "größe" });
  });

  test.each([
    [undefined, "new"],
    ["old", "new"],
    ["new", undefined],
  ])("has its own audience: a token for %s fails at %s", async (tokenFor, route) => {
    const token = await gateway.token({ server: tokenFor });
    const reply = await client.request("tools/list", {}, { token, url: gateway.urlOf(route) });
    const [, metadataUrl] = /resource_metadata="([^"]+)"/.exec(reply.headers["www-authenticate"]);

    expect([reply.status, reply.error.data.reason]).toEqual([401, "token_audience"]);
    expect((await get(metadataUrl)).json.resource).toBe(gateway.urlOf(route));
  });

  test("does not exist for a server that the file lacks", async () => {
    expect((await client.request("tools/list", {}, { url: gateway.urlOf("nosuch") })).status).toBe(404);
  });
});

test("a server's new tool is announced on /mcp and its own route, not on another's, and can be called", async () => {
  const listen = async (server) => (await gateway.client("modern", { server })).listen(EVERY_LIST);
  const [all, own, other] = await Promise.all([undefined, "old", "new"].map(listen));
  await client.call("old__change_list", { add: "fresh" });
  await Promise.all([all, own].map(({ messages }) => messages.waitFor(TOOLS_CHANGED)));

  expect((await client.call("old__fresh")).value.tool).toBe("fresh");
  expect(other.messages.all(TOOLS_CHANGED)).toEqual([]);
});
