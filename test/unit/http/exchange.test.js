import { once } from "node:events";
import { createServer } from "node:http";
import { expect, test } from "vitest";
import { Exchange } from "../../../src/http/exchange.ts";
import { RequestTracker } from "../../../src/http/request-tracker.ts";
import { onCleanUp, openHttp } from "../../support/index.js";

test("the stream begins after 10 s, and a comment follows every 15 s", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  onCleanUp(() => server.close());
  await once(server, "listening");
  const reply = openHttp(`http://127.0.0.1:${server.address().port}`, { body: "" });
  const [request, response] = await once(server, "request");
  const tracker = new RequestTracker("replica", () => ({ uploadTimeoutMs: 60_000, unsentBytes: 1024 }), []);
  // This stops its clock, so that the test can be the one to tick.
  tracker.close();
  const exchange = new Exchange(request, response, tracker, tracker.begin(request));

  const before = performance.now();
  exchange.uploaded();
  exchange.tick(before + 9_999);
  expect(response.headersSent).toBe(false);

  exchange.tick(performance.now() + 10_000);
  await reply.comments.waitForCount(1);
  const due = Math.ceil(performance.now()) + 25_000;
  for (const now of [due, due + 14_999, due + 15_000]) exchange.tick(now);
  exchange.acknowledge(200);
  await reply.finished;

  expect(reply.comments.all()).toHaveLength(3);
});
