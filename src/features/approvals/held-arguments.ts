import { BYTES } from "../../json/json-text.js";
import { argumentsOf, type Call } from "../../protocol/call.js";
import { Sealer } from "../../secrets/seal.js";
import type { Secrets } from "../../secrets/secret.js";
import { type Ledger, perishableKind } from "../../storage/ledger/ledger.js";
import type { Approval } from "./records.js";

const SEALED_ARGUMENTS = perishableKind<string>("approval-arguments");

interface Held {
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

  get ids(): string[] {
    return [...this.#held.keys()];
  }

  /** Without Redis, a request from before a restart cannot be shown until its call is repeated. */
  has(id: string): boolean {
    return this.ledger.shared || this.#held.has(id);
  }

  /** Says whether the request is new to this replica. */
  async hold({ id, expires }: Approval, call: Call): Promise<boolean> {
    if (this.#held.has(id)) return false;
    const ttlMs = expires - Date.now();
    const bytes = Buffer.from(argumentsOf(call), BYTES);
    const timer = setTimeout(() => this.drop(id), ttlMs).unref();
    // A request whose client has hung up has given its bytes back already.
    const release = call.budget?.retain(call.cancellation.reason ? bytes.length : 0);
    this.#held.set(id, { bytes, timer, release });
    if (!this.ledger.shared) return true;
    try {
      const value = this.#sealer.seal(bytes.toString(), [id], ttlMs);
      await this.ledger.update(SEALED_ARGUMENTS, id, (entry) => (entry ? undefined : { value, expires }));
      return true;
    } catch (error) {
      this.drop(id);
      throw error;
    }
  }

  async read(id: string): Promise<string | undefined> {
    const held = this.#held.get(id);
    if (held || !this.ledger.shared) return held?.bytes.toString();
    const sealed = await this.ledger.get(SEALED_ARGUMENTS, id);
    return sealed && this.#sealer.open<string>(sealed.value, [id]);
  }

  /** Frees this replica's copy. */
  drop(id: string): void {
    const held = this.#held.get(id);
    this.#held.delete(id);
    clearTimeout(held?.timer);
    held?.release?.();
  }

  /** Removes the sealed copy too. If that fails, it lapses with its request. */
  async erase(id: string): Promise<void> {
    this.drop(id);
    if (this.ledger.shared) await this.ledger.update(SEALED_ARGUMENTS, id, () => null).catch(() => {});
  }
}
