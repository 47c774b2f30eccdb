import { createSocket } from "node:dgram";
import { once } from "node:events";
import { expect, test } from "vitest";
import { untilNameExists } from "../../../src/features/tunnel/new-name.ts";
import { onCleanUp } from "../../support/index.js";

const [ZONE, NAME] = ["quick.test", "new.quick.test"];
const [A, NS, NXDOMAIN, REFUSED] = [1, 2, 3, 5];
const LOOPBACK = Buffer.of(127, 0, 0, 1);
const NAME_SERVER = Buffer.from("\x02ns\x04test\0");

/** A name server on loopback. `answer` gives a record's data, or a response code. */
async function nameServer(answer) {
  const socket = createSocket("udp4");
  const asked = [];
  socket.on("message", (query, { port, address }) => {
    const end = query.indexOf(0, 12);
    const name = query
      .toString("latin1", 13, end)
      .replace(/\p{Cc}/gu, ".")
      .toLowerCase();
    const type = query.readUInt16BE(end + 1);
    asked.push(name);
    const data = answer(name, type);
    const [code, count] = typeof data === "number" ? [data, 0] : [0, 1];
    const head = Buffer.of(query[0], query[1], 0x84, code, 0, 1, 0, count, 0, 0, 0, 0);
    const record = count ? [Buffer.of(0xc0, 12, 0, type, 0, 1, 0, 0, 0, 0, 0, data.length), data] : [];
    socket.send(Buffer.concat([head, query.subarray(12, end + 5), ...record]), port, address);
  });
  await once(socket.bind(0, "127.0.0.1"), "listening");
  onCleanUp(() => void socket.close());
  return { port: socket.address().port, timesAsked: () => asked.filter((name) => name === NAME).length };
}

const resolver = () => nameServer((_name, type) => (type === A ? LOOPBACK : NAME_SERVER));

function wait(system, zone, safeWaitMs) {
  const asking = { resolvers: [`127.0.0.1:${system.port}`], port: zone.port, everyMs: 5, safeWaitMs };
  return untilNameExists(NAME, ZONE, new AbortController().signal, asking);
}

test("only the zone's own server is asked for the name, until it has it", async () => {
  const system = await resolver();
  const zone = await nameServer((_name, type) => (type === NS ? REFUSED : zone.timesAsked() > 3 ? LOOPBACK : NXDOMAIN));
  await wait(system, zone, 600_000);
  expect([system.timesAsked(), zone.timesAsked()]).toEqual([0, 4]);
});

test.each([
  ["the network hands every query to its own resolver", resolver],
  ["the zone's servers cannot be found", () => nameServer(() => REFUSED)],
])("nobody is asked, and the safe wait passes, if %s", async (_why, start) => {
  const system = await start();
  const startedAt = performance.now();
  await wait(system, system, 100);
  expect([system.timesAsked(), performance.now() - startedAt >= 100]).toEqual([0, true]);
});
