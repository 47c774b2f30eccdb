import { randomBytes } from "node:crypto";
import type { ReplicaRef } from "../../cluster/hop-format.js";
import type { Host } from "../../host/host.js";
import { Holdings } from "../../http/byte-budget.js";
import type { Call } from "../../protocol/call.js";
import type { Caller } from "../../protocol/caller.js";
import type { GatewayError } from "../../protocol/errors.js";
import { Sealer } from "../../secrets/seal.js";
import type { KeptResult } from "./kept-result.js";

export const HANDLE_PREFIX = "result_";
/** A handle opens for long after its result has gone, so that it can be told from one that was miscopied. */
const SEAL_MS = 365 * 24 * 60 * 60 * 1000;

/** Where a handle leads. */
export interface Place extends ReplicaRef {
  readonly id: string;
}

/** This replica's detached calls and kept results, and the handles that lead to them. */
export class ResultStore {
  readonly #sealer: Sealer;
  readonly #byId = new Map<string, KeptResult>();
  /** Each principal's results that have ended, oldest first, with the timer of each one's expiry. */
  readonly #ended = new Map<string, Map<KeptResult, NodeJS.Timeout>>();
  readonly #bytes = new Holdings();

  constructor(readonly host: Host) {
    this.#sealer = new Sealer(host.secrets, "result");
  }

  get all(): KeptResult[] {
    return [...this.#byId.values()];
  }

  get(id: string): KeptResult | undefined {
    return this.#byId.get(id);
  }

  /** Gives it an id and a handle, unless it has them. */
  add(kept: KeptResult): void {
    if (kept.id !== "") return;
    const { hop, gateway } = this.host;
    const { replica, address } = hop.here;
    kept.id = randomBytes(6).toString("base64url");
    // A model has to copy the handle, so it holds no more than it must.
    const place = address === undefined ? [kept.id] : [kept.id, replica, address];
    kept.handle = HANDLE_PREFIX + this.#sealer.seal(place, gateway.binding(kept.caller, kept.endpoint), SEAL_MS);
    this.#byId.set(kept.id, kept);
  }

  /** Gives undefined for a handle that was not given to this principal on this endpoint. */
  open(handle: string | undefined, { caller, endpoint }: Call): Place | undefined {
    if (!handle?.startsWith(HANDLE_PREFIX)) return undefined;
    const { hop, gateway } = this.host;
    const sealed = handle.slice(HANDLE_PREFIX.length);
    const [id, replica = hop.here.replica, address] =
      this.#sealer.open<string[]>(sealed, gateway.binding(caller, endpoint)) ?? [];
    return id === undefined ? undefined : { id, replica, address };
  }

  /** Counts a result that has ended, and starts its time. */
  keep(kept: KeptResult): void {
    if (!this.#byId.has(kept.id)) return;
    const { principal } = kept.caller;
    const expiry = setTimeout(() => this.#drop(kept), this.host.settings().limits.resultTtlMs).unref();
    this.#ended.set(principal, (this.#ended.get(principal) ?? new Map()).set(kept, expiry));
    this.#bytes.add(principal, kept.bytes);
    this.makeRoom(principal, kept);
  }

  /** Drops the oldest results until this principal is within its share, and the replica within its budget. */
  makeRoom(principal: string, spared?: KeptResult): void {
    if (this.#bytes.total === 0) return;
    const { budget } = this.host.http.tracker;
    const held = (by: string): number => this.#bytes.of(by) + budget.open.of(by) + budget.parked.of(by);
    const total = (): number => this.#bytes.total + budget.open.total + budget.parked.total;
    const shed = (by: string, fits: () => boolean): void => {
      for (const kept of this.#ended.get(by)?.keys() ?? []) {
        if (fits()) return;
        if (kept !== spared) this.#drop(kept);
      }
    };
    shed(principal, () => budget.fits(held(principal), 0));
    if (budget.fits(held(principal), total())) return;
    // Those who keep the most make way first.
    for (const by of [...this.#ended.keys()].sort((a, b) => this.#bytes.of(b) - this.#bytes.of(a)))
      shed(by, () => budget.fits(held(by), total()));
  }

  /** Ends the calls of these callers, and forgets their results. */
  endAll(whose: (caller: Caller) => boolean, reason: GatewayError): void {
    for (const kept of this.#byId.values()) {
      if (!whose(kept.caller)) continue;
      this.#drop(kept);
      kept.running?.cancellation.cancel(reason);
    }
  }

  #drop(kept: KeptResult): void {
    const { principal } = kept.caller;
    const ended = this.#ended.get(principal);
    this.#byId.delete(kept.id);
    clearTimeout(ended?.get(kept));
    if (ended?.delete(kept)) this.#bytes.add(principal, -kept.bytes);
    if (ended?.size === 0) this.#ended.delete(principal);
  }
}
