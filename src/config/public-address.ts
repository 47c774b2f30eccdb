import { isLoopback } from "./addresses.js";
import type { Settings } from "./settings.js";

const LOOPBACK_NAMES = ["localhost", "127.0.0.1", "[::1]"];

/** The base URL of a listener, as a client on this machine writes it. */
export function listenerUrl({ host, tls }: Pick<Settings, "host" | "tls">, port: number): string {
  const name = host === "localhost" ? "127.0.0.1" : host.includes(":") ? `[${host}]` : host;
  return `${tls ? "https" : "http"}://${name}:${port}`;
}

/** Where clients reach the gateway. It may be learned after `listen` and may change, so read it at each use. */
export class PublicAddress {
  /** The listener's port. With port 0 in the settings, it is known once the gateway listens. */
  port: number;
  /** The base URL beyond the listener, from the settings or a tunnel. Setting it voids tokens for the old one. */
  publicUrl: string | undefined;
  /** Whether the public URL is learned after the start, as a tunnel's is. */
  learned = false;
  /** Whether the public URL ends with the tunnel that has it. */
  temporary = false;
  /** What seals are bound to. It is the configured URL alone, so that they outlive a change of port or tunnel. */
  readonly binding: string;
  readonly #listener: Pick<Settings, "host" | "tls">;

  constructor({ host, tls, port, publicUrl }: Pick<Settings, "host" | "tls" | "port" | "publicUrl">) {
    this.#listener = { host, tls };
    this.port = port;
    this.publicUrl = publicUrl;
    this.binding = publicUrl ?? "";
  }

  /** The base of every audience and metadata address, with no trailing slash. */
  get url(): string {
    return this.publicUrl ?? listenerUrl(this.#listener, this.port);
  }

  /** Other spellings of that URL. With no public one, a client may have been given any name of loopback. */
  get aliases(): string[] {
    if (this.publicUrl !== undefined || !isLoopback(this.#listener.host)) return [];
    const { protocol } = new URL(this.url);
    return LOOPBACK_NAMES.map((name) => new URL(`${protocol}//${name}:${this.port}`).origin).filter(
      (alias) => alias !== this.url,
    );
  }

  /** The path of that URL, which a proxy may take off the front of each request's. */
  get basePath(): string {
    return new URL(this.url).pathname.replace(/\/$/, "");
  }
}
