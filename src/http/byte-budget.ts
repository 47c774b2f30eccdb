import type { Limits } from "../config/settings.js";
import type { CallBudget } from "../protocol/call.js";
import { GatewayError } from "../protocol/errors.js";
import type { RequestRecord } from "../protocol/request-record.js";

/** The process may grow by so many times `bufferedBytes`. */
const PEAK = 1.5;
/** What large messages leave for the garbage collector, however few are held at once. */
const GARBAGE_BYTES = 240 * 1024 * 1024;
/** How often a message is in memory on its way. A remote server takes and answers many at once, where a pipe takes one. */
const COPIES = { stdio: 2, remote: 4 };
/** A budget up to this size is all for messages, since the process itself takes more than their copies do. */
const SMALL_BUDGET_BYTES = 64 * 1024 * 1024;
/** Every principal may hold this much, however full the budget is, so that large requests never keep out small ones. */
const RESERVE_BYTES = 256 * 1024;

/** Bytes by principal. */
export class Holdings {
  total = 0;
  readonly #held = new Map<string, number>();

  of(principal: string): number {
    return this.#held.get(principal) ?? 0;
  }

  add(principal: string, bytes: number): void {
    const held = this.of(principal) + bytes;
    if (held > 0) this.#held.set(principal, held);
    else this.#held.delete(principal);
    this.total += bytes;
  }
}

/** The bytes of messages that this replica holds for its callers. One principal always leaves room for another. */
export class ByteBudget {
  /** Of requests that are open: bodies, backlogs and unread replies. */
  readonly open = new Holdings();
  /** Of calls that wait for their client's answer. They keep out calls that may park, but always leave room for an answer. */
  readonly parked = new Holdings();

  constructor(
    readonly limits: () => Limits,
    readonly hasRemoteServer: () => boolean = () => false,
  ) {}

  /** `parked` is what `total` leaves out. A parked call is in memory only once. */
  fits(held: number, total: number, parked = 0): boolean {
    const { bufferedBytes, requestBytes } = this.limits();
    const least = Math.max(Math.min(bufferedBytes, SMALL_BUDGET_BYTES), 2 * requestBytes);
    const reserve = Math.min(RESERVE_BYTES, least / 64);
    if (held <= reserve) return true;
    const copies = this.hasRemoteServer() ? COPIES.remote : COPIES.stdio;
    const room = Math.max((PEAK * bufferedBytes - GARBAGE_BYTES) / copies, least);
    const share = Math.min(bufferedBytes / 2, room - Math.max(requestBytes, room / 8));
    return held <= share + reserve && total <= Math.max(room - parked / copies, least) + reserve;
  }
}

/** What one request holds of the budget, in the name of its record's caller. */
export class Account implements CallBudget {
  #bytes = 0;

  constructor(
    readonly budget: ByteBudget,
    readonly record: RequestRecord,
  ) {}

  /** Whether the replica, or this principal, holds more than it may. */
  get overdrawn(): boolean {
    return !this.hasRoomFor(0);
  }

  hasRoomFor(bytes: number): boolean {
    const { open, parked } = this.budget;
    return this.budget.fits(open.of(this.#principal) + bytes, open.total + bytes, parked.total);
  }

  /** Negative bytes give room back, but never more than is held. */
  hold(bytes: number): void {
    const change = Math.max(bytes, -this.#bytes);
    this.#bytes += change;
    if (change !== 0) this.budget.open.add(this.#principal, change);
  }

  /** Gives all back, and says how much that was. */
  clear(): number {
    const bytes = this.#bytes;
    this.hold(-bytes);
    return bytes;
  }

  requireRoom(): void {
    const { open, parked } = this.budget;
    if (parked.total === 0) return;
    if (!this.budget.fits(open.of(this.#principal) + parked.of(this.#principal), open.total + parked.total))
      throw budgetExhausted("calls that wait for an answer");
  }

  retain(extraBytes: number): () => void {
    const { parked } = this.budget;
    const principal = this.#principal;
    let bytes = this.#bytes + extraBytes;
    parked.add(principal, bytes);
    return () => {
      parked.add(principal, -bytes);
      bytes = 0;
    };
  }

  get #principal(): string {
    return this.record.caller?.principal ?? "";
  }
}

export function budgetExhausted(what = "requests and unread replies"): GatewayError {
  return new GatewayError("overloaded", `The gateway holds as many bytes of ${what} as it may (limits.bufferedBytes).`);
}
