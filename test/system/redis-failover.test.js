import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { expect, test } from "vitest";
import { RedisStore } from "../../src/storage/redis-store.ts";
import { onCleanUp } from "../support/index.js";
import { eventually, run, startRedis } from "./programs.js";

/** Acts as a name that is pointed elsewhere: new connections follow `port`, and open ones stay where they are. */
async function startAlias(port) {
  const alias = { port };
  const server = createServer((socket) => pipeline(socket, connect(alias.port, "127.0.0.1"), socket, () => {}));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => void server.close());
  return Object.assign(alias, { url: `redis://127.0.0.1:${server.address().port}` });
}

async function storeAt({ url }) {
  const store = await RedisStore.connect({ redisUrl: url }, "deployment", { info() {}, warn() {} });
  onCleanUp(() => store.close());
  return store;
}

test("a store whose Redis has been demoted finds the new primary", async () => {
  const [old, promoted] = [await startRedis(), await startRedis()];
  const alias = await startAlias(old.port);
  const store = await storeAt(alias);
  alias.port = promoted.port;
  await run("redis-cli", ["-h", "127.0.0.1", "-p", old.port, "replicaof", "127.0.0.1", promoted.port]);

  const peer = await storeAt(promoted);
  let attempts = 0;
  await eventually(async () => {
    const key = `attempt ${++attempts}`;
    await peer.count(key, 60_000);
    expect((await store.count(key, 60_000)).count).toBe(2);
  }, 10_000);
});
