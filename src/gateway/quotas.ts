import type { Limits } from "../config/settings.js";
import type { Observer } from "../protocol/call.js";
import { GatewayError } from "../protocol/errors.js";
import type { RequestRecord } from "../protocol/request-record.js";
import type { Store } from "../storage/store.js";

const MINUTE_MS = 60_000;

/** How many things of one kind each principal has open on this replica. */
export class ConcurrencyLimit {
  readonly #open = new Map<string, number>();

  constructor(
    readonly what: string,
    readonly limitKey: "callsPerPrincipal" | "streamsPerPrincipal",
  ) {}

  acquire(principal: string, limits: Limits): void {
    const open = this.#open.get(principal) ?? 0;
    if (open >= limits[this.limitKey]) {
      throw new GatewayError(
        "quota_exceeded",
        `You have ${open} ${this.what}, which is the limit (limits.${this.limitKey}).`,
      );
    }
    this.#open.set(principal, open + 1);
  }

  release(principal: string): void {
    const open = (this.#open.get(principal) ?? 1) - 1;
    if (open > 0) this.#open.set(principal, open);
    else this.#open.delete(principal);
  }
}

/** A valid token's request counts toward its principal's rate even if it is refused before `requireRate` sees it. */
export function countRefusals(store: Store, limits: () => Limits): Observer {
  return {
    finished({ error, caller, counted }) {
      if (error && error.status !== 401 && caller && !counted && limits().requestsPerMinute !== undefined)
        void store.count(caller.principal, MINUTE_MS);
    },
  };
}

export async function requireRate(
  store: Store,
  principal: string,
  record: RequestRecord,
  perMinute: number,
): Promise<void> {
  record.counted = true;
  const { count, resetsInMs } = await store.count(principal, MINUTE_MS);
  if (count <= perMinute) return;
  const problem = `You have used your ${perMinute} requests for this minute (limits.requestsPerMinute).`;
  throw new GatewayError("quota_exceeded", problem, { retryAfterSeconds: Math.ceil(resetsInMs / 1000) });
}
