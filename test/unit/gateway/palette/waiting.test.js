import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { JsonObject } from "../../../../src/json/json-object.ts";
import { GatewayError } from "../../../../src/protocol/errors.ts";
import { listing, MemoryUpstream, serveInMemory } from "../../../support/in-memory.js";

const LIST_TIMEOUT_MS = 5000;
const CHANGED = { method: "notifications/tools/list_changed" };
const never = () => new Promise(() => {});
const server = (methods) => new MemoryUpstream({ ...listing("ok"), ...methods });
const listsOf = ({ calls }) => calls.filter(({ method }) => method === "tools/list");

beforeEach(() => vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] }));
afterEach(() => vi.useRealTimers());

/** Runs the fake clock until the request is answered, and gives how long that took, to a tenth of a second. */
async function timed(responder) {
  let done = false;
  void responder.done.then(() => {
    done = true;
  });
  let ms = 0;
  for (await vi.advanceTimersByTimeAsync(1); !done && ms < 60_000; ms += 100) await vi.advanceTimersByTimeAsync(100);
  return { ms, ...responder, names: responder.result?.tools?.map(({ name }) => name) };
}

async function listen({ open }) {
  const { messages } = open("subscriptions/listen", { notifications: { toolsListChanged: true } });
  await vi.advanceTimersByTimeAsync(0);
  return messages;
}

test("discovery waits 200 ms for a starting server, and lists only for the gateway's first listTimeout", async () => {
  const slow = server();
  const ready = slow.starting();
  const gateway = serveInMemory({ good: server(), slow });
  const heard = await listen(gateway);

  expect(await timed(gateway.open("server/discover"))).toMatchObject({ ms: 200, result: { ttlMs: 0 } });
  expect(await timed(gateway.open("tools/list"))).toMatchObject({ ms: 4800, names: ["good__ok"] });
  expect(await timed(gateway.open("tools/list", {}, { subject: "bob" }))).toMatchObject({ ms: 0, names: ["good__ok"] });
  expect(heard.all(CHANGED)).toEqual([]);

  ready();
  expect(heard.all(CHANGED)).toHaveLength(1);
  expect(await timed(gateway.open("tools/list"))).toMatchObject({ ms: 0, names: ["good__ok", "slow__ok"] });
});

test.each([
  ["is down", "server_unavailable", true],
  ["is for another issuer's callers", "credential_missing", false],
])("discovery and the earlier instructions of a server that %s", async (_, reason, shown) => {
  const closed = server();
  closed.discovery = JsonObject.of({ capabilities: {}, instructions: "Use the staff room." });
  closed.send = () => Promise.reject(new GatewayError(reason, "Not for you."));
  const { result } = await timed(serveInMemory({ good: server(), closed }).open("server/discover"));
  expect((result.instructions ?? "").includes("staff room")).toBe(shown);
});

test("discovery waits a second for a server that starts with the gateway and has never answered", async () => {
  const slow = Object.assign(server(), { discovery: undefined });
  slow.starting();
  const gateway = serveInMemory({ good: server(), slow });

  expect((await timed(gateway.open("server/discover"))).ms).toBe(1000);
  await vi.advanceTimersByTimeAsync(LIST_TIMEOUT_MS);
  expect((await timed(gateway.open("server/discover"))).ms).toBe(200);
});

test("a server that a reload adds is not waited for", async () => {
  const [good, added] = [server(), server()];
  const gateway = serveInMemory({ good });
  added.starting();
  gateway.reload({ good, added });

  expect(await timed(gateway.open("tools/list"))).toMatchObject({ ms: 0, names: ["good__ok"] });
});

test("with no server up, a list waits for one that is starting, whenever that is", async () => {
  const added = server();
  const gateway = serveInMemory({ old: server() });
  setTimeout(added.starting(), 1000);
  gateway.reload({ added });

  expect(await timed(gateway.open("tools/list"))).toMatchObject({ ms: 1000, names: ["added__ok"] });
});

test.each([
  ["a lazy server", { state: "dormant" }, 0],
  ["a server whose start depends on the caller", { separate: true, personal: true }, LIST_TIMEOUT_MS],
])("%s gets one listTimeout from the list that starts it", async (_, traits, othersWait) => {
  const slow = server();
  slow.starting();
  Object.assign(slow, traits);
  const gateway = serveInMemory({ good: server(), slow });
  await vi.advanceTimersByTimeAsync(2 * LIST_TIMEOUT_MS);

  const first = gateway.open("tools/list");
  await vi.advanceTimersByTimeAsync(0);
  slow.state = "starting";
  expect((await timed(first)).ms).toBe(LIST_TIMEOUT_MS);
  expect((await timed(gateway.open("tools/list"))).ms).toBe(0);
  expect((await timed(gateway.open("tools/list", {}, { subject: "bob" }))).ms).toBe(othersWait);
});

test("a server that has missed a list is not waited for, and its next answer is announced unasked", async () => {
  let answer;
  const stuck = server({ "tools/list": () => new Promise((resolve) => (answer = resolve)) });
  const gateway = serveInMemory({ good: server(), stuck });
  const heard = await listen(gateway);

  expect((await timed(gateway.open("tools/list"))).ms).toBe(LIST_TIMEOUT_MS);
  expect(await timed(gateway.open("tools/list"))).toMatchObject({ ms: 0, names: ["good__ok"] });
  answer({});
  await vi.advanceTimersByTimeAsync(0);
  expect(heard.all(CHANGED)).toHaveLength(1);
  expect((await timed(gateway.open("tools/list"))).ms).toBe(LIST_TIMEOUT_MS);
});

test.each([
  ["fails", () => ({ error: { code: -32603, message: "No database" } }), 0, /No database/],
  ["hangs", never, LIST_TIMEOUT_MS, /listTimeout/],
])("a call waits for a start, and gets 503 if its server's list then %s", async (_, list, ms, cause) => {
  const broken = server({ "tools/list": list });
  const ready = broken.starting();
  const call = serveInMemory({ broken }).open("tools/call", { name: "broken__ok" });
  await vi.advanceTimersByTimeAsync(3 * LIST_TIMEOUT_MS);
  expect(call.refusal).toBeUndefined();

  ready();
  expect(await timed(call)).toMatchObject({ ms, refusal: { status: 503, message: expect.stringMatching(cause) } });
  expect(broken.calls.filter(({ method }) => method === "tools/call")).toEqual([]);
});

/** It takes 100 ms for each list, one after another. */
function busyServer() {
  let queue = Promise.resolve();
  const pause = () => new Promise((resolve) => setTimeout(resolve, 100, listing("ok")["tools/list"]()));
  return server({ "tools/list": () => (queue = queue.then(pause)) });
}

test.each([undefined, "busy"])(
  "callers share a list in flight, also when its first caller leaves (%s)",
  async (endpoint) => {
    const busy = busyServer();
    const { open } = serveInMemory({ busy });
    const [first, ...others] = ["ann", "bob", "cat"].map((subject) => open("tools/list", {}, { subject, endpoint }));
    await vi.advanceTimersByTimeAsync(0);
    first.cancellation.cancel(new Error("The client has gone."));

    for (const other of others) expect((await timed(other)).names).toHaveLength(1);
    expect(listsOf(busy)).toHaveLength(1);
  },
);

test.each([
  ["is told who calls", { entry: { forwardCaller: true } }, {}],
  ["gives each principal a worker", { separate: true }, {}],
  ["gets the caller's own _meta", {}, { meta: { tenant: "x" } }],
])("a list is shared only among one principal's requests if the server %s", async (_, traits, options) => {
  const busy = Object.assign(busyServer(), traits);
  const { open } = serveInMemory({ busy });
  const lists = ["ann", "ann", "bob"].map((subject) => open("tools/list", {}, { subject, ...options }));
  for (const list of lists) await timed(list);

  expect(listsOf(busy).map(({ caller }) => caller.subject)).toEqual(["ann", "bob"]);
});

test("one caller's lists that differ on purpose wait for each other, and another's does not", async () => {
  const { open } = serveInMemory({ busy: busyServer(), good: server() });
  for (let index = 0; index < 200; index++) open("tools/list", {}, { capabilities: { experimental: { index } } });
  await vi.advanceTimersByTimeAsync(LIST_TIMEOUT_MS - 50);

  const { ms, names } = await timed(open("tools/list", {}, { subject: "bob" }));
  expect([ms <= 200, names]).toEqual([true, ["busy__ok", "good__ok"]]);
});
