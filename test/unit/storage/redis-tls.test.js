import { once } from "node:events";
import { createServer } from "node:tls";
import { expect, test } from "vitest";
import { SILENT_LOG } from "../../../src/protocol/log.ts";
import { RedisStore } from "../../../src/storage/redis-store.ts";
import { onCleanUp } from "../../support/index.js";

test("rediss:// names its host in the TLS greeting", async () => {
  const names = [];
  const SNICallback = (name, done) => {
    names.push(name);
    done(new Error("There is no certificate."));
  };
  const server = createServer({ SNICallback }).listen(0, "localhost");
  await once(server, "listening");
  onCleanUp(() => void server.close());
  const store = await RedisStore.connect({ redisUrl: `rediss://localhost:${server.address().port}` }, "", SILENT_LOG);
  await store.close();
  expect(new Set(names)).toEqual(new Set(["localhost"]));
});
