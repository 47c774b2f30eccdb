import { once } from "node:events";
import { createServer, request } from "node:http";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { ERAS, onCleanUp, runGatehouse } from "../../support/index.js";
import { gatewayFor, reasonOf, remoteServer, textOf } from "./setup.js";

const JSON_TYPE = { "content-type": "application/json" };
const STREAM_TYPE = { "content-type": "text/event-stream" };
const CHALLENGE = { "www-authenticate": 'Bearer scope="their-scope"' };
const answer = (id, text) => ({
  jsonrpc: "2.0",
  id,
  result: { resultType: "complete", content: [{ type: "text", text }] },
});

const FAULTS = {
  dropped: ["remote_failed", (response) => response.destroy()],
  "cut short": ["remote_failed", (response) => response.writeHead(200, STREAM_TYPE).end(": working\n\n")],
  "a page": [
    "remote_failed",
    (response) => response.writeHead(200, { "content-type": "text/html" }).end("<p>their-scope"),
  ],
  "another's answer": [
    "remote_failed",
    (response) => response.writeHead(200, JSON_TYPE).end(JSON.stringify(answer(0, ""))),
  ],
  redirected: [
    "remote_failed",
    (response) => response.writeHead(307, { location: "http://localhost/elsewhere" }).end(),
  ],
  400: ["remote_failed", (response) => response.writeHead(400).end()],
  429: ["remote_failed", (response) => response.writeHead(429, { "retry-after": "1" }).end()],
  503: ["remote_failed", (response) => response.writeHead(503).end()],
  403: ["remote_refused", (response) => response.writeHead(403, CHALLENGE).write("their-scope")],
  "an endless body": ["message_too_large", (response) => response.writeHead(200, JSON_TYPE).write(" ".repeat(300_000))],
  "an endless event": [
    "message_too_large",
    (response) => response.writeHead(200, STREAM_TYPE).write("data: x\n".repeat(300_000)),
  ],
};

describe.each(ERAS)("a %s server", (era) => {
  let remote;
  let client;

  beforeAll(async () => {
    remote = await remoteServer(era);
    const config = { limits: { messageBytes: "200kB" } };
    client = await (await gatewayFor({ far: { url: `${remote.url}?key=key-in-url` } }, { config })).client();
  });

  const onNextCall = (act) => {
    remote.intercept = ({ message, response }) => {
      if (message?.method !== "tools/call") return false;
      remote.intercept = undefined;
      act(response, message.id);
      return true;
    };
  };

  test.each(Object.entries(FAULTS))("fails one call, which is sent once: %s", async (text, [reason, act]) => {
    onNextCall(act);
    const reply = await client.call("far__echo", { text });
    expect(reasonOf(reply)).toEqual([200, reason]);
    expect(reply.error.message).toContain('"far"');
    expect(reply.text + JSON.stringify(reply.headers)).not.toMatch(/their-scope|key-in-url|retry-after/);
    expect(remote.requests.all({ message: { params: { arguments: { text } } } })).toHaveLength(1);
    expect(textOf(await client.call("far__echo", { text: "next" }))).toBe("next");
  });

  test("cannot repeat its key in an error, though a result crosses as it came", async () => {
    const error = (id) => ({ jsonrpc: "2.0", id, error: { code: -32000, message: "No such key: key-in-url" } });
    for (const status of [200, 500]) {
      onNextCall((response, id) => response.writeHead(status, JSON_TYPE).end(JSON.stringify(error(id))));
      expect((await client.call("far__echo")).error.message).toBe("No such key: [hidden:Url]");
    }
    expect(textOf(await client.call("far__echo", { text: "key-in-url" }))).toBe("key-in-url");
  });

  test("may spread its answer over lines, with a byte order mark and CRLF", async () => {
    const lines = (id) => JSON.stringify(answer(id, "süd"), null, 1).split("\n");
    const progress = (id) => ({
      jsonrpc: "2.0",
      method: "notifications/progress",
      params: { progressToken: id, progress: 1 },
    });
    onNextCall((response, id) => response.writeHead(200, JSON_TYPE).end(`\uFEFF${lines(id).join("\r\n")}`));
    expect(textOf(await client.call("far__echo"))).toBe("süd");
    onNextCall((response, id) => {
      const events = [[JSON.stringify(progress(id))], lines(id)].map((event) =>
        event.map((line) => `data: ${line}\r\n`).join(""),
      );
      response.writeHead(200, STREAM_TYPE).end(`\uFEFF${events.join("\r\n")}\r\n`);
    });
    const streamed = await client.call("far__echo", {}, { meta: { progressToken: 1 } });
    expect([streamed.isStream, textOf(streamed)]).toEqual([true, "süd"]);
  });
});

test.each(ERAS)("a %s server that is down is said to have run nothing, and is served when it is back", async (era) => {
  const remote = await remoteServer(era);
  await remote.stop();
  const gateway = await gatewayFor({ far: { url: remote.url } });
  const client = await gateway.client();
  const refused = await client.call("far__echo");
  expect(reasonOf(refused)).toEqual([503, "server_unavailable"]);
  expect(refused.error.message).toContain("could not be reached (ECONNREFUSED)");
  const ready = gateway.log.next({ msg: "worker ready" });
  await remoteServer(era, { port: remote.port });
  await ready;
  expect(textOf(await client.call("far__echo", { text: "back" }))).toBe("back");
});

test.each(ERAS)(
  "a legacy client hears that nothing ran, when a %s server has gone since its last call",
  async (era) => {
    const remote = await remoteServer(era, { transportOptions: { enableJsonResponse: true } });
    // With no stream to break and no connection to reuse, the next call is the first to learn of it.
    remote.intercept = ({ method, message, response }) => {
      response.setHeader("connection", "close");
      return message?.method === "subscriptions/listen" || (method === "GET" && response.writeHead(405).end());
    };
    const client = await (await gatewayFor({ far: { url: remote.url } })).client("legacy");
    expect(textOf(await client.call("far__echo", { text: "here" }))).toBe("here");
    remote.stopListening();
    expect(reasonOf(await client.call("far__echo"))).toEqual([503, "server_unavailable"]);
  },
);

test("a key that a server quotes as it refuses the handshake reaches no caller, log or status", async () => {
  const remote = await remoteServer("legacy");
  remote.intercept = ({ message, headers, url, response }) => {
    const error = { code: -32000, message: `Refused ${headers.authorization} at ${url}` };
    const events = [error.message, JSON.stringify({ jsonrpc: "2.0", id: message.id, error })];
    return response.writeHead(200, STREAM_TYPE).end(events.map((data) => `data: ${data}\n\n`).join(""));
  };
  const far = { url: `${remote.url}/the-owners-key-in-the-path`, headers: { Authorization: "Bearer the-owners-key" } };
  const gateway = await gatewayFor({ far });
  const reply = await (await gateway.client()).call("far__echo");
  expect(reply.error.message).toContain("Refused Bearer [hidden:Authorization] at /mcp/[hidden:Url]");
  const { stdout } = await runGatehouse(["status"], { home: gateway.home });
  expect(stdout).toContain("Refused");
  expect(reply.text + gateway.process.stderr + stdout).not.toMatch(/owners-key|in-the-path/);
});

test("a server that floods the gateway with pings gets every answer, on a few connections", async () => {
  const remote = await remoteServer("legacy");
  await gatewayFor({ far: { url: remote.url } });
  const { response } = await remote.requests.waitFor({ method: "GET" });
  const sockets = new Set();
  remote.intercept = ({ message, response: own }) =>
    message?.result && sockets.add(own.socket) && own.writeHead(202).end();
  await vi.waitUntil(() => response.headersSent, 30_000);
  const pings = Array.from({ length: 200 }, (_, id) => JSON.stringify({ jsonrpc: "2.0", id, method: "ping" }));
  response.write(pings.map((ping) => `data: ${ping}\n\n`).join(""));
  await remote.requests.waitForCount(pings.length, { body: /"result"/ });
  expect(sockets.size).toBeLessThan(20);
});

test("a listen stream that breaks is opened again", async () => {
  const remote = await remoteServer("modern");
  await gatewayFor({ far: { url: remote.url } });
  const listen = { message: { method: "subscriptions/listen" } };
  (await remote.requests.waitFor(listen)).response.destroy();
  expect(await remote.requests.waitForCount(2, listen)).toHaveLength(2);
});

test("HTTP_PROXY and HTTPS_PROXY are followed, by the tunnel's probe too, except for loopback", async () => {
  const remote = await remoteServer("modern");
  const asked = new Set();
  const proxy = createServer((incoming, response) => {
    const { method, headers, url } = incoming;
    asked.add(url);
    const onward = request(remote.url, { method, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    incoming.pipe(onward.on("error", () => response.destroy()));
  });
  proxy.on(
    "connect",
    ({ url }, socket) => asked.add(url) && socket.on("error", () => {}).end("HTTP/1.1 502 No\r\n\r\n"),
  );
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => proxy.close().closeAllConnections());
  const address = `127.0.0.1:${proxy.address().port}`;
  const entries = {
    near: { url: remote.url },
    plain: { url: "http://plain.invalid/mcp", allowHttp: true },
    secure: { url: "https://secure.invalid/mcp" },
  };
  const client = await (await gatewayFor(entries, { env: { HTTP_PROXY: address, https_proxy: address } })).client();
  for (const text of ["near", "plain"]) expect(textOf(await client.call(`${text}__echo`, { text }))).toBe(text);
  expect(reasonOf(await client.call("secure__echo"))).toEqual([503, "server_unavailable"]);
  expect([...asked].sort()).toEqual(["http://plain.invalid/mcp", "secure.invalid:443"]);
});
