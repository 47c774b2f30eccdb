import { describe, expect, test, vi } from "vitest";
import { mapInSlices, Turns } from "../../../src/gateway/turns.ts";
import { encode } from "../../../src/json/json-text.ts";
import { readLine, WideMessage } from "../../../src/upstream/dialects/server-lines.ts";
import { listing, MemoryUpstream, serveInMemory } from "../../support/in-memory.js";

const range = (length, make) => Array.from({ length }, (_, index) => make(index));
const keyed = (count) => Object.fromEntries(range(count, (index) => [`k${index}`, 0]));

test("the search tools read a hundred arguments, and no more", async () => {
  const { request } = serveInMemory({ a: new MemoryUpstream(listing("find")) }, { disclosure: "search" });
  const search = (others) =>
    request("tools/call", { name: "search_tools", arguments: { query: "find", ...keyed(others) } });
  expect((await search(99)).result.structuredContent.tools).toMatchObject([{ name: "a__find" }]);
  expect((await search(100)).result.isError).toBe(true);
});

test("a palette copies small _meta and capabilities to each server, but no large ones", async () => {
  const a = new MemoryUpstream(listing("find"));
  const { request } = serveInMemory({ a, b: new MemoryUpstream() });
  for (const [note, copied] of [
    ["small", true],
    ["x".repeat(70_000), false],
  ]) {
    const { result } = await request("tools/list", {}, { meta: { note }, capabilities: { note } });
    const { meta, capabilities } = a.calls.at(-1);
    expect([result.tools.length, meta.has("note"), capabilities.has("note")]).toEqual([1, copied, copied]);
  }
});

test("lists that come while a principal's earlier ones wait for their turn share one request", async () => {
  const a = new MemoryUpstream(listing(...range(100, (index) => `tool${index}`)));
  const { request } = serveInMemory({ a });
  const earlier = range(10, () => request("tools/list"));
  const later = earlier.slice(0, -1).map((list) => list.then(() => request("tools/list")));
  for (const { result } of await Promise.all([...earlier, ...later])) expect(result.tools).toHaveLength(100);
  expect(a.calls).toHaveLength(2);
});

test("a list whose pages pass 64 MiB is given up", async () => {
  const filler = "x".repeat(17 * 2 ** 20);
  const a = new MemoryUpstream({ "tools/list": ({ cursor = "" }) => ({ filler, nextCursor: `${cursor}+` }) });
  const { refusal } = await serveInMemory({ a }, { limits: { listTimeout: "1m" } }).request("tools/list");
  expect([refusal.message, a.calls.length]).toEqual([expect.stringContaining("have no end"), 4]);
});

test.each([
  ["a tool's _meta.ui", (wide) => ({ tools: [{ _meta: { ui: wide } }] })],
  ["an icon", (wide) => ({ tools: [{ icons: [wide] }] })],
  ["a prompt's argument", (wide) => ({ prompts: [{ arguments: [wide] }] })],
  ["a message's resource", (wide) => ({ messages: [{ content: { resource: wide } }] })],
  ["a task's result", (wide) => ({ taskId: "t", result: wide })],
  ["a block of a task's result", (wide) => ({ taskId: "t", result: { content: [wide] } })],
])("%s is counted before it is opened", (_place, resultWith) => {
  const read = (members) => readLine(encode({ jsonrpc: "2.0", id: 1, result: resultWith(keyed(members)) }));
  expect([10_000, 10_001].map((members) => read(members) instanceof WideMessage)).toEqual([false, true]);
});

describe("what legacy sessions keep in the store", () => {
  const long = (index) => `note://${index}/`.padEnd(8000, "u");

  function sessions() {
    const { post, store } = serveInMemory({ a: new MemoryUpstream() });
    const ids = [];
    store.subscribe((event) => event.type === "session" && ids.push(event.session));
    const begin = async (subject) => {
      const { session } = await post({ id: 1, method: "initialize", params: {} }, { subject, endpoint: "a" }).done;
      const options = { subject, endpoint: "a", headers: { "mcp-session-id": session } };
      return (uri) => post({ id: 2, method: "resources/subscribe", params: { uri } }, options).done;
    };
    return { begin, sizes: () => Promise.all([...new Set(ids)].map(async (id) => (await store.readSession(id)).size)) };
  }

  test("is bounded for each principal, who loses their own oldest and nobody else's", async () => {
    const { begin, sizes } = sessions();
    await (await begin("bob"))(long(0));
    for (let count = 0; count < 300; count++) await (await begin("ann"))(long(0));

    const [bobs, oldest, ...rest] = await sizes();
    expect([bobs, oldest, rest.at(-1)]).toEqual([1, 0, 1]);
    expect(rest.filter(Boolean).length * 8000).toBeLessThan(2 * 2 ** 20);
  });
});

test("principals take turns, and a job that fails holds up no other", async () => {
  const turns = new Turns();
  const order = [];
  const job = (name) => turns.take(name[0], async () => Promise.reject(order.push(name)));
  await Promise.allSettled(["a1", "a2", "a3", "b1"].map(job));
  expect(order).toEqual(["a1", "b1", "a2", "a3"]);
});

test("long work lets the event loop run between its slices", async () => {
  let now = 0;
  let turned = false;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now);
  setImmediate(() => {
    turned = true;
  });
  const seen = await mapInSlices([4, 4, 4, 4], (ms) => {
    now += ms;
    return turned;
  }).finally(() => clock.mockRestore());
  expect(seen).toEqual([false, false, false, true]);
});
