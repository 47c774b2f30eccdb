import { createCipheriv, createDecipheriv, createHmac, randomBytes } from "node:crypto";
import type { Socket } from "node:net";

const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 16;
const TAG_BYTES = 16;

/** Messages over a socket, each a line of text. */
export interface Channel {
  send(line: string): void;
  receive(): Promise<string>;
}

/** It ends a socket that brings more than `maxBytes` in all. */
export function lineChannel(socket: Socket, maxBytes = Number.POSITIVE_INFINITY): Channel {
  // An error reaches whoever receives next.
  socket.on("error", () => {});
  const chunks: AsyncIterator<string> = socket.setEncoding("utf8")[Symbol.asyncIterator]();
  let unread = "";
  return {
    send: (line) => void socket.write(`${line}\n`),
    async receive() {
      let line = "";
      while (!unread.includes("\n")) {
        line += unread;
        const { done, value } = await chunks.next();
        if (done) throw new Error("it closed the connection");
        if (socket.bytesRead > maxBytes) throw new Error(`it sent more than ${maxBytes} bytes`);
        unread = value;
      }
      const end = unread.indexOf("\n");
      line += unread.slice(0, end);
      unread = unread.slice(end + 1);
      return line;
    },
  };
}

/**
 * Resolves once the other end has proved that it holds `key`. Every later line is encrypted and bound to this
 * connection, its direction and its turn, so that a relay between the two can neither read nor add one.
 */
export async function keyedChannel(plain: Channel, key: Buffer, side: "client" | "server"): Promise<Channel> {
  const ours = randomBytes(NONCE_BYTES).toString("base64url");
  plain.send(ours);
  const theirs = await plain.receive();
  const nonces = JSON.stringify(side === "client" ? [ours, theirs] : [theirs, ours]);
  const keyOf = (sender: string): Buffer => createHmac("sha256", key).update(`${sender} ${nonces}`).digest();
  const [sending, receiving] = [keyOf(side), keyOf(side === "client" ? "server" : "client")];
  let sent = 0;
  let received = 0;
  const keyed: Channel = {
    send: (line) => plain.send(encrypt(line, sending, sent++)),
    receive: async () => decrypt(await plain.receive(), receiving, received++),
  };
  keyed.send("");
  await keyed.receive();
  return keyed;
}

const ivOf = (turn: number): string => String(turn).padStart(12, "0");

function encrypt(line: string, key: Buffer, turn: number): string {
  const cipher = createCipheriv(CIPHER, key, ivOf(turn));
  return Buffer.concat([cipher.update(line), cipher.final(), cipher.getAuthTag()]).toString("base64url");
}

function decrypt(line: string, key: Buffer, turn: number): string {
  const bytes = Buffer.from(line, "base64url");
  try {
    const decipher = createDecipheriv(CIPHER, key, ivOf(turn), { authTagLength: TAG_BYTES });
    decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(bytes.subarray(0, -TAG_BYTES)), decipher.final()]).toString();
  } catch {
    throw new Error("it does not hold the key");
  }
}
