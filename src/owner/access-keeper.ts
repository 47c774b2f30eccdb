import type { Authenticator, VerifiedToken } from "../auth/tokens/authenticator.js";
import type { Gateway } from "../gateway/gateway.js";
import { subjectOf } from "../protocol/caller.js";
import type { Log } from "../protocol/log.js";
import type { Ledger } from "../storage/ledger/ledger.js";
import type { Storage } from "../storage/storage.js";
import type { ActionContext } from "./actions.js";
import { type Health, warning } from "./health.js";

const SAVE_AFTER_MS = 60_000;
/** How far a token's last use in the ledger may fall behind. */
const SAVED_LAG_MS = 10 * 60_000;

interface Keeper extends ActionContext {
  readonly authenticator: Authenticator | undefined;
  readonly gateway: Gateway;
  readonly health: Health;
  readonly log: Log;
}

/** Has a running gateway act on what the ledger says, and tell its owner when the ledger has a problem. */
export function keepAccess(keeper: Keeper, { ledger, homeLedger }: Storage): { close(): void } | undefined {
  const { grants, authenticator, gateway, health, events, log } = keeper;
  const refusing = (): string | undefined => authenticator && grants.problem;
  health.add(() => {
    const problem = refusing();
    if (problem !== undefined) return { level: "failing", text: `Every token is refused. ${problem}` };
    return ledger.problem && warning(ledger.problem.message);
  });
  const report = ({ problem, shared }: Ledger): void => {
    // The link to Redis logs its own comings and goings.
    if (problem && (problem.damaged || !shared))
      log.error({}, refusing() ? `Every token is refused. ${problem.message}` : problem.message);
    authenticator?.sweep();
    events.emit("health");
  };
  for (const each of homeLedger ? [ledger, homeLedger] : [ledger]) {
    report(each);
    each.onState(() => report(each));
    each.follow();
  }
  if (!authenticator) return undefined;
  endWorkWithAccess(keeper, authenticator, gateway);
  return saveLastSeen(keeper, authenticator);
}

/** Has the end of a grant end its holder's calls and own workers. */
function endWorkWithAccess({ grants }: ActionContext, authenticator: Authenticator, gateway: Gateway): void {
  /** A revocation that is read again must not end what a newer token has started since. */
  const handled = new WeakSet<VerifiedToken>();
  let subjects: Set<string | undefined> | undefined;
  const evict = (named: ReadonlySet<string | undefined>): void => {
    const [ended, alive] = [new Set<string>(), new Set<string>()];
    for (const { token } of authenticator.seen) {
      const { principal, grant } = token.caller;
      if (grants.whyRevoked(grant) === undefined) alive.add(principal);
      else if (!handled.has(token) && (named.has(grant.subject) || named.has(undefined))) {
        ended.add(principal);
        handled.add(token);
      }
    }
    // The calls go first, so that each ends as revoked and not as a crash.
    authenticator.sweep();
    // A worker may outlast the memory of the token that started it.
    const holds = (principal: string): boolean =>
      ended.has(principal) || (named.has(subjectOf(principal)) && !alive.has(principal));
    for (const { upstream } of gateway.routes.backends.values()) upstream.evict(holds);
  };
  // One write may end thousands of grants.
  grants.onEnded((subject) => {
    if (!subjects) {
      const named = new Set<string | undefined>();
      subjects = named;
      queueMicrotask(() => {
        subjects = undefined;
        evict(named);
      });
    }
    subjects.add(subject);
  });
}

/** A while after a call, saves which tokens are in use, for other replicas and for after a restart. */
function saveLastSeen({ grants }: ActionContext, authenticator: Authenticator): { close(): void } {
  let timer: NodeJS.Timeout | undefined;
  const save = async (): Promise<void> => {
    timer = undefined;
    for (const { token, at } of authenticator.seen) {
      const { id } = token.caller.grant;
      const record = grants.peek(id)?.value;
      if (record?.kind === "token" && at >= (record.lastSeen ?? 0) + SAVED_LAG_MS)
        await grants.amend(id, (current) => ({ ...current, lastSeen: at }));
    }
  };
  authenticator.onAdmitted = () => {
    timer ??= setTimeout(() => save().catch(() => {}), SAVE_AFTER_MS).unref();
  };
  return { close: () => clearTimeout(timer) };
}
