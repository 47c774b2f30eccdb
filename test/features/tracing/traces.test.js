import { randomBytes } from "node:crypto";
import { beforeAll, describe, expect, test } from "vitest";
import { startCollector } from "../../support/collector.js";
import { DIALECTS, ERAS, fixture, LEGACY, MODERN, startGateway } from "../../support/index.js";

const SERVER_KIND = 2;
const [UNSET, ERROR] = [0, 2];
const ONE_WORKER = ["--workers", "1"];

function newContext(flags = "01") {
  const [traceId, spanId] = [16, 8].map((bytes) => randomBytes(bytes).toString("hex"));
  return { traceId, spanId, traceparent: `00-${traceId}-${spanId}-${flags}` };
}

/** The `_meta` of the last call that a server got. NEXUS has it beside the params. */
function lastMeta(server) {
  const message = server.calls().at(-1);
  return { ...message._meta, ...message.params._meta };
}

describe("exported as JSON", () => {
  let collector;
  let gateway;
  let servers;
  let client;
  const spanOf = ({ headers }) =>
    collector.spans.waitFor({ attributes: { "gatehouse.request.id": headers["x-request-id"] } });

  beforeAll(async () => {
    collector = await startCollector();
    servers = Object.fromEntries(DIALECTS.map((dialect) => [dialect, fixture(dialect)]));
    const env = {
      OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
      OTEL_EXPORTER_OTLP_HEADERS: "x-key=collector-secret",
      OTEL_SERVICE_NAME: "front-door",
      OTEL_BSP_SCHEDULE_DELAY: "10",
    };
    gateway = await startGateway({ config: { mcpServers: servers }, env, flags: ONE_WORKER });
    client = await gateway.client();
  });

  test.for(ERAS.flatMap((era) => DIALECTS.map((dialect) => [era, dialect])))(
    "a %s client's trace is continued, and passed on to a %s server",
    async ([era, dialect]) => {
      const { traceId, spanId, traceparent } = newContext();
      const meta = { traceparent, tracestate: "vendor=1", baggage: "team=blue" };
      const reply = await (await gateway.client(era)).call(`${dialect}__echo`, {}, { meta, id: "call-7" });

      const span = await spanOf(reply);
      expect(span).toMatchObject({ traceId, parentSpanId: spanId, name: "tools/call echo", kind: SERVER_KIND });
      expect(span.status.code).toBe(UNSET);
      expect(span.attributes).toMatchObject({
        "mcp.method.name": "tools/call",
        "mcp.protocol.version": era === "modern" ? MODERN : LEGACY,
        "jsonrpc.request.id": "call-7",
        "gen_ai.tool.name": "echo",
        "gen_ai.operation.name": "execute_tool",
        "gatehouse.server": dialect,
      });
      expect(lastMeta(servers[dialect])).toMatchObject({ ...meta, traceparent: `00-${traceId}-${span.spanId}-01` });
    },
  );

  test("the HTTP header is the parent when _meta has none, and a link when it has", async () => {
    const [inHeader, inMeta] = [newContext(), newContext()];
    const headers = { traceparent: inHeader.traceparent };
    const alone = await spanOf(await client.call("modern__echo", {}, { headers }));
    expect(alone).toMatchObject({ traceId: inHeader.traceId, parentSpanId: inHeader.spanId, links: [] });
    const both = await spanOf(
      await client.call("modern__echo", {}, { headers, meta: { traceparent: inMeta.traceparent } }),
    );
    expect([both.parentSpanId, both.links[0].spanId]).toEqual([inMeta.spanId, inHeader.spanId]);
  });

  test.for(["nonsense", 7, { a: 1 }])(
    "the traceparent %j starts a new trace, without the old state",
    async (traceparent) => {
      const span = await spanOf(
        await client.call("modern__echo", {}, { meta: { traceparent, tracestate: "vendor=1" } }),
      );
      expect(span.parentSpanId).toBeUndefined();
      expect(lastMeta(servers.modern).traceparent).toBe(`00-${span.traceId}-${span.spanId}-01`);
      expect(lastMeta(servers.modern)).not.toHaveProperty("tracestate");
    },
  );

  test("a trace that the client does not sample is passed on, and not exported", async () => {
    const { traceId, traceparent } = newContext("00");
    await client.call("modern__echo", {}, { meta: { traceparent } });
    expect(lastMeta(servers.modern).traceparent).toMatch(new RegExp(`^00-${traceId}-\\w{16}-00$`));
    await spanOf(await client.call("modern__echo"));
    expect(collector.spans.all({ traceId })).toEqual([]);
  });

  test.for([
    ["a crash", "tools/call crash", "-32603", () => client.call("modern__crash")],
    ["a tool's error", "tools/call deny", "tool_error", () => client.call("nexus__deny", { reason: "no" })],
    ["a refused token", "_OTHER", "-31401", () => client.call("modern__echo", {}, { token: "wrong" })],
    ["a made-up tool", "tools/call", undefined, () => client.call("modern__invented")],
    ["a made-up method", "_OTHER", undefined, () => client.request("invented")],
    ["a resource", "resources/read", undefined, () => client.request("resources/read", { uri: "fixture://invented" })],
  ])("%s is the span %j, with the error type %s", async ([, name, errorType, send]) => {
    const reply = await send();
    const { attributes, ...span } = await spanOf(reply);
    expect([span.name, attributes["error.type"], span.status.code]).toEqual([
      name,
      errorType,
      errorType ? ERROR : UNSET,
    ]);
    expect(attributes["rpc.response.status_code"]).toBe(reply.error?.code.toString());
  });

  test("the usual variables reach the exporter and no worker, and a span holds no argument or token", async () => {
    const span = await spanOf(await client.call("modern__echo", { text: "private-argument" }));
    expect(span.resource["service.name"]).toBe("front-door");
    for (const { url, headers, body } of collector.posts.all()) {
      expect([url, headers["x-key"]]).toEqual(["/v1/traces", "collector-secret"]);
      expect(String(body)).not.toMatch(/private-argument|eyJ/);
    }
    expect(JSON.stringify(servers.modern.starts())).not.toContain("collector-secret");
  });

  test("a collector that refuses spans costs no call, and is logged once", async () => {
    collector.status = 400;
    for (let sent = 0; sent < 2; sent++) await spanOf(await client.call("modern__echo"));
    collector.status = 200;
    expect((await client.call("modern__echo")).result).toBeDefined();
    await gateway.log.waitFor({ msg: "traces are exported again" });
    expect(gateway.log.all({ msg: /traces are being lost/ })).toHaveLength(1);
  });
});

test("an endpoint alone exports protobuf, and a stop sends what is waiting", async () => {
  const collector = await startCollector();
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, OTEL_BSP_SCHEDULE_DELAY: "600000" };
  const gateway = await startGateway({ server: fixture(), env, flags: ONE_WORKER });
  const { traceId, traceparent } = newContext();
  await (await gateway.client()).call("echo", {}, { meta: { traceparent } });
  await gateway.stop();

  const [{ headers, body }] = collector.posts.all();
  expect(headers["content-type"]).toBe("application/x-protobuf");
  expect([Buffer.from(traceId, "hex"), "tools/call echo"].map((part) => body.includes(part))).toEqual([true, true]);
});

test("gRPC is declined with a remedy, and the client's context then passes as it came", async () => {
  const server = fixture();
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: (await startCollector()).url, OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" };
  const gateway = await startGateway({ server, env, flags: ONE_WORKER });
  await gateway.log.waitFor({ level: "warn", msg: /"grpc".*http\/protobuf/ });
  const { traceparent } = newContext();
  await (await gateway.client()).call("echo", {}, { meta: { traceparent } });
  expect(lastMeta(server).traceparent).toBe(traceparent);
});
