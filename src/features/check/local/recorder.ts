import { replyIn } from "../../../protocol/envelope.js";
import { idOfGarbledAnswer, ownNumber, parseLine } from "../../../upstream/dialects/server-lines.js";
import type { Ending, OpenTransport, Outgoing, Receiver, Transport } from "../../../upstream/transport.js";
import type { Warnings } from "../violations.js";
import { inspectResult } from "../violations.js";

const GREETINGS = ["server/discover", "initialize"];

/** Stands between a server and its dialect, and so sees each message before it is repaired. */
export class Recorder implements Transport {
  readonly #inner: Transport;
  /** The method of each request that has no answer yet. */
  readonly #open = new Map<number, string>();

  constructor(
    open: OpenTransport,
    receiver: Receiver,
    readonly warnings: Warnings,
    readonly isModern: () => boolean,
  ) {
    const message = (bytes: string): void => {
      this.#inspect(bytes);
      receiver.message(bytes);
    };
    this.#inner = open({ ...receiver, message });
  }

  get usable(): boolean {
    return this.#inner.usable;
  }

  get backlog(): number {
    return this.#inner.backlog;
  }

  get pid(): number | undefined {
    return this.#inner.pid;
  }

  send(text: string, request?: Outgoing): void {
    if (request) this.#open.set(request.id, request.method);
    this.#inner.send(text, request);
  }

  close(ending: Ending): Promise<void> {
    return this.#inner.close(ending);
  }

  #inspect(bytes: string): void {
    const { warnings } = this;
    const message = parseLine(bytes);
    if (!message) {
      if (bytes.trim() !== "" && idOfGarbledAnswer(bytes) === undefined) warnings.add("stdout-noise");
      return;
    }
    const id = message.get("id") ?? "null";
    const ownMethod = message.string("method");
    if (ownMethod !== undefined) {
      if (id !== "null" && this.isModern()) warnings.add("own-request", ownMethod);
      return;
    }
    const reply = replyIn(message);
    if (id === "null" && reply?.kind === "error") return;
    const serial = ownNumber(message.get("id"));
    const method = this.#open.get(serial);
    this.#open.delete(serial);
    if (method === undefined) warnings.add("stray-answer");
    // The greeting is inspected later, when it is known which era's rules hold.
    else if (reply?.kind === "result" && !GREETINGS.includes(method))
      inspectResult(method, reply.body, this.isModern(), warnings);
  }
}
