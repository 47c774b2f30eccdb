// A server that has long failed to start is left alone until somebody asks for it.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { ADMIN_FLAGS, adminGet, ownerToken, scrape } from "../../support/admin.js";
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

test("a server that greets and then dies rests too, and is said to keep crashing meanwhile", async () => {
  const clock = shiftedClock(0, "performance");
  const server = fixture();
  const gateway = await startGateway({ server, flags: [...ADMIN_FLAGS, "--workers", "1"], env: clock.env });
  const token = await ownerToken(gateway);
  const status = () => adminGet(gateway, "/api/status", token);
  // Each step of the clock is too short to end the loop, and together they make the rest far longer than the back-off.
  for (const count of [1, 2, 3, 4]) {
    const { workerPid } = (await gateway.log.waitForCount(count, { msg: "worker ready" })).at(-1);
    process.kill(workerPid, "SIGKILL");
    await gateway.log.waitForCount(count, { msg: /a worker crashed/ });
    if (count === 4) break;
    clock.shift(count * 25_000);
    await status();
  }
  const starts = server.starts().length;
  await sleep(2000);
  expect(server.starts()).toHaveLength(starts);
  clock.shift(75_000 + 46_000);
  expect((await scrape(gateway)).value("server_faults")).toBe(1);
  await status();
  await gateway.log.waitForCount(5, { msg: "worker ready" });
});
