import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, lstatSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { connect, createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { messageOf, SetupError } from "../protocol/errors.js";

// One connection carries one JSON request and one JSON reply, and each side ends its half when it has written.
// Whoever can open the socket is the owner.

/** The system's limit. Node would cut a longer path short, and listen somewhere else. */
const PATH_BYTES = process.platform === "linux" ? 107 : 103;
const REQUEST_BYTES = 1024 * 1024;
const IDLE_MS = 30_000;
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
  #server: Server | undefined;

  constructor(readonly home: string) {}

  /** A gateway runs without a socket where it can have none, so this never rejects. */
  async listen(port: number, dispatch: Dispatch): Promise<void> {
    try {
      const path = this.#prepare(port);
      const earlier = socketFiles(this.home);
      this.#server = createServer({ allowHalfOpen: true }, (socket) => void answer(socket, dispatch));
      await once(this.#server.listen(path).unref(), "listening");
      // A connection that could not be accepted is the client's to report.
      this.#server.on("error", () => {});
      this.problem = undefined;
      void Promise.allSettled(earlier.map((file) => removeIfDead(file, port)));
    } catch (error) {
      this.problem = messageOf(error);
    }
  }

  close(): void {
    this.#server?.close();
  }

  #prepare(port: number): string {
    if (process.platform === "win32") throw new Error("Windows has no such sockets");
    const folder = socketFolder(this.home);
    const path = join(folder, `${port}-${randomBytes(2).toString("hex")}.sock`);
    if (Buffer.byteLength(path) > PATH_BYTES) throw new Error(`${path} is too long for a socket's path`);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    if (lstatSync(folder).uid !== process.getuid?.()) throw new Error(`${folder} belongs to another user`);
    chmodSync(folder, 0o700);
    return path;
  }
}

/** The sockets on which a gateway listens. */
export async function liveSockets(home: string): Promise<SocketFile[]> {
  const files = socketFiles(home);
  const live = await Promise.all(files.map(isLive));
  return files.filter((_file, index) => live[index]);
}

export async function sendCommand(file: SocketFile, command: string, input: unknown, waitMs: number): Promise<unknown> {
  const socket = connect(file.path).end(JSON.stringify({ command, input }));
  socket.setTimeout(waitMs, () => socket.destroy(new Error(`it said nothing for ${waitMs / 1000} s`)));
  const { result, error } = await readJson(socket, Number.POSITIVE_INFINITY).catch((cause: unknown) => ({
    result: undefined,
    error: `the gateway on port ${file.port} did not answer (${messageOf(cause)}). Look at its log.`,
  }));
  if (error !== undefined) throw new SetupError(String(error));
  return result;
}

async function answer(socket: Socket, dispatch: Dispatch): Promise<void> {
  socket.unref().setTimeout(IDLE_MS, () => socket.destroy());
  try {
    const { command, input } = await readJson(socket, REQUEST_BYTES);
    socket.end(JSON.stringify({ result: await dispatch(String(command), input) }));
  } catch (error) {
    socket.end(JSON.stringify({ error: messageOf(error) }));
  }
}

/** The stream's own readers destroy a socket when its input ends, and the reply has yet to be written. */
async function readJson(socket: Socket, maxBytes: number): Promise<Record<string, unknown>> {
  const chunks: Buffer[] = [];
  await new Promise((resolve, reject) => {
    socket.on("end", resolve).on("error", reject);
    socket.on("data", (chunk) => (socket.bytesRead > maxBytes ? socket.destroy() : chunks.push(chunk)));
  });
  return JSON.parse(Buffer.concat(chunks).toString());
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

async function isLive({ path }: SocketFile): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, "connect");
    return true;
  } catch (error) {
    // A gateway that is stuck has a full queue of connections.
    return (error as NodeJS.ErrnoException).code === "EAGAIN";
  } finally {
    socket.destroy();
  }
}

async function removeIfDead(file: SocketFile, ownPort: number): Promise<void> {
  const settled = file.port === ownPort || Date.now() - lstatSync(file.path).mtimeMs > NEWBORN_MS;
  if (settled && !(await isLive(file))) rmSync(file.path, { force: true });
}
