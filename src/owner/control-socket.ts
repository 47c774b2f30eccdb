import { randomBytes } from "node:crypto";
import { chmodSync, lstatSync, readdirSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import type { Channel } from "../platform/channel.js";
import { makeFolder } from "../platform/files.js";
import { connectTo, listenAt } from "../platform/local-socket.js";
import { messageOf, SetupError } from "../protocol/errors.js";

// One connection carries one JSON request and one JSON reply. Whoever can open the socket's file is the owner.

const REQUEST_BYTES = 1024 * 1024;
const IDLE_MS = 30_000;
const PROBE_MS = 5000;
/** A socket refuses connections for a moment after it appears, too. */
const NEWBORN_MS = 1000;
/** Two gateways may have one port, on two addresses or in two containers, so a name has a random part. */
const SOCKET_NAME = /^(\d+)-[0-9a-f]{4}\.sock$/;

export type Dispatch = (command: string, input: unknown) => Promise<unknown>;

export interface SocketFile {
  readonly path: string;
  /** The port that its gateway listens on. */
  readonly port: number;
}

export function socketFolder(home: string): string {
  return join(home, "run");
}

/** The gateway's end. */
export class ControlSocket {
  /** Why there is no socket, if there is none. A feature that needs one refuses to start with this. */
  problem: string | undefined = "it has not been opened yet";
  #close: (() => void) | undefined;

  constructor(readonly home: string) {}

  /** A gateway runs without a socket where it can have none, so this never rejects. */
  async listen(port: number, dispatch: Dispatch): Promise<void> {
    try {
      const path = this.#prepare(port);
      const earlier = socketFiles(this.home);
      this.#close = await listenAt(path, REQUEST_BYTES, (socket, opening) => void answer(socket, opening, dispatch));
      this.problem = undefined;
      void Promise.allSettled(earlier.map((file) => removeIfDead(file, port)));
    } catch (error) {
      this.problem = messageOf(error);
    }
  }

  close(): void {
    this.#close?.();
  }

  #prepare(port: number): string {
    const folder = socketFolder(this.home);
    makeFolder(folder);
    if (process.getuid && lstatSync(folder).uid !== process.getuid())
      throw new Error(`${folder} belongs to another user`);
    chmodSync(folder, 0o700);
    return join(folder, `${port}-${randomBytes(2).toString("hex")}.sock`);
  }
}

/** The sockets on which a gateway listens. */
export async function liveSockets(home: string): Promise<SocketFile[]> {
  const files = socketFiles(home);
  const live = await Promise.all(files.map(isLive));
  return files.filter((_file, index) => live[index]);
}

export async function sendCommand(file: SocketFile, command: string, input: unknown, waitMs: number): Promise<unknown> {
  const { result, error } = await withChannel(file, waitMs, async (channel) => {
    channel.send(JSON.stringify({ command, input }));
    return JSON.parse(await channel.receive());
  }).catch((cause: unknown) => ({
    error: `the gateway on port ${file.port} did not answer (${messageOf(cause)}). Look at its log.`,
  }));
  if (error !== undefined) throw new SetupError(String(error));
  return result;
}

async function withChannel<T>({ path }: SocketFile, waitMs: number, use: (channel: Channel) => Promise<T>): Promise<T> {
  const socket = new Socket();
  const silence = Object.assign(new Error(`it said nothing for ${waitMs / 1000} s`), { code: "ETIMEDOUT" });
  socket.setTimeout(waitMs, () => socket.destroy(silence));
  try {
    return await use(await connectTo(path, socket));
  } finally {
    socket.destroy();
  }
}

/** The client ends the connection, because a pipe that is closed may lose what was written last. */
async function answer(socket: Socket, opening: Promise<Channel>, dispatch: Dispatch): Promise<void> {
  socket.setTimeout(IDLE_MS, () => socket.destroy());
  try {
    const channel = await opening;
    const { command, input } = JSON.parse(await channel.receive());
    socket.setTimeout(0);
    const reply = await replyTo(() => dispatch(String(command), input));
    socket.setTimeout(IDLE_MS);
    channel.send(reply);
  } catch {
    socket.destroy();
  }
}

async function replyTo(run: () => Promise<unknown>): Promise<string> {
  try {
    return JSON.stringify({ result: await run() });
  } catch (error) {
    return JSON.stringify({ error: messageOf(error) });
  }
}

function socketFiles(home: string): SocketFile[] {
  const folder = socketFolder(home);
  try {
    return readdirSync(folder).flatMap((name) => {
      const port = SOCKET_NAME.exec(name)?.[1];
      return port ? { path: join(folder, name), port: Number(port) } : [];
    });
  } catch {
    return [];
  }
}

async function isLive(file: SocketFile): Promise<boolean> {
  // A gateway that is stuck says nothing, or has a full queue of connections.
  const isStuck = ({ code }: NodeJS.ErrnoException): boolean => code === "ETIMEDOUT" || code === "EAGAIN";
  return withChannel(file, PROBE_MS, async () => true).catch(isStuck);
}

async function removeIfDead(file: SocketFile, ownPort: number): Promise<void> {
  const settled = file.port === ownPort || Date.now() - lstatSync(file.path).mtimeMs > NEWBORN_MS;
  if (settled && !(await isLive(file))) rmSync(file.path, { force: true });
}
