import { beforeAll, describe, expect, test } from "vitest";
import { say } from "../../fixtures/conformance/content.mjs";
import { ALL_QUESTIONS, answerTo, base64Header, ERAS, fixture, retryParams } from "../../support/index.js";
import { gatewayFor, reasonOf, remoteServer, textOf } from "./setup.js";

const LIST_CHANGED = { method: "notifications/tools/list_changed" };
const remotes = {};
let gateway;

beforeAll(async () => {
  const misannotated = { inputSchema: { type: "object", properties: { a: { type: "array", "x-mcp-header": "A" } } } };
  for (const era of ERAS) remotes[era] = await remoteServer(era, { tools: { misannotated } });
  gateway = await gatewayFor(Object.fromEntries(ERAS.map((era) => [era, { url: remotes[era].url }])));
});

describe.each(ERAS.flatMap((server) => ERAS.map((era) => [era, server])))(
  "a %s client of a %s server",
  (era, server) => {
    const subject = `${era}-${server}`;

    test("lists, calls, hears progress and answers a question, on the official SDK", async () => {
      const client = await gateway.official(era, { subject, elicit: answerTo });
      expect((await client.listTools()).tools.map(({ name }) => name)).toContain(`${server}__echo`);
      const asked = await client.callTool({ name: `${server}__ask`, arguments: { message: "größe" } });
      expect(asked.content[0].text).toBe("größe: yes");
      const steps = [];
      const options = [
        ...(era === "legacy" ? [undefined] : []),
        { onprogress: ({ progress }) => steps.push(progress) },
      ];
      await client.callTool({ name: `${server}__test_tool_with_progress` }, ...options);
      expect(steps).toEqual([0, 50, 100]);
    });

    test("cancels a call in the server", async () => {
      const client = await gateway.client(era, { subject });
      const call = client.openCall(`${server}__hold`, { tag: era }, { id: "held", meta: { progressToken: "mine" } });
      await call.messages.waitFor({ params: { progressToken: "mine" } });
      if (era === "modern") call.hangUp();
      else await client.cancel("held");
      expect(await remotes[server].cancelled.waitFor(era)).toBe(era);
    });

    test("hears of a changed list", async () => {
      const client = await gateway.client(era, { subject });
      const stream = await (era === "modern" ? client.listen({ toolsListChanged: true }) : client.stream());
      await client.call(`${server}__announce`);
      expect(await stream.messages.waitFor(LIST_CHANGED)).toBeDefined();
    });
  },
);

test("headers mirror the body and the schema, whatever the client sent, and bytes cross as they came", async () => {
  const client = await gateway.client("legacy", { server: "modern" });
  const body = (json) => json.replace('"shard":1', '"shard":4.2e1,"exact":12345678901234567891');
  const headers = { "Mcp-Param-Other": "forged", Cookie: "the caller's" };
  expect(textOf(await client.call("größe", { region: " süd", target: { shard: 1 } }, { body, headers }))).toBe(
    "mirrored",
  );
  const [sent] = remotes.modern.calls("größe");
  expect(sent.body).toContain('"shard":4.2e1,"exact":12345678901234567891');
  const {
    host,
    connection,
    accept,
    "accept-encoding": _e,
    "content-type": _t,
    "content-length": _l,
    "user-agent": _u,
    ...rest
  } = sent.headers;
  expect(rest).toEqual({
    "mcp-protocol-version": "2026-07-28",
    "mcp-method": "tools/call",
    "mcp-name": base64Header("größe"),
    "mcp-param-region": base64Header(" süd"),
    "mcp-param-shard": "42",
  });
});

test("a modern server's tool whose headers cannot be made is left out", async () => {
  const names = (await (await gateway.client()).list("tools")).map(({ name }) => name);
  expect(names.filter((name) => name.endsWith("misannotated"))).toEqual(["legacy__misannotated"]);
});

test("each caller of a modern server gets the log messages of their own call", async () => {
  const meta = { "io.modelcontextprotocol/logLevel": "info" };
  const clients = await Promise.all(["ann", "bob"].map((subject) => gateway.client("modern", { subject })));
  const replies = await Promise.all(clients.map((client) => client.call("modern__test_logging_tool", {}, { meta })));
  expect(replies.map((reply) => reply.notifications("notifications/message").length)).toEqual([3, 3]);
});

describe("sessions with a legacy server", () => {
  const sessionOf = async (subject) => {
    expect(textOf(await (await gateway.client("modern", { subject })).call("legacy__echo", { text: subject }))).toBe(
      subject,
    );
    return remotes.legacy.calls("echo").at(-1).headers["mcp-session-id"];
  };

  test("each principal has one, and a call that meets a lost one runs once in the next", async () => {
    const [ann, bob] = [await sessionOf("ann"), await sessionOf("bob")];
    expect(ann).not.toBe(bob);
    expect(await sessionOf("ann")).toBe(ann);
    remotes.legacy.sessions.delete(ann);
    const before = remotes.legacy.calls("echo").length;
    expect([ann, bob]).not.toContain(await sessionOf("ann"));
    expect(
      remotes.legacy
        .calls("echo")
        .slice(before)
        .map(({ response }) => response.statusCode),
    ).toEqual([404, 200]);
  });

  test("a call whose session is lost while it waits for an answer fails, and is not sent again", async () => {
    const client = await gateway.client("modern", { subject: "cat", capabilities: ALL_QUESTIONS });
    const asked = await client.call("legacy__ask", { message: "lost" });
    const [sent] = remotes.legacy.requests.all({ body: /"lost"/ });
    remotes.legacy.sessions.delete(sent.headers["mcp-session-id"]);
    const retry = await client.call("legacy__ask", { message: "lost" }, { params: retryParams(asked.result) });
    expect(reasonOf(retry)).toEqual([200, "remote_failed"]);
    expect(remotes.legacy.requests.all({ body: /"lost"/ })).toHaveLength(1);
  });

  test("a caller whose session was lost is told so once, after their next result", async () => {
    remotes.legacy.sessions.delete(await sessionOf("dan"));
    const client = await gateway.client("modern", { subject: "dan" });
    const contents = [];
    for (const text of ["first", "second"]) contents.push((await client.call("legacy__echo", { text })).result.content);
    expect(contents.map((content) => content.map(({ text }) => text))).toEqual([
      ["first", expect.stringMatching(/restart/i)],
      ["second"],
    ]);
  });

  test("none that is in use is ended to make room, and all end with the gateway", async () => {
    const remote = await remoteServer("legacy");
    const limits = { sessionsPerServer: 2, workerWait: "10ms" };
    const small = await gatewayFor({ far: { url: remote.url } }, { config: { limits } });
    const replies = [];
    for (const subject of ["ann", "bob", "cat"])
      replies.push(await (await small.client("modern", { subject })).call("far__echo"));
    expect(replies.map(({ status }) => status)).toEqual([200, 200, 503]);
    expect(replies[2].error.message).toContain("limits.sessionsPerServer");
    await small.stop();
    expect(remote.sessions.size).toBe(0);
  });
});

test("legacy servers that answer in JSON, or close a stream for it to be resumed, are served", async () => {
  const events = [];
  const eventStore = {
    storeEvent: async (stream, message) => String(events.push({ stream, message })),
    async replayEventsAfter(last, { send }) {
      const { stream } = events[last - 1];
      for (const [index, event] of events.entries())
        if (index >= last && event.stream === stream) await send(String(index + 1), event.message);
      return stream;
    },
  };
  const later = { run: (_, { extra }) => extra.closeSSEStream() ?? say("resumed") };
  const polled = await remoteServer("legacy", { tools: { later }, transportOptions: { eventStore, retryInterval: 1 } });
  const plain = await remoteServer("legacy", { transportOptions: { enableJsonResponse: true } });
  const client = await (await gatewayFor({ polled: { url: polled.url }, plain: { url: plain.url } })).client();
  expect(textOf(await client.call("plain__echo", { text: "hi" }))).toBe("hi");
  expect(textOf(await client.call("polled__later"))).toBe("resumed");
  expect(polled.calls("later")).toHaveLength(1);
  expect(polled.requests.all({ headers: { "last-event-id": /./ } })).toHaveLength(1);
});

test("a reload changes a server's headers, and turns it into a local one and back", async () => {
  const { url } = remotes.modern;
  const changing = await gatewayFor({ far: { url, headers: { "X-Key": "first" } } });
  const client = await changing.client();
  const seen = [];
  for (const far of [{ url, headers: { "X-Key": "second" } }, fixture("modern"), { url }]) {
    const reloaded = changing.log.next({ msg: "configuration reloaded" });
    changing.writeConfig({ remoteServers: true, mcpServers: { far } });
    await reloaded;
    const text = `call ${seen.length}`;
    expect((await client.call("far__echo", { text })).text).toContain(text);
    seen.push(remotes.modern.requests.all({ body: new RegExp(text) }).map(({ headers }) => headers["x-key"]));
  }
  expect(seen).toEqual([["second"], [], [undefined]]);
});
