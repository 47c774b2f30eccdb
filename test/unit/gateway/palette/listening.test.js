import { expect, test } from "vitest";
import { MemoryUpstream, serveInMemory } from "../../../support/in-memory.js";

const ACKNOWLEDGED = { method: "notifications/subscriptions/acknowledged" };
const range = (length, make) => Array.from({ length }, (_, index) => make(index));

const listen = ({ open }, resourceSubscriptions, options) =>
  open("subscriptions/listen", { notifications: { resourceSubscriptions } }, options);
const granted = async ({ messages }) =>
  (await messages.waitFor(ACKNOWLEDGED)).params.notifications.resourceSubscriptions;

async function subscriber({ post }) {
  const hello = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "test", version: "1" } };
  const { session } = await post({ id: 1, method: "initialize", params: hello }, { endpoint: "a" }).done;
  const options = { endpoint: "a", headers: { "mcp-session-id": session } };
  return (uri) => post({ id: 2, method: "resources/subscribe", params: { uri } }, options).done;
}

test("a subscription that the server refuses is granted in neither era, and is not kept", async () => {
  const a = new MemoryUpstream();
  a.refused.add("note://none");
  const gateway = serveInMemory({ a });

  expect(await granted(listen(gateway, ["note://none", "note://one"], { endpoint: "a" }))).toEqual(["note://one"]);
  expect((await (await subscriber(gateway))("note://none")).refusal.message).toContain("refused the subscription");
  expect(a.watched).toEqual([["note://one"]]);
});

test("many URIs of unknown schemes cost each server no more lists than one does", async () => {
  const a = new MemoryUpstream();
  expect(
    await granted(
      listen(
        serveInMemory({ a }),
        range(1024, (index) => `s${index}://x`),
      ),
    ),
  ).toBeUndefined();
  expect(a.calls.filter(({ method }) => method === "resources/list")).toHaveLength(2);
});

test("a principal's URIs have a share, which repeats do not spend and a closed stream gives back", async () => {
  const gateway = serveInMemory({ a: new MemoryUpstream() });
  const long = (name) => range(80, (index) => `note://${name}/${index}/`.padEnd(8000, "p"));
  const follow = (name, subject) => listen(gateway, long(name), { endpoint: "a", subject });
  const streams = [follow("one"), follow("one")];
  for (const stream of streams) expect(await granted(stream)).toHaveLength(80);

  expect((await follow("two").done).refusal.status).toBe(429);
  expect(await granted(follow("two", "bob"))).toHaveLength(80);
  for (const stream of streams) stream.cancellation.cancel(new Error("The client has gone."));
  await Promise.all(streams.map(({ done }) => done));
  expect(await granted(follow("two"))).toHaveLength(80);
});

test("subscribes that come at once keep to limits.subscriptions", async () => {
  const subscribe = await subscriber(serveInMemory({ a: new MemoryUpstream() }, { limits: { subscriptions: 2 } }));
  const replies = await Promise.all(range(30, (index) => subscribe(`note://${index}`)));
  expect(replies.filter(({ result }) => result)).toHaveLength(2);
});
