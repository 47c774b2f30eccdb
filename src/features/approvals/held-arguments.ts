import { BYTES } from "../../json/json-text.js";
import { argumentsOf, type Call } from "../../protocol/call.js";
import { Sealer } from "../../secrets/seal.js";
import type { Secrets } from "../../secrets/secret.js";
import type { Draft, Ledger } from "../../storage/ledger/ledger.js";
import { type Approval, SEALED_ARGUMENTS } from "./records.js";

interface Held {
  readonly request: Approval;
  /** A copy, since a slice would keep the whole request. */
  readonly bytes: Buffer;
  readonly timer: NodeJS.Timeout;
  readonly release: (() => void) | undefined;
}

/** The arguments of open requests: in memory, and sealed in Redis for the other replicas. Never in a file. */
export class HeldArguments {
  readonly #held = new Map<string, Held>();
  readonly #sealer: Sealer;

  constructor(
    readonly ledger: Ledger,
    secrets: Secrets,
  ) {
    this.#sealer = new Sealer(secrets, "approval");
  }

  /** Without Redis, a request from before a restart cannot be shown until its call is repeated. */
  has(id: string): boolean {
    return this.ledger.shared || this.#held.has(id);
  }

  /** Adds the sealed copy to the write that opens a request. */
  share(draft: Draft, { id, expires }: Approval, call: Call): void {
    if (!this.ledger.shared) return;
    const value = this.#sealer.seal(Buffer.from(argumentsOf(call), BYTES).toString(), [id], expires - Date.now());
    draft.set(SEALED_ARGUMENTS, id, { value, expires });
  }

  /** Says whether the request is new to this replica. */
  hold(request: Approval, call: Call): boolean {
    const { id, expires } = request;
    if (this.#held.has(id)) return false;
    const bytes = Buffer.from(argumentsOf(call), BYTES);
    const timer = setTimeout(() => this.#drop(id), expires - Date.now()).unref();
    // A request whose client has hung up has given its bytes back already.
    const release = call.budget?.retain(call.cancellation.reason ? bytes.length : 0);
    this.#held.set(id, { request, bytes, timer, release });
    return true;
  }

  read(id: string): string | undefined {
    const sealed = this.ledger.peek(SEALED_ARGUMENTS, id);
    return this.#held.get(id)?.bytes.toString() ?? (sealed && this.#sealer.open<string>(sealed.value, [id]));
  }

  /** Frees this replica's copies, but for those of the requests that pass. */
  keepOnly(passes: (request: Approval) => boolean): void {
    for (const [id, { request }] of this.#held) if (!passes(request)) this.#drop(id);
  }

  #drop(id: string): void {
    const held = this.#held.get(id);
    this.#held.delete(id);
    clearTimeout(held?.timer);
    held?.release?.();
  }
}
