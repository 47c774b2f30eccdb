// A home's uplink, simulated on loopback.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const BITS_PER_MS = 5000;
const ROUND_TRIP_MS = 40;

/** One direction of the link. A chunk waits its turn on the wire, and then travels for half a round trip. */
function carry(from, to, freeAt) {
  let delivered = Promise.resolve();
  from.on("data", (chunk) => {
    freeAt = Math.max(freeAt, performance.now()) + (8 * chunk.length) / BITS_PER_MS;
    const dueAt = freeAt + ROUND_TRIP_MS / 2;
    delivered = delivered.then(() => sleep(Math.max(0, dueAt - performance.now()))).then(() => to.write(chunk));
  });
  from.on("error", () => {}).on("close", () => to.destroy());
}

/** Leads to `port`. A new connection loses a round trip to TCP's handshake; slow start and TLS are not modelled. */
export async function openLink(port) {
  const link = createServer({ noDelay: true }, (near) => {
    const far = connect({ port, host: "127.0.0.1", noDelay: true });
    carry(near, far, performance.now() + ROUND_TRIP_MS);
    carry(far, near, 0);
    for (const end of [near, far]) end.on("data", (chunk) => (link.bytes += chunk.length));
  });
  link.bytes = 0;
  await once(link.listen(0, "127.0.0.1"), "listening");
  return link;
}
