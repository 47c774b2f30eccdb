import { expect, test } from "vitest";
import { ask, decide } from "../../support/approvals.js";
import { startCollector } from "../../support/collector.js";
import { fixture, startGateway } from "../../support/index.js";

test("the log and the span give each wait of a call to its own phase", async () => {
  const collector = await startCollector();
  const server = fixture("modern", { startGate: "start" });
  const gateway = await startGateway({
    config: {
      mcpServers: { a: { ...server, lazy: true, workers: 1, dialect: "modern" } },
      policy: [{ tools: ["*"] }, { tools: ["hold"], effect: "ask" }],
    },
    env: {
      OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
      OTEL_BSP_SCHEDULE_DELAY: "10",
    },
  });
  const client = await gateway.client("modern", { server: "a" });
  /** Holds the call up for a while, and says for how long. */
  const holdUp = async () => {
    const began = performance.now();
    await new Promise((resolve) => setTimeout(resolve, 100));
    return performance.now() - began;
  };

  const asking = ask(gateway, () => client.call("hold"));
  await server.journal.waitFor({ event: "start" });
  const startMs = await holdUp();
  server.open("start");
  const { id, reply } = await asking;
  const approvalMs = await holdUp();
  await decide(gateway, id, true);
  await server.reached("hold");
  const toolMs = await holdUp();
  server.open("hold");

  const requestId = (await reply).headers["x-request-id"];
  const line = await gateway.log.waitFor({ requestId });
  for (const [phase, least] of Object.entries({ startMs, approvalMs, toolMs }))
    expect(line[phase]).toBeGreaterThan(least);
  expect(line.approvalMs + line.queueMs + line.startMs + line.toolMs).toBeLessThan(line.ms + 0.3);
  const { attributes } = await collector.spans.waitFor({ attributes: { "gatehouse.request.id": requestId } });
  const inSpan = (phase) => Number(attributes[`gatehouse.time.${phase}_ms`]);
  for (const phase of ["approval", "queue", "start", "tool"]) expect(inSpan(phase)).toBe(line[`${phase}Ms`]);

  await client.call("echo");
  const warm = await gateway.log.waitFor({ name: "echo" });
  expect([warm.startMs, warm.approvalMs]).toEqual([0, undefined]);
});
