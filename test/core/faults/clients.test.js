import { beforeAll, describe, expect, test } from "vitest";
import { ERAS, fixture, openSocket, startGateway } from "../../support/index.js";
import { eventually, expectEcho, expectError, limitFlags } from "./setup.js";

const PROGRESS = "notifications/progress";
const WITH_PROGRESS = { meta: { progressToken: "mine" } };

let server;
let gateway;
beforeAll(async () => {
  server = fixture();
  gateway = await startGateway({
    server,
    flags: ["--workers", "1", "--log-level", "debug", ...limitFlags({ streamsPerPrincipal: 2 })],
  });
});

const cancelledAt = (gate) => server.journal.waitFor({ event: "cancelled", params: { arguments: { gate } } });

describe.each(ERAS)("a %s client", (era) => {
  let client;
  beforeAll(async () => {
    client = await gateway.client(era);
  });

  test.each([
    ["*/*", false, true],
    [null, false, true],
    ["", false, true],
    ["application/json", false, false],
    ["application/*", false, false],
    ["*/*, text/event-stream;q=0", false, false],
    ["text/event-stream", true, true],
    ["Text/Event-Stream; q=0.9,Application/JSON; charset=utf-8", false, true],
    ["text/html, *; q=.2, */*; q=.2", false, true],
  ])("that sends Accept: %j gets a form that it can read", async (Accept, plainIsStream, progressIsStream) => {
    const headers = { Accept };
    expect((await expectEcho(client, { headers })).isStream).toBe(plainIsStream);
    const reply = await client.call("progress", {}, { ...WITH_PROGRESS, headers });
    expect(reply.value.steps).toBe(3);
    expect(reply.isStream).toBe(progressIsStream);
    expect(reply.notifications(PROGRESS)).toHaveLength(progressIsStream ? 3 : 0);
  });

  test.each([
    ["adds a charset", () => ({ headers: { "Content-Type": 'Application/JSON;charset="UTF-8"' } })],
    ["names no content type", () => ({ headers: { "Content-Type": null } })],
    ["adds a trailing slash", () => ({ url: `${gateway.url}/` })],
    ["writes bearer in lower case", () => ({ headers: { Authorization: `bearer ${client.token}` } })],
    ["sends its body in chunks", () => ({ headers: { "Transfer-Encoding": "chunked" } })],
    ["expects 100 Continue", () => ({ headers: { Expect: "100-continue" } })],
  ])("that %s is served", (_habit, optionsOf) => expectEcho(client, optionsOf()));

  test("that pretty-prints its body reaches the server as one line", async () => {
    const body = (json) => `${JSON.stringify(JSON.parse(json), null, "\t").replaceAll("\n", "\r\n")}\n`;
    const { line } = (await client.call("inspect", { rows: [{ text: "two\nlines" }] }, { body })).value;
    expect(line).not.toMatch(/[\r\n]/);
    expect(JSON.parse(line).params.arguments).toEqual({ rows: [{ text: "two\nlines" }] });
  });

  test.each([
    [{ Accept: "text/html" }, 406, "not_acceptable"],
    [{ "Content-Type": "text/plain" }, 415, "media_type"],
    [{ "Content-Encoding": "gzip" }, 415, "media_type"],
  ])("that sends %j is told what to send", async (headers, status, reason) => {
    expectError(await client.call("echo", {}, { headers }), status, reason, "application/json");
  });

  test.each(["0", '""', "-1", "9223372036854775807", "18446744073709551615", '"0"', '"\\u00e9\\n"'])(
    "gets the id and progress token %s back as it wrote them",
    async (id) => {
      const body = (json) => json.replaceAll('"mine"', id);
      const { text } = await client.call("progress", { steps: 1 }, { ...WITH_PROGRESS, id: "mine", body });
      expect(text).toContain(`"progressToken":${id},`);
      expect(text).toContain(`"id":${id},"result"`);
    },
  );

  test("that reuses the id of a running call gets each answer where it asked", async () => {
    const gates = [`${era} first`, `${era} second`];
    const calls = gates.map((gate) => client.openCall("hold", { gate }, { id: 1 }));
    await Promise.all(gates.map((gate) => server.reached(gate)));
    for (const index of [1, 0]) {
      server.open(gates[index]);
      expect((await calls[index].finished).message).toMatchObject({
        id: 1,
        result: { structuredContent: { gate: gates[index] } },
      });
    }
  });

  test("that uploads a byte at a time is served", async () => {
    const text = "é".repeat(2000);
    let bytes;
    const body = (json) => {
      bytes = Buffer.from(json);
    };
    const call = client.openCall("echo", { text }, { partial: true, body });
    for (const byte of bytes) call.request.write(Buffer.of(byte));
    call.request.end();
    expect((await call.finished).value).toEqual({ text });
  });

  test("that hangs up with its whole message sent, but not the end of its body, runs nothing", async () => {
    const subject = `${era} quitter`;
    const call = (await gateway.client(era, { subject })).openCall("counter", {}, { partial: true });
    call.request.write(" ", () => call.hangUp());
    await gateway.log.waitFor({ subject, outcome: "cancelled" });
    await expectEcho(client);
    expect(server.calls("counter")).toEqual([]);
  });

  test("that hangs up before a large reply has been read disturbs nobody", async () => {
    const call = client.openCall("big", { bytes: 16_000_000 });
    (await call.started).hangUp();
    await expectEcho(client);
    expect(server.starts()).toHaveLength(1);
  });
});

test("hanging up before the reply begins cancels the call", async () => {
  const call = (await gateway.client()).openCall("hold", { gate: "before" });
  await server.reached("before");
  call.hangUp();
  expect((await cancelledAt("before")).params.name).toBe("hold");
});

test("hanging up in the middle of a stream cancels the call", async () => {
  const call = (await gateway.client()).openCall("progress", { gate: "middle", gates: [null, "never"] }, WITH_PROGRESS);
  await call.messages.waitFor({ method: PROGRESS });
  call.hangUp();
  expect((await cancelledAt("middle")).params.name).toBe("progress");
});

test("an answer to a call whose client has left goes to nobody else", async () => {
  const client = await gateway.client();
  const left = client.openCall("hold", { gate: "left", ignoreCancel: true }, { id: 1 });
  await server.reached("left");
  left.hangUp();
  await cancelledAt("left");
  const next = client.openCall("hold", { gate: "next" }, { id: 1 });
  await server.reached("next");
  server.open("left");
  await expectEcho(client);
  server.open("next");
  expect((await next.finished).value.gate).toBe("next");
});

test("a connection that breaks with calls pipelined on it cancels them all", async () => {
  const { socket } = await openSocket(gateway.url);
  const head = `POST /mcp HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer ${await gateway.token()}\r\n`;
  const gates = ["pipe 1", "pipe 2", "pipe 3"];
  for (const gate of gates) {
    const body = JSON.stringify({
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { name: "hold", arguments: { gate } },
    });
    socket.write(`${head}Content-Length: ${body.length}\r\n\r\n${body}`);
  }
  await Promise.all(gates.map((gate) => server.reached(gate)));
  socket.resetAndDestroy();
  expect(await Promise.all(gates.map(cancelledAt))).toHaveLength(3);
});

test("bytes that are not HTTP get a 400 that says so", async () => {
  const { socket, lines, closed } = await openSocket(gateway.url);
  socket.write('{"jsonrpc":"2.0","id":1,"method":"ping"}\n');
  await closed;
  expect(lines.all()[0]).toBe("HTTP/1.1 400 Bad Request");
  expect(lines.all(/http_invalid/)).toHaveLength(1);
});

test("a GET stream that is opened again and again replaces the old one, and hears each change once", async () => {
  const client = await gateway.client("legacy", { subject: "reconnecting" });
  let stream = await client.stream();
  for (let count = 0; count < 4; count++) {
    const old = stream;
    stream = await client.stream({ headers: { "Last-Event-ID": "7" } });
    expect([stream.status, (await old.finished).complete]).toEqual([200, true]);
  }
  await client.call("change_list", { kind: "tools" });
  await client.call("change_list", { kind: "prompts" });
  await stream.messages.waitFor({ method: /prompts/ });
  expect(stream.notifications("notifications/tools/list_changed")).toHaveLength(1);
});

test("a client that leaves without a word gives back its streams and its subscriptions", async () => {
  const client = await gateway.client("modern", { subject: "leaving" });
  const filter = { resourceSubscriptions: ["fixture://notes/two"] };
  const followed = async () =>
    (await client.call("inspect")).value.filters.flatMap((own) => own.resourceSubscriptions ?? []);
  const streams = [await client.listen(filter), await client.listen(filter)];
  expect(await followed()).toEqual(filter.resourceSubscriptions);
  expectError(
    await client.request("subscriptions/listen", { notifications: filter }),
    429,
    "quota_exceeded",
    "limits.streamsPerPrincipal",
  );

  for (const { request } of streams) request.socket.resetAndDestroy();
  await eventually(followed).toEqual([]);
  expect((await client.listen(filter)).status).toBe(200);
});
