// A server that has long failed to start is left alone until somebody asks for it.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { ADMIN_FLAGS, adminGet, ownerToken } from "../../support/admin.js";
import { shiftedClock } from "../../support/clock.js";
import { get } from "../../support/http.js";
import { fixture, startGateway } from "../../support/index.js";
import { toolNames } from "../palette/setup.js";

const HOUR_MS = 60 * 60_000;
const FAILURE = { msg: /failed to start/ };

/** A gateway whose server failed for an hour by its clock, was then mended, and is past its back-off. */
async function rested() {
  const clock = shiftedClock(0, "performance");
  const server = fixture("modern", { tool: ["echo"] });
  server.open("die-at-start");
  const gateway = await startGateway({
    config: { mcpServers: { mended: { ...server, dialect: "modern" } } },
    flags: [...ADMIN_FLAGS, "--sandbox", "off"],
    env: clock.env,
    defaults: true,
  });
  await gateway.log.waitFor(FAILURE);
  const shiftedAt = Date.now();
  clock.shift(HOUR_MS);
  await gateway.log.waitFor((entry) => FAILURE.msg.test(entry.msg) && entry.time > shiftedAt);
  clock.shift(HOUR_MS + 20_000);
  server.close("die-at-start");
  return gateway;
}

test("it is not tried by itself, and a balancer's probe brings it back", async () => {
  const gateway = await rested();
  // Twice the back-off that it has reached.
  await sleep(250 * 2 ** gateway.log.all(FAILURE).length);
  expect(gateway.log.all({ msg: "worker ready" })).toEqual([]);
  await get(`${gateway.origin}/readyz`);
  await gateway.log.waitFor({ msg: "worker ready" });
});

test("the first status after it was mended says that it is ready", async () => {
  const gateway = await rested();
  const { json } = await adminGet(gateway, "/api/status", await ownerToken(gateway));
  expect(json.servers).toMatchObject([{ state: "ready", faults: [] }]);
});

test("the first list of the palette after it was mended has its tools", async () => {
  const gateway = await rested();
  expect(await toolNames(await gateway.client())).toEqual(["mended__echo"]);
});
