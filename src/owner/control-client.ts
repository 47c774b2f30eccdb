import { SetupError } from "../protocol/errors.js";
import type { Actions, OwnerClient } from "./actions.js";
import { liveSockets, type SocketFile, sendCommand, socketFolder } from "./control-socket.js";
import { withProgress } from "./progress.js";

const WAIT_MS = 20_000;

/** A running gateway, as another process of its owner reaches it. */
export class ControlClient<Known extends Actions = Actions> implements OwnerClient<Known> {
  constructor(
    readonly socket: SocketFile,
    readonly waitMs: number,
  ) {}

  /** Every gateway that runs on this home, or only those on `port`. */
  static async all<Known extends Actions>(
    home: string,
    port?: number,
    waitMs = WAIT_MS,
  ): Promise<ControlClient<Known>[]> {
    const sockets = (await liveSockets(home)).filter((socket) => port === undefined || socket.port === port);
    return sockets.sort((a, b) => a.port - b.port).map((socket) => new ControlClient(socket, waitMs));
  }

  /** The one gateway that is meant. */
  static async one<Known extends Actions>(home: string, port?: number): Promise<ControlClient<Known>> {
    const found = await ControlClient.all<Known>(home, port);
    if (found.length > 1) throw severalGateways(found);
    if (found[0]) return found[0];
    throw new SetupError(
      `no running gateway${port === undefined ? "" : ` on port ${port}`} has a socket in ${socketFolder(home)}. Start one, or use its user and GATEHOUSE_HOME.`,
    );
  }

  readonly ask: OwnerClient<Known>["ask"] = (name, ...input) =>
    withProgress("Waiting for the gateway", sendCommand(this.socket, name, input.at(0), this.waitMs)) as never;

  /** A feature that is off has no actions. */
  async has(name: keyof Known & string): Promise<boolean> {
    return ((await sendCommand(this.socket, "actions", undefined, this.waitMs)) as string[]).includes(name);
  }
}

export function severalGateways(found: readonly Pick<ControlClient, "socket">[]): SetupError {
  const ports = found.map(({ socket }) => socket.port);
  const remedy = new Set(ports).size > 1 ? "Pick one with --port." : "Give each a GATEHOUSE_HOME of its own.";
  return new SetupError(`${found.length} gateways are running, on ports ${ports.join(", ")}. ${remedy}`);
}
