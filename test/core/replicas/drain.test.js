import { expect, test } from "vitest";
import { fixture, get, isAlive, startGateway, startReplicas } from "../../support/index.js";
import { ASKING, askOn } from "./questions.js";
import { readyzTurns } from "./readiness.js";

const flags = ["--workers", "1"];

async function beginDrain(gateway) {
  gateway.signal("SIGTERM");
  expect(await readyzTurns(gateway, 503)).toEqual({ status: "draining" });
}

test("/readyz follows the workers, and /healthz does not", async () => {
  const server = fixture("modern", { startGate: "start" });
  const gateway = await startGateway({ server, flags: [...flags, "--dialect", "modern"] });
  const statusOf = async (path) => (await get(gateway.origin + path)).status;
  expect([await statusOf("/readyz"), await statusOf("/healthz")]).toEqual([503, 200]);
  server.open("start");
  await readyzTurns(gateway, 200);

  server.close("start");
  await (await gateway.client()).call("crash");
  expect([await statusOf("/readyz"), await statusOf("/healthz")]).toEqual([503, 200]);
  server.open("start");
  await readyzTurns(gateway, 200);
});

test("a draining replica refuses new calls, ends its streams, finishes running calls and leaves no worker", async () => {
  const server = fixture("modern");
  const gateway = await startGateway({ server, flags });
  const [modern, legacy] = [await gateway.client("modern"), await gateway.client("legacy")];
  const streams = [await modern.listen({ toolsListChanged: true }), await legacy.stream()];
  const running = modern.openCall("hold");
  const { pid } = await server.reached("hold");
  await beginDrain(gateway);

  for (const stream of streams) expect((await stream.finished).complete).toBe(true);
  expect(streams[0].result.resultType).toBe("complete");
  for (const client of [modern, legacy]) {
    const { status, headers, error } = await client.call("echo");
    expect([status, error.data.reason, headers.connection]).toEqual([503, "draining", "close"]);
  }
  server.open("hold");
  expect((await running.finished).value).toMatchObject({ pid });
  expect((await gateway.exited).code).toBe(0);
  expect([server.calls("echo"), isAlive(pid)]).toEqual([[], false]);
});

test("during the drain delay, a replica is not ready and still serves", async () => {
  const gateway = await startGateway({ server: fixture("modern"), flags: [...flags, "--drain-delay", "1m"] });
  const client = await gateway.client();
  await readyzTurns(gateway, 200);
  await beginDrain(gateway);
  expect((await client.call("echo", { n: 1 })).value).toEqual({ n: 1 });
  await gateway.stop("SIGKILL");
});

test("a draining replica waits for the answers to its questions, direct or through the hop", async () => {
  const [leaving, staying] = await startReplicas(2, { server: fixture("legacy"), flags });
  const [direct, hopped] = [await askOn(leaving), await askOn(leaving)];
  const legacy = await leaving.client("legacy", ASKING);
  const call = legacy.openCall("ask");
  const question = await call.messages.waitFor({ method: "elicitation/create" });
  await beginDrain(leaving);

  expect((await legacy.answer(question, undefined, { url: staying.url })).status).toBe(202);
  expect((await call.finished).value.answers).toHaveLength(1);
  expect((await direct.retry(leaving).finished).value.answers).toHaveLength(1);
  expect((await hopped.retry(staying).finished).value.answers).toHaveLength(1);
  expect((await leaving.exited).code).toBe(0);
});

test("a call that outlasts the drain is cancelled in its worker, and its client is told", async () => {
  const server = fixture("modern");
  const gateway = await startGateway({ server, flags: [...flags, "--limit", "drainTimeout=100ms"] });
  const running = (await gateway.client()).openCall("hold");
  await server.reached("hold");
  expect((await gateway.stop()).code).toBe(0);
  expect((await running.finished).error.data.reason).toBe("shutdown");
  expect(server.journal.all({ event: "cancelled", method: "tools/call" })).toHaveLength(1);
});
