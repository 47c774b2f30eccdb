import { expect, test } from "vitest";
import { untilNameExists } from "../../../../src/features/tunnel/new-name.ts";
import { LOOPBACK, NS, NXDOMAIN, nameServer, REFUSED, resolver } from "../../../support/name-server.js";

const [ZONE, NAME] = ["quick.test", "new.quick.test"];

function wait(system, zone, safeWaitMs) {
  const asking = { resolvers: [`127.0.0.1:${system.port}`], port: zone.port, everyMs: 5, safeWaitMs };
  return untilNameExists(NAME, ZONE, new AbortController().signal, asking);
}

test("only the zone's own server is asked for the name, until it has it", async () => {
  const system = await resolver();
  const zone = await nameServer((_name, type) =>
    type === NS ? REFUSED : zone.timesAsked(NAME) > 3 ? LOOPBACK : NXDOMAIN,
  );
  await wait(system, zone, 600_000);
  expect([system.timesAsked(NAME), zone.timesAsked(NAME)]).toEqual([0, 4]);
});

test.each([
  ["the network hands every query to its own resolver", () => resolver()],
  ["the zone's servers cannot be found", () => nameServer(() => REFUSED)],
])("nobody is asked, and the safe wait passes, if %s", async (_why, start) => {
  const system = await start();
  const startedAt = performance.now();
  await wait(system, system, 100);
  expect([system.timesAsked(NAME), performance.now() - startedAt >= 100]).toEqual([0, true]);
});
