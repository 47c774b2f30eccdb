import type { Authenticator } from "../auth/tokens/authenticator.js";
import type { Gateway } from "../gateway/gateway.js";
import { holdersOf, saveLastSeen } from "./access-list.js";
import type { ActionContext } from "./actions.js";

const SAVE_EVERY_MS = 60_000;

/**
 * Has each new revocation end its holder's calls and own workers. It also saves now and then which tokens are in use,
 * so that no call has to.
 */
export function keepAccess(
  { revocations, ledger, events }: ActionContext,
  authenticator: Authenticator,
  gateway: Gateway,
): { close(): void } {
  revocations.onRevoked = async (revoked) => {
    // The calls go first, so that each ends as revoked and not as a crash.
    authenticator.sweep();
    const isHolder = await holdersOf(revoked, authenticator.seen, ledger);
    for (const { upstream } of gateway.routes.backends.values()) upstream.evict(isHolder);
    events.emit("revoked", isHolder);
  };
  const save = async (): Promise<void> => {
    const { seen } = authenticator;
    if (seen.length > 0) await saveLastSeen(ledger, seen);
  };
  const timer = setInterval(() => save().catch(() => {}), SAVE_EVERY_MS).unref();
  return { close: () => clearInterval(timer) };
}
