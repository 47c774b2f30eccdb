import { createSocket } from "node:dgram";
import { once } from "node:events";
import { onCleanUp } from "./cleanup.js";

export const [A, NS, NXDOMAIN, REFUSED] = [1, 2, 3, 5];
export const LOOPBACK = Buffer.of(127, 0, 0, 1);
const NAME_SERVER = Buffer.from("\x02ns\x04test\0");

/** A name server on loopback. `answer` gives a record's data, or a response code. */
export async function nameServer(answer, at = { port: 0, address: "127.0.0.1" }) {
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
  await once(socket.bind(at), "listening");
  onCleanUp(() => void socket.close());
  return { port: socket.address().port, timesAsked: (wanted) => asked.filter((name) => name === wanted).length };
}

/** It knows every name, and says that each zone's server is on 127.0.0.1. */
export const resolver = (at) => nameServer((_name, type) => ({ [A]: LOOPBACK, [NS]: NAME_SERVER })[type] ?? 0, at);
