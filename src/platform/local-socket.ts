// A socket that is reached through a file, by whoever may open that file. Windows has named pipes in its place, whose
// names anybody can open or take. There the file holds a key, new at each start, which both ends must prove.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { basename, dirname, join } from "node:path";
import { type Channel, keyedChannel, lineChannel } from "./channel.js";

const HAS_SOCKET_FILES = process.platform !== "win32";
/** The system's limit. Node would cut a longer path short, and listen somewhere else. */
const PATH_BYTES = process.platform === "linux" ? 107 : 103;
const KEY_BYTES = 32;

/** Calls `serve` for each connection, and gives the function that stops listening. It keeps no process running. */
export async function listenAt(
  file: string,
  maxBytes: number,
  serve: (socket: Socket, opening: Promise<Channel>) => void,
): Promise<() => void> {
  const key = HAS_SOCKET_FILES ? undefined : randomBytes(KEY_BYTES);
  const server = createServer((socket) => serve(socket.unref(), open(lineChannel(socket, maxBytes), key, "server")));
  await atAddress(file, key, (address) => once(server.listen(address).unref(), "listening"));
  // A connection that could not be accepted is the client's to report.
  server.on("error", () => {});
  if (key) writeFileSync(file, key, { flag: "wx" });
  return () => {
    if (server.listening) rmSync(file, { force: true });
    server.close();
  };
}

/** The caller owns `socket`, which is new, so that it can limit the wait and end the connection. */
export async function connectTo(file: string, socket: Socket): Promise<Channel> {
  const key = HAS_SOCKET_FILES ? undefined : readFileSync(file);
  await atAddress(file, key, (address) => once(socket.connect(address), "connect"));
  return open(lineChannel(socket), key, "client");
}

async function open(channel: Channel, key: Buffer | undefined, side: "client" | "server"): Promise<Channel> {
  return key ? keyedChannel(channel, key, side) : channel;
}

/** A path that is too long is reached through a short link, which is needed only until the socket is open. */
async function atAddress(
  file: string,
  key: Buffer | undefined,
  use: (address: string) => Promise<unknown>,
): Promise<unknown> {
  if (key) return use(`\\\\.\\pipe\\gatehouse-${createHash("sha256").update(key).digest("hex")}`);
  if (Buffer.byteLength(file) <= PATH_BYTES) return use(file);
  // TMPDIR may be long too.
  const short = mkdtempSync("/tmp/gatehouse-");
  try {
    symlinkSync(dirname(file), join(short, "link"));
    return await use(join(short, "link", basename(file)));
  } finally {
    rmSync(short, { recursive: true });
  }
}
