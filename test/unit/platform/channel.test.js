// The proof that guards the control pipe on Windows. It needs only a stream, so any system can try it.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, test } from "vitest";
import { keyedChannel, lineChannel } from "../../../src/platform/channel.ts";
import { onCleanUp } from "../../support/index.js";

const KEY = randomBytes(32);

/** Two ends of a connection. `wire` collects the lines that the client sends. */
async function connected() {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const near = connect(listener.address().port, "127.0.0.1");
  const [far] = await once(listener, "connection");
  onCleanUp(() => [near.destroy(), far.destroy(), listener.close()]);
  const [wire, { send, receive }] = [[], lineChannel(near)];
  return { wire, client: { receive, send: (line) => wire.push(line) && send(line) }, server: lineChannel(far) };
}

const open = ({ client, server }, clientKey = KEY) => [
  keyedChannel(client, clientKey, "client"),
  keyedChannel(server, KEY, "server"),
];

test("ends that hold one key exchange long lines, which the wire does not show", async () => {
  const ends = await connected();
  const [client, server] = await Promise.all(open(ends));
  const line = "approve é\u2028".repeat(50_000);
  client.send(line);
  expect(await server.receive()).toBe(line);
  expect(ends.wire.map((sent) => Buffer.from(sent, "base64url")).join()).not.toContain("approve");
});

test("each end refuses one with another key, before any message", async () => {
  const outcomes = await Promise.allSettled(open(await connected(), randomBytes(32)));
  expect(outcomes.map(({ reason }) => reason?.message)).toEqual(Array(2).fill("it does not hold the key"));
});

test("a line counts once, and on its own connection alone", async () => {
  const [first, second] = [await connected(), await connected()];
  const [client, server] = await Promise.all(open(first));
  client.send("approve");
  first.client.send(first.wire.at(-1));
  expect(await server.receive()).toBe("approve");
  await expect(server.receive()).rejects.toThrow(/key/);

  for (const line of first.wire) second.client.send(line);
  await expect(keyedChannel(second.server, KEY, "server")).rejects.toThrow(/key/);
});
