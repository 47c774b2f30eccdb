import { beforeAll, expect, test } from "vitest";
import { fixture, META } from "../../support/index.js";
import { eventually, expectEcho, expectError, startServers } from "./setup.js";

const PROGRESS = "notifications/progress";
/** Far more than the kernel holds for a socket that nobody reads. */
const FLOOD = { steps: 3000, padding: 10_000 };

const stepsOf = (call) => call.notifications(PROGRESS).map(({ progress }) => progress);

let all;
let bystander;
beforeAll(async () => {
  const limits = { unsentBytes: "4MB", requestBytes: "8MB", bufferedBytes: "20MB" };
  all = await startServers({ shared: fixture(), lone: fixture() }, limits);
  bystander = await all.shared.client("modern", { subject: "bystander" });
});

/** Starts a flood of progress for a client that reads none of it. Resolves when the server has written it all. */
async function floodUnread(client, name, beforeFlood = () => {}) {
  const { server } = all.shared;
  const args = { ...FLOOD, gates: [null, `${name} start`], holdUntil: `${name} end` };
  const call = await client.openCall("progress", args, { meta: { progressToken: name } }).started;
  call.pause();
  await beforeFlood();
  server.open(`${name} start`);
  await server.reached(`${name} end`);
  // The worker has one pipe, so this answer proves that the gateway has read the flood.
  await expectEcho(bystander);
  return call;
}

test("a reader that stops stalls nobody, loses old progress, and gets the newest and the result", async () => {
  const call = await floodUnread(await all.shared.client("modern", { subject: "slow" }), "slow");
  call.resume();
  await call.messages.waitFor({ params: { progress: FLOOD.steps } });
  all.shared.server.open("slow end");
  expect((await call.finished).value.steps).toBe(FLOOD.steps);

  const steps = stepsOf(call);
  expect(steps.length).toBeLessThan(FLOOD.steps * 0.75);
  expect(steps).toEqual([...new Set(steps)].sort((a, b) => a - b));
  expect(steps.at(-200)).toBe(FLOOD.steps - 199);
});

test("progress is dropped before log messages are", async () => {
  const { server, client } = all.lone;
  const line = (method, params) =>
    `${JSON.stringify({ jsonrpc: "2.0", method, params })}\n`.replace('"$ID"', () => "$ID");
  const progress = line(PROGRESS, { progressToken: "$ID", progress: 1, message: "p".repeat(100_000) });
  const text = progress + line("notifications/message", { level: "info", data: "kept" });
  const meta = { progressToken: 1, [META.logLevel]: "info" };
  const caller = await client();
  const call = await caller.openCall("write", { text, times: 300, holdUntil: "end" }, { meta }).started;
  call.pause();
  await server.reached("end");
  await expectEcho(caller);
  server.open("end");
  call.resume();
  await call.finished;
  expect(call.notifications(PROGRESS).length).toBeLessThan(300);
  expect(call.notifications("notifications/message")).toHaveLength(300);
});

test("a listener that falls behind in what may not be dropped is ended, and told why", async () => {
  const client = await all.shared.client("modern", { subject: "listener" });
  const uri = "fixture://notes/one";
  const listener = await client.listen({ resourceSubscriptions: [uri] });
  listener.pause();
  const title = "t".repeat(100_000);
  const text = `${JSON.stringify({ jsonrpc: "2.0", method: "notifications/resources/updated", params: { uri, title } })}\n`;
  expect((await bystander.call("write", { text, times: 300 })).result).toBeDefined();
  listener.resume();
  expectError(await listener.finished, 200, "slow_reader", "limits.unsentBytes");
});

test("a backlog counts against its principal's half of limits.bufferedBytes, until the client leaves", async () => {
  const client = await all.shared.client("modern", { subject: "uploader" });
  const upload = async () => (await client.call("pid", {}, { body: (json) => json.padEnd(7_500_000) })).status;
  const call = await floodUnread(client, "upload");
  expect(await upload()).toBe(503);
  call.hangUp();
  await eventually(upload).toBe(200);
});

test("an unread reply costs its own principal only: new calls are refused, and backlogs are kept short", async () => {
  const client = await all.shared.client("modern", { subject: "hoarder" });
  let unread;
  const call = await floodUnread(client, "hoard", async () => {
    unread = await client.openCall("big", { bytes: 18e6 }).started;
    unread.pause();
  });
  expectError(await client.call("echo"), 503, "overloaded", "limits.bufferedBytes");

  all.shared.server.open("hoard end");
  call.resume();
  await call.finished;
  expect(stepsOf(call).filter((step) => step > FLOOD.steps - 200).length).toBeLessThan(10);
  unread.resume();
  expect((await unread.finished).result.content[0].text).toHaveLength(18e6);
  await expectEcho(client);
});
