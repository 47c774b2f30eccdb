import type { Limits } from "../../../config/settings.js";

interface Holder {
  /** The same for all the responses of one server. */
  readonly endpoint: { limits(): Limits };
  /** Gives back all that it holds. */
  cutShort(overflow: "bufferedBytes"): void;
}

/** The messages that are still arriving, from all remote servers together. */
export class ReplyBudget {
  #total = 0;
  readonly #held = new Map<Holder, number>();

  /** Past the limit, the server that holds the most loses its largest reply, so that it cannot fail another's. */
  hold(response: Holder, bytes: number): void {
    this.#total += bytes - (this.#held.get(response) ?? 0);
    if (bytes === 0) {
      this.#held.delete(response);
      return;
    }
    this.#held.set(response, bytes);
    const { bufferedBytes, messageBytes } = response.endpoint.limits();
    while (this.#total > Math.max(bufferedBytes, messageBytes)) this.#largest().cutShort("bufferedBytes");
  }

  #largest(): Holder {
    const byServer = new Map<object, number>();
    for (const [{ endpoint }, bytes] of this.#held) byServer.set(endpoint, (byServer.get(endpoint) ?? 0) + bytes);
    const server = keyOfLargest([...byServer]);
    return keyOfLargest([...this.#held].filter(([{ endpoint }]) => endpoint === server));
  }
}

function keyOfLargest<Key>(sizes: [Key, number][]): Key {
  return sizes.reduce((largest, each) => (each[1] > largest[1] ? each : largest))[0];
}
