import { holdersOf, saveLastSeen } from "../owner/access-list.js";
import { warning } from "../owner/health.js";
import { messageOf, SetupError } from "../protocol/errors.js";
import { runCommand } from "./commands.js";
import type { Parts } from "./parts.js";

// How the owner's view and the owner's decisions are wired to a running gateway.

const SAVE_EVERY_MS = 60_000;

/** Gives the verdict what only these parts know. */
export function watchHealth({ health, gateway, server, authenticator, ledger, reloader, sandboxDefault }: Parts): void {
  health.foremost = () => {
    const unconfined = sandboxDefault.warningFor(gateway.routes.settings);
    return unconfined !== undefined && warning(unconfined);
  };
  health.add(() => server.tracker.draining && warning("Shutting down"));
  health.add(() => {
    const problem = authenticator?.revocations.problem;
    return problem !== undefined && { level: "failing", text: `Every token is refused. ${problem}` };
  });
  health.add(() => ledger.shared && ledger.problem && warning(ledger.problem.message));
  health.add(() => reloader.refused && warning("The configuration file has a mistake, and was not reloaded"));
  health.add(() => reloader.held !== undefined && warning(reloader.held));
  health.add(() => {
    const backend = [...gateway.routes.backends.values()].find(
      (each) => each.settings.pinTools && each.pins.withholds(each),
    );
    return backend && warning(`${backend.name} has new or changed tools, which are hidden. Run: gatehouse pins`);
  });
}

/**
 * Has each new revocation end its holder's calls, own workers and unspent approvals.
 * It settles once the earlier ones are known.
 */
export async function enforceRevocations(parts: Parts): Promise<void> {
  const { authenticator, revocations, gateway, ledger, approvals, log } = parts;
  await revocations.ready;
  if (!authenticator) return;
  revocations.onRevoked = async (revoked) => {
    // The calls go first, so that each ends as revoked and not as a crash.
    authenticator.sweep();
    const isHolder = await holdersOf(revoked, authenticator.seen, ledger);
    for (const { upstream } of gateway.routes.backends.values()) upstream.evict(isHolder);
    try {
      if (gateway.routes.policy.asks) await (await approvals()).withdraw(isHolder);
    } catch (error) {
      log.error({ cause: messageOf(error) }, "a revoked caller's approvals still stand. See: gatehouse approvals");
    }
  };
}

/** Saves now and then which tokens are in use, so that no call has to. */
export function trackLastSeen({ authenticator, ledger }: Parts): { close(): void } {
  const save = async (): Promise<void> => {
    const seen = authenticator?.seen ?? [];
    if (seen.length > 0) await saveLastSeen(ledger, seen);
  };
  const timer = setInterval(() => save().catch(() => {}), SAVE_EVERY_MS).unref();
  return { close: () => clearInterval(timer) };
}

export async function openControlSocket(parts: Parts): Promise<void> {
  const { control, address, gateway, admin, ledger, log } = parts;
  await control.listen(address.port, (name, input) => runCommand(parts, name, input));
  if (control.problem === undefined) return;
  if (gateway.routes.policy.asks && !admin && !ledger.shared) {
    throw new SetupError(
      `nobody could approve a call, because there is no control socket: ${control.problem}. Use a writable GATEHOUSE_HOME with a short path, or --admin-port.`,
    );
  }
  log.warn(
    { cause: control.problem },
    "there is no control socket, so commands such as `gatehouse status` cannot reach this gateway. It needs a writable GATEHOUSE_HOME with a short path.",
  );
}
