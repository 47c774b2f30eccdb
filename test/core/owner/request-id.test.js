import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { ERAS, fixture, followJsonLines, startGateway, tempDir } from "../../support/index.js";

let gateway;
let audit;

beforeAll(async () => {
  const file = join(tempDir(), "audit.jsonl");
  audit = followJsonLines(file);
  const config = { mcpServers: { a: fixture() }, policy: [{ tools: ["echo", "crash", "progress"] }], audit: { file } };
  gateway = await startGateway({ config });
});

const CASES = [
  ["a call that works", "ok", undefined, (client) => client.call("a__echo")],
  ["a stream", "ok", undefined, (client) => client.call("a__progress", { steps: 2 }, { meta: { progressToken: 1 } })],
  ["a refused token", "refused", "token_invalid", (client) => client.call("a__echo", {}, { token: "wrong" })],
  [
    "a refused Host",
    "refused",
    "host_refused",
    (client) => client.call("a__echo", {}, { headers: { Host: "x.example" } }),
  ],
  ["a denied tool", "refused", "policy_denied", (client) => client.call("a__pid")],
  ["a crash", "failed", "worker_crashed", (client) => client.call("a__crash")],
];

test.for(ERAS.flatMap((era) => CASES.map((rest) => [era, ...rest])))(
  "for a %s client and %s, one id is in the header, the log, the audit line and any error",
  async ([era, , outcome, reason, send]) => {
    const reply = await send(await gateway.client(era));
    const requestId = reply.headers["x-request-id"];
    expect(requestId).toMatch(/^\S+-\w+$/);
    for (const feed of [gateway.log, audit]) {
      const line = await feed.waitFor({ requestId, outcome });
      expect(line.reason).toBe(reason);
      expect(feed.all({ requestId })).toHaveLength(1);
    }
    expect(reply.error?.data).toEqual(reason && expect.objectContaining({ reason, requestId }));
  },
);

test("a caller cannot choose the id", async () => {
  const client = await gateway.client();
  const first = (await client.call("a__echo")).headers["x-request-id"];
  const second = await client.call("a__echo", {}, { headers: { "X-Request-Id": first } });
  expect(second.headers["x-request-id"]).not.toBe(first);
});
