import type { Commands } from "../app/commands.js";
import { SetupError } from "../protocol/errors.js";
import { liveSockets, type SocketFile, sendCommand, socketFolder } from "./control-socket.js";

const WAIT_MS = 20_000;

type Input<Name extends keyof Commands> = Parameters<Commands[Name]> extends [unknown, ...infer Rest] ? Rest : [];

/** A running gateway, as another process of its owner reaches it. */
export class ControlClient {
  constructor(
    readonly socket: SocketFile,
    readonly waitMs: number,
  ) {}

  /** Every gateway that runs on this home, or only those on `port`. */
  static async all(home: string, port?: number, waitMs = WAIT_MS): Promise<ControlClient[]> {
    const sockets = (await liveSockets(home)).filter((socket) => port === undefined || socket.port === port);
    return sockets.sort((a, b) => a.port - b.port).map((socket) => new ControlClient(socket, waitMs));
  }

  /** The one gateway that is meant. */
  static async one(home: string, port?: number): Promise<ControlClient> {
    const found = await ControlClient.all(home, port);
    if (found.length > 1) throw severalGateways(found);
    if (found[0]) return found[0];
    throw new SetupError(
      `no running gateway${port === undefined ? "" : ` on port ${port}`} has a socket in ${socketFolder(home)}. Start one, or use its user and GATEHOUSE_HOME.`,
    );
  }

  ask<Name extends keyof Commands>(name: Name, ...input: Input<Name>): Promise<Awaited<ReturnType<Commands[Name]>>> {
    return sendCommand(this.socket, name, input.at(0), this.waitMs) as never;
  }
}

export function severalGateways(found: readonly ControlClient[]): SetupError {
  const ports = found.map(({ socket }) => socket.port);
  const remedy = new Set(ports).size > 1 ? "Pick one with --port." : "Give each a GATEHOUSE_HOME of its own.";
  return new SetupError(`${found.length} gateways are running, on ports ${ports.join(", ")}. ${remedy}`);
}
