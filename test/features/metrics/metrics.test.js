import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { ADMIN_FLAGS, adminGet, scrape } from "../../support/admin.js";
import { ALL_QUESTIONS, fixture, get, projectPath, startGateway } from "../../support/index.js";

let gateway;
let servers;
let client;

beforeAll(async () => {
  servers = { a: fixture("modern"), old: fixture("legacy"), slow: fixture("modern", { startGate: "start" }) };
  const mcpServers = {
    a: { ...servers.a, workers: 1 },
    old: servers.old,
    slow: { ...servers.slow, workers: 1, lazy: true, dialect: "modern" },
  };
  gateway = await startGateway({ config: { mcpServers, limits: { drainTimeout: "100ms" } }, flags: ADMIN_FLAGS });
  client = await gateway.client("modern", { capabilities: ALL_QUESTIONS });
});

test("a run in which a worker crashes and a token is refused shows in the counters", async () => {
  expect((await scrape(gateway)).value("refusals_total", { reason: "token_invalid" })).toBe(0);
  await client.call("a__echo");
  await client.call("a__fail", { code: -32000, message: "no" });
  await client.call("a__crash");
  await client.call("a__echo");
  await client.call("a__echo", {}, { token: "not-a-token" });

  const { value } = await scrape(gateway);
  const calls = (outcome) => value("calls_total", { server: "a", method: "tools/call", outcome });
  expect(["ok", "server_error", "failed", "refused"].map(calls)).toEqual([2, 1, 1, 0]);
  expect(value("failures_total", { reason: "worker_crashed" })).toBe(1);
  expect(value("refusals_total", { reason: "token_invalid" })).toBe(1);
  expect(value("worker_restarts_total", { server: "a" })).toBe(1);
  expect(value("workers", { server: "a", state: "ready" })).toBe(1);
});

test("the histogram is cumulative, in seconds, and leaves out refusals", async () => {
  const started = performance.now();
  await client.request("prompts/get", { name: "a__greet", arguments: { name: "x" } });
  await client.request("prompts/get", { name: "nowhere__greet" });

  const { samples, value } = await scrape(gateway);
  // The gateway may stop its clock after the client has the reply, but not after it has reported the time.
  const seconds = (performance.now() - started) / 1000;
  const labels = { method: "prompts/get" };
  const sum = value("call_duration_seconds_sum", labels);
  expect(value("calls_total", labels)).toBe(2);
  expect(value("call_duration_seconds_count", labels)).toBe(1);
  expect(sum).toBeGreaterThan(0);
  expect(sum).toBeLessThan(seconds);
  const buckets = samples.filter((sample) => sample.labels.le && sample.labels.method === "prompts/get");
  expect(buckets.at(-1).labels.le).toBe("+Inf");
  for (const { labels, value } of buckets) expect(value).toBe(Number(labels.le === "+Inf" || sum <= labels.le));
});

test("gauges follow calls in flight, the queue, streams and parked questions", async () => {
  const held = client.openCall("a__hold", { gate: "held" });
  const queued = client.openCall("slow__echo");
  const listener = await client.listen({ toolsListChanged: true });
  await client.call("old__ask", { rounds: [["form"]] });
  await servers.a.reached("held");
  await servers.slow.journal.waitFor({ event: "start" });

  const { value } = await scrape(gateway);
  expect(value("calls_in_flight", { server: "a" })).toBe(1);
  expect(value("queue_depth", { server: "slow" })).toBeGreaterThanOrEqual(1);
  expect(value("workers", { server: "slow", state: "starting" })).toBe(1);
  expect(value("parked_questions", { server: "old" })).toBe(1);
  expect(value("open_streams")).toBeGreaterThanOrEqual(1);

  servers.a.open("held");
  servers.slow.open("start");
  listener.hangUp();
  await Promise.all([held.finished, queued.finished]);
  const load = async () => {
    const { value } = await scrape(gateway);
    return [value("calls_in_flight", { server: "a" }), value("queue_depth"), value("open_streams")];
  };
  await expect.poll(load, { timeout: 20_000 }).toEqual([0, 0, 0]);
});

test("no label takes a value that a caller made up", async () => {
  const stranger = await gateway.client("modern", { subject: "invented-subject" });
  await stranger.request("invented/method");
  await stranger.notify("notifications/invented");
  await stranger.call("a__invented");
  await stranger.call("invented__tool");
  await stranger.call("echo", {}, { url: gateway.urlOf("invented") });
  await get(`${gateway.origin}/invented`, { headers: { Host: "invented.example" } });

  const { text, value } = await scrape(gateway);
  expect(text).not.toContain("invented");
  expect(value("calls_total", { method: "other", outcome: "refused" })).toBe(1);
});

test("metrics need no token and take any Host, on the admin port only", async () => {
  const reply = await adminGet(gateway, "/metrics", undefined, { Host: "pod.cluster.example:9090" });
  expect(reply.status).toBe(200);
  expect(reply.headers["content-type"]).toMatch(/^text\/plain; version=0\.0\.4/);
  for (const path of ["/metrics", "/", "/api/status"]) expect((await get(gateway.origin + path)).status).toBe(404);
});

test("the manual names exactly the metrics that there are", async () => {
  const served = [...(await scrape(gateway)).text.matchAll(/^# TYPE (\S+)/gm)].map(([, name]) => name);
  const rows = readFileSync(projectPath("docs/operate.md"), "utf8").match(/^\| `gatehouse_.*/gm);
  expect(
    rows
      .join("")
      .match(/gatehouse_\w+/g)
      .sort(),
  ).toEqual(served.sort());
});

test("a question that no client can be given is counted for its server", async () => {
  const servers = { a: fixture("modern"), old: fixture("legacy") };
  const own = await startGateway({ config: { workers: 1, mcpServers: servers }, flags: ADMIN_FLAGS });
  const unable = await own.client("modern", { capabilities: {} });
  for (const server of Object.keys(servers)) {
    expect((await scrape(own)).value("refused_questions_total", { server })).toBe(0);
    await unable.call(`${server}__ask`, { rounds: [["form"]] });
    expect((await scrape(own)).value("refused_questions_total", { server })).toBe(1);
  }
});
