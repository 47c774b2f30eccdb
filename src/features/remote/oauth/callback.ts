import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server, type ServerResponse } from "node:http";
import { SetupError } from "../../../protocol/errors.js";

const PATH = "/callback";
/** Below the ports that systems hand out by themselves. */
const FIRST_PORT = 20_000;
const PORTS = 12_000;
const ATTEMPTS = 10;

/** What the browser came back with, or what the owner pasted. */
export interface Arrival {
  readonly query: string;
  /** Shows the outcome in the browser. */
  answer?(text: string): Promise<void>;
}

/** Listens on loopback for the browser to come back from the issuer. */
export class Callback {
  readonly #servers: Server[] = [];
  #port = 0;
  #expected: { readonly state: string; resolve(arrival: Arrival): void } | undefined;

  /** Issuers want to know the port beforehand, so without a `given` one, it follows from the home's path. */
  static async open(home: string, given: number | undefined): Promise<Callback> {
    const callback = new Callback();
    const first = given ?? FIRST_PORT + (createHash("sha256").update(home).digest().readUInt32BE() % PORTS);
    for (let port = first; port < first + (given ? 1 : ATTEMPTS); port++)
      if (await callback.#listen(port)) return callback;
    throw new SetupError(`port ${first} is in use. End what uses it, or set oauth.callbackPort to another.`);
  }

  get redirectUri(): string {
    return `http://localhost:${this.#port}${PATH}`;
  }

  /** Any web page can send the browser here, so a request with another `state` is turned away. */
  arrival(state: string): Promise<Arrival> {
    return new Promise((resolve) => {
      this.#expected = { state, resolve };
    });
  }

  close(): void {
    for (const server of this.#servers.splice(0)) server.close().closeAllConnections();
  }

  /** A browser may take localhost for either address, and a machine may lack IPv6. */
  async #listen(port: number): Promise<boolean> {
    this.#port = port;
    for (const host of ["127.0.0.1", "::1"]) {
      const server = createServer(({ url = "" }, response) => this.#serve(url, response));
      const error = await once(server.listen(port, host), "listening").then(
        () => void this.#servers.push(server),
        (failure: NodeJS.ErrnoException) => failure,
      );
      if (!error || (host === "::1" && error.code !== "EADDRINUSE")) continue;
      this.close();
      return false;
    }
    return true;
  }

  #serve(url: string, response: ServerResponse): void {
    const show = async (status: number, text: string): Promise<void> => {
      const closed = response.closed || once(response, "close");
      const headers = { "content-type": "text/plain; charset=utf-8", "x-content-type-options": "nosniff" };
      response.writeHead(status, { ...headers, "cache-control": "no-store" }).end(`${text}\n`);
      await closed;
    };
    const query = url.startsWith(`${PATH}?`) ? url.slice(PATH.length + 1) : "";
    const expected = this.#expected;
    if (!expected || new URLSearchParams(query).get("state") !== expected.state) {
      void show(400, "This is not the sign-in that Gatehouse is waiting for. Open the URL that the command printed.");
      return;
    }
    this.#expected = undefined;
    expected.resolve({ query, answer: (text) => show(200, text) });
  }
}
