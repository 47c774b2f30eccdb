import { readFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import type { Server, Socket } from "node:net";
import type { Limits } from "../config/settings.js";

const MOST_STRANGERS_BY_DEFAULT = 4096;

/** The response that each connection is busy with, from its request's head until it has gone out. */
export const RESPONSES = new WeakMap<Socket, ServerResponse | undefined>();

/**
 * Shares out the connections of all public listeners. Strangers have shown no valid token, and at their limit the oldest
 * is closed: a caller shows its token at once, so strangers cannot lock it out, even from its own address.
 */
export class Connections {
  /** Oldest first. The key is the two ends of a connection, which a TLS socket shares with the one under it. */
  readonly #strangers = new Map<string, Socket>();
  /** By principal, each with the number of its last request. */
  readonly #shares = new Map<string, Map<Socket, number>>();
  /** Who used each admitted connection last. Another replica's has no principal. */
  readonly #users = new WeakMap<Socket, string | undefined>();
  readonly #openFiles = openFileLimit();
  #requests = 0;

  constructor(readonly limits: () => Limits) {}

  watch(server: Server): void {
    server.on("connection", (socket: Socket) => {
      // A connection that was reset before it was accepted has no address, and nobody to answer.
      if (socket.remoteAddress === undefined) return void socket.destroy();
      const key = keyOf(socket);
      socket.once("close", () => this.#strangers.get(key)?.destroyed && this.#strangers.delete(key));
      this.#addStranger(key, socket);
    });
  }

  /**
   * The connection has shown a principal's token, or with no principal a replica's seal.
   * Gives false if the principal's share is all in use, and then a new connection stays a stranger.
   */
  admit(socket: Socket, principal?: string): boolean {
    if (socket.destroyed) return true;
    const share = principal === undefined ? undefined : this.#shares.get(principal);
    if (share?.has(socket)) {
      share.set(socket, ++this.#requests);
      return true;
    }
    const known = this.#users.has(socket);
    if (share && !this.#makeRoom(share)) {
      if (!known) this.#addStranger(keyOf(socket), socket);
      return false;
    }
    if (known) this.#leaveShare(socket);
    else {
      this.#strangers.delete(keyOf(socket));
      socket.once("close", () => this.#leaveShare(socket));
    }
    this.#users.set(socket, principal);
    if (principal !== undefined) this.#shares.set(principal, (share ?? new Map()).set(socket, ++this.#requests));
    return true;
  }

  /** Keeps the connection open while its token is being checked. */
  spare<T>(socket: Socket, check: Promise<T>): Promise<T> {
    if (this.#users.has(socket)) return check;
    const key = keyOf(socket);
    const spared = this.#strangers.get(key);
    this.#strangers.delete(key);
    return check.catch((error) => {
      if (spared && !spared.destroyed && !this.#users.has(socket)) this.#addStranger(key, spared);
      throw error;
    });
  }

  #addStranger(key: string, socket: Socket): void {
    this.#strangers.set(key, socket);
    const limit = this.limits().anonymousConnections ?? Math.min(MOST_STRANGERS_BY_DEFAULT, this.#openFiles / 2);
    for (const [oldestKey, oldest] of this.#strangers) {
      if (this.#strangers.size <= limit) return;
      this.#strangers.delete(oldestKey);
      oldest.destroy();
    }
  }

  /** Says whether a share has a place, after it has closed its longest idle connection if it was full. */
  #makeRoom(share: Map<Socket, number>): boolean {
    const { connectionsPerPrincipal, callsPerPrincipal, streamsPerPrincipal } = this.limits();
    const usual = Math.min(2 * (callsPerPrincipal + streamsPerPrincipal), this.#openFiles / 4);
    if (share.size < (connectionsPerPrincipal ?? usual)) return true;
    let idlest: [Socket, number] | undefined;
    for (const entry of share) if (!(idlest && idlest[1] < entry[1]) && !RESPONSES.get(entry[0])) idlest = entry;
    if (!idlest) return false;
    share.delete(idlest[0]);
    idlest[0].destroy();
    return true;
  }

  #leaveShare(socket: Socket): void {
    const principal = this.#users.get(socket);
    if (principal === undefined) return;
    const share = this.#shares.get(principal);
    share?.delete(socket);
    if (share?.size === 0) this.#shares.delete(principal);
  }
}

function keyOf({ remoteAddress, remotePort, localAddress, localPort }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress} ${localPort}`;
}

/** Only Linux tells it cheaply. */
function openFileLimit(): number {
  try {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync("/proc/self/limits", "utf8"))?.[1] ?? Infinity);
  } catch {
    return Infinity;
  }
}
