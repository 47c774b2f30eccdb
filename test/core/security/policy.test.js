import { beforeAll, describe, expect, test } from "vitest";
import { ERAS, fixture, startGateway, WITH_TASKS } from "../../support/index.js";
import { challengeOf, openStream, reload, verdict } from "./setup.js";

const OPEN = "fixture://notes/one";
const CLOSED = "fixture://notes/two";
const UPDATED = "notifications/resources/updated";

const policy = [
  {
    servers: ["a"],
    tools: ["echo", "update_resource", "count*"],
    prompts: ["greet"],
    resources: ["fixture://notes/*"],
  },
  { servers: ["a"], scopes: ["admin", "write"], tools: ["*"] },
  { effect: "deny", tools: ["counter"], resources: [CLOSED] },
];

describe("under one policy", () => {
  let server;
  let hidden;
  let gateway;

  beforeAll(async () => {
    server = fixture("modern", { cacheScope: "public", ttlMs: 1000, pageSize: 5 });
    hidden = fixture("modern", { scheme: "hidden", instructions: "Not for everyone" });
    const mcpServers = { a: server, b: { ...hidden, isolation: "principal", lazy: true } };
    gateway = await startGateway({ config: { workers: 1, mcpServers, policy } });
  });

  const ways = ERAS.flatMap((era) => [
    { era, route: "/mcp", prefix: "a__" },
    { era, route: "its own route", prefix: "", server: "a" },
  ]);

  describe.each(ways)("a $era client on $route", ({ era, prefix, server: route }) => {
    const connect = (options) => gateway.client(era, { server: route, ...options });

    test("lists hold only what the caller may use", async () => {
      const client = await connect();
      const names = async (kind) => (await client.list(kind)).map(({ name, uri }) => uri ?? name).sort();
      expect(await names("tools")).toEqual([`${prefix}echo`, `${prefix}update_resource`]);
      expect(await names("prompts")).toEqual([`${prefix}greet`]);
      expect(await names("resources")).toEqual([OPEN]);
      expect(await names("resourceTemplates")).toEqual([]);
    });

    test("a call, prompt, read or completion that is denied gets 403 and reaches no worker", async () => {
      const client = await connect();
      const completion = (ref) => ["completion/complete", { ref, argument: { name: "x", value: "" } }];
      const requests = (tool, prompt, uri) => [
        ["tools/call", { name: prefix + tool }],
        ["prompts/get", { name: prefix + prompt }],
        ["resources/read", { uri }],
        completion({ type: "ref/prompt", name: prefix + prompt }),
        completion({ type: "ref/resource", uri }),
      ];
      for (const [method, params] of requests("echo", "greet", OPEN)) {
        expect((await client.request(method, params)).result, method).toBeDefined();
        expect(server.received({ method })).not.toEqual([]);
      }
      for (const [method, params] of requests("counter", "linked", CLOSED)) {
        const before = server.received({ method }).length;
        expect(verdict(await client.request(method, params)), method).toBe("403 policy_denied");
        expect(server.received({ method })).toHaveLength(before);
      }
    });

    test("a missing scope gets a challenge that names the scopes, and a deny rule gets none", async () => {
      const partly = await (await connect({ scopes: ["admin"] })).call(`${prefix}pid`);
      expect(verdict(partly)).toBe("403 scope_missing");
      expect(challengeOf(partly)).toMatchObject({ error: "insufficient_scope", scope: "admin write" });
      expect(challengeOf(partly).resource_metadata).toContain("/.well-known/oauth-protected-resource/");

      const admin = await connect({ scopes: ["admin", "write"] });
      expect(verdict(await admin.call(`${prefix}pid`))).toBe("200");
      const denied = await admin.call(`${prefix}counter`);
      expect([verdict(denied), challengeOf(denied)]).toEqual(["403 policy_denied", {}]);
    });

    test("no other spelling of a name or URI gets past a rule", async () => {
      const client = await connect();
      const paths = [
        "../blob",
        "%2e%2e/blob",
        "%252E%252E%2Fblob",
        "..\\blob",
        "%74wo",
        "TWO",
        "two?x",
        "two/",
        "/two",
      ];
      const uris = paths.map((path) => `fixture://notes/${path}`);
      for (const uri of route ? uris : [...uris, `gatehouse://a/${CLOSED}`]) {
        expect(verdict(await client.request("resources/read", { uri })), uri).toBe("403 policy_denied");
      }
      for (const name of ["countER", "counter "]) {
        expect(verdict(await client.call(prefix + name)), name).toBe("403 policy_denied");
      }
    });

    test("a second name in the body or the headers gets no call past a rule", async () => {
      const client = await connect();
      const [allowed, denied] = [`${prefix}echo`, `${prefix}counter`];
      for (const key of ["name", "Name", "n\\u0061me"]) {
        const body = (json) => json.replace('"params":{', `"params":{"${key}":"${denied}",`);
        expect(verdict(await client.call(allowed, {}, { body }))).toBe("400 key_ambiguous");
      }
      expect(verdict(await client.call(denied, {}, { headers: { "Mcp-Name": allowed } }))).toBe("400 header_mismatch");
      await client.notify("tools/call", { name: denied });
      await client.call(allowed);
      expect(server.calls("counter")).toEqual([]);
    });

    test("a stream carries updates of allowed resources only", async () => {
      const client = await connect();
      const stream = await openStream(client, [OPEN, CLOSED]);
      const alone =
        era === "modern"
          ? client.open("subscriptions/listen", { notifications: { resourceSubscriptions: [CLOSED] } })
          : client.open("resources/subscribe", { uri: CLOSED });
      expect((await alone.started).status).toBe(403);

      for (const uri of [CLOSED, OPEN]) await client.call(`${prefix}update_resource`, { uri });
      await stream.messages.waitFor({ method: UPDATED });
      expect(stream.notifications(UPDATED).map(({ uri }) => uri)).toEqual([OPEN]);
    });
  });

  test("a filtered list is marked private, so that no cache shares it", async () => {
    const { result } = await (await gateway.client("modern", { server: "a" })).request("tools/list");
    expect(result.cacheScope).toBe("private");
  });

  test("the palette neither shows nor starts a server that the policy keeps from the caller", async () => {
    const client = await gateway.client();
    expect((await client.request("server/discover")).text).not.toContain("Not for everyone");
    await client.list("resources");
    await client.request("resources/read", { uri: "nosuch://x" });
    expect(verdict(await client.call("b__echo"))).toBe("403 policy_denied");
    expect(verdict(await client.call("b__echo--0123456789"))).toBe("403 policy_denied");
    expect(hidden.starts()).toEqual([]);
  });
});

describe("as the configuration changes", () => {
  let server;
  let gateway;
  const configure = (settings) => reload(gateway, { workers: 1, mcpServers: { a: server }, ...settings });

  beforeAll(async () => {
    server = fixture();
    gateway = await startGateway({ config: { workers: 1, mcpServers: { a: server } } });
  });

  test("search, describe_tool and call_tool follow the policy in both eras", async () => {
    await configure({ policy, disclosure: "search" });
    for (const era of ERAS) {
      const client = await gateway.client(era);
      const { tools } = (await client.call("search_tools", { query: "echo counter pid" })).value;
      expect(tools.map(({ name }) => name)).toEqual(["a__echo"]);
      expect((await client.call("describe_tool", { name: "a__echo" })).value.name).toBe("a__echo");
      expect((await client.call("describe_tool", { name: "a__counter" })).result.isError).toBe(true);
      expect((await client.call("call_tool", { name: "a__echo", arguments: { n: 1 } })).value).toEqual({ n: 1 });
      expect(verdict(await client.call("call_tool", { name: "a__counter" }))).toBe("403 policy_denied");
      expect(verdict(await client.call("a__counter"))).toBe("403 policy_denied");
      expect(challengeOf(await client.call("call_tool", { name: "a__pid" })).error).toBe("insufficient_scope");
    }
    expect(server.calls("counter")).toEqual([]);
  });

  test("a tighter policy applies to open streams, retries and tasks, and lets a running call finish", async () => {
    await configure({});
    const clients = await Promise.all(ERAS.map((era) => gateway.client(era)));
    const streams = await Promise.all(clients.map((client) => openStream(client, [OPEN, CLOSED])));
    const client = await gateway.client("modern", { capabilities: { elicitation: {}, ...WITH_TASKS } });
    const { requestState } = (await client.call("a__ask")).result;
    const { taskId } = (await client.call("a__task")).result;
    const running = client.openCall("a__hold");
    await server.reached("hold");
    await client.call("a__update_resource", { uri: CLOSED });
    for (const stream of streams) await stream.messages.waitFor({ params: { uri: CLOSED } });

    await configure({ policy: [{ tools: ["update_resource"], resources: [OPEN] }] });

    for (const uri of [CLOSED, OPEN]) await client.call("a__update_resource", { uri });
    for (const stream of streams) {
      await stream.messages.waitFor({ params: { uri: OPEN } });
      expect(stream.notifications(UPDATED).map(({ uri }) => uri)).toEqual([CLOSED, OPEN]);
      expect(stream.notifications("notifications/tools/list_changed")).not.toEqual([]);
    }
    expect(verdict(await client.call("a__ask", {}, { params: { requestState } }))).toBe("403 policy_denied");
    expect(verdict(await client.request("tasks/get", { taskId }))).toBe("403 policy_denied");
    server.open("hold");
    expect((await running.finished).value.gate).toBe("hold");
  });
});
