import { randomUUID } from "node:crypto";
import { serverIdentity } from "../../config/server-identity.js";
import type { Guard } from "../../gateway/guard.js";
import { toolError } from "../../gateway/results.js";
import type { ToolUse } from "../../gateway/tool-use.js";
import type { Host } from "../../host/host.js";
import { GatewayError } from "../../protocol/errors.js";
import { Meta } from "../../protocol/meta-keys.js";
import type { Reply } from "../../protocol/reply.js";
import { withTimeout } from "../../protocol/with-timeout.js";
import { LedgerError } from "../../storage/ledger/ledger.js";
import { fragmentOf } from "./describe.js";
import type { Approval } from "./records.js";
import type { Requests } from "./requests.js";

const PENDING =
  "This call needs the approval of the gateway's owner, and does not have it yet. Nothing has run. " +
  "Send the same call again later, with the same arguments.";
const DENIED =
  "The gateway's owner has denied this call. Nothing has run. Do not send it again unless the user asks you to.";
const LINK_KEY = "gatehouse/approvalUrl";

/** Permission to send one call. */
interface Permit {
  readonly approvalId: string;
  /** Undoes the spending. A standing approval is not spent, and has none. */
  restore?(): Promise<void>;
}

interface Waiter {
  readonly request: Approval;
  wake(): void;
}

/** Holds a call until the owner has decided on it, and lets one call through for each approval. */
export class ApprovalGuard implements Guard {
  readonly step = "approval";
  readonly #waiters = new Set<Waiter>();
  #stopping = false;

  constructor(
    readonly requests: Requests,
    readonly host: Pick<Host, "grants" | "collect">,
  ) {}

  get waiting(): number {
    return this.#waiters.size;
  }

  applies(use: ToolUse): boolean {
    return use.decision.asks;
  }

  async around(use: ToolUse, next: () => Promise<Reply>): Promise<Reply> {
    const permit = await this.#permit(use);
    if ("body" in permit) return permit;
    use.call.record.approvalId = permit.approvalId;
    const issueTicket = async (): Promise<string> => {
      const ticket = randomUUID();
      // The call has run by now, so a ticket that cannot be written must not look like a refusal. It is just no good.
      await this.requests
        .issueTicket(ticket, permit.approvalId, use.backend.limits().questionTimeoutMs)
        .catch(() => {});
      return ticket;
    };
    use.issueTicket = permit.restore && issueTicket;
    try {
      return await next();
    } catch (error) {
      // The caller is told to send it again, and the owner need not be asked twice for that.
      if (error instanceof GatewayError && error.nothingRan) await permit.restore?.().catch(() => {});
      throw error;
    }
  }

  /** Wakes the calls whose requests have been decided, or have ended with their grants. */
  wakeDecided(): void {
    for (const { request, wake } of this.#waiters) if (!this.requests.isUndecided(request)) wake();
  }

  endWaits(): void {
    this.#stopping = true;
    for (const { wake } of this.#waiters) wake();
  }

  async #permit(use: ToolUse): Promise<Permit | Reply> {
    const began = performance.now();
    try {
      const ticket = use.ticket();
      return await (ticket === undefined ? this.#ask(use) : this.#redeem(ticket, use));
    } catch (error) {
      if (!(error instanceof LedgerError)) throw error;
      use.backend.warnOnce(`a call that needs approval was refused. ${error.message}`);
      throw new GatewayError("approval_unavailable", "The call needs approval, and the ledger cannot record it now.");
    } finally {
      use.call.record.approvalMs = performance.now() - began;
    }
  }

  /** A server may run the tool again for each answer, so a `requestState` of an approved call is good once. */
  async #redeem(ticket: string, { backend }: ToolUse): Promise<Permit> {
    const approvalId = await this.requests.spendTicket(ticket);
    if (approvalId !== undefined)
      return {
        approvalId,
        restore: () => this.requests.issueTicket(ticket, approvalId, backend.limits().questionTimeoutMs),
      };
    const remedy = "Start the call again, which needs a new approval.";
    throw new GatewayError(
      "state_invalid",
      "An approved call's question can be answered once, and this one has been.",
      { remedy },
    );
  }

  async #ask(use: ToolUse): Promise<Permit | Reply> {
    const { call, backend } = use;
    const deadline = Math.min(performance.now() + backend.limits().approvalWaitMs, call.answerBy ?? Infinity);
    const waitsUntil = Math.round(Date.now() + deadline - performance.now());
    const ask = this.requests.askOf(use);
    const program = serverIdentity(backend.settings);
    // If another call is quicker to spend the approval, this one asks anew.
    for (let joined: string | undefined; ; ) {
      const approval = await this.requests.join(use, ask, waitsUntil, joined);
      joined = call.record.approvalId = approval.id;
      if (approval.state === "denied") return withheld(use, "approval_denied", DENIED);
      if (approval.state === "approved")
        return {
          approvalId: approval.id,
          ...(approval.covers === "call" && { restore: () => this.requests.restore(approval) }),
        };

      await this.#wait(use, approval, deadline, waitsUntil);
      if (this.#stopping || this.requests.isUndecided(approval)) return this.#pending(use, approval);
      // A reload or a revocation may have come while it waited, and the owner was asked about the server as it was.
      const holds = (await use.recheck()) && serverIdentity(backend.settings) === program;
      if (!holds || this.host.grants.hasEnded(ask.grant)) return this.#pending(use, approval);
    }
  }

  /** Throws if the call is cancelled. */
  async #wait(
    { call: { cancellation } }: ToolUse,
    request: Approval,
    deadline: number,
    waitsUntil: number,
  ): Promise<void> {
    const lapses = Math.min(request.expires, request.grant?.expires ?? Infinity);
    const leftMs = Math.min(deadline - performance.now(), lapses + 1 - Date.now());
    if (leftMs > 0 && !this.#stopping && !cancellation.reason && this.requests.isUndecided(request)) {
      const waiter = { request, wake: () => {} };
      const woken = new Promise<void>((resolve) => {
        waiter.wake = resolve;
      });
      const unlisten = cancellation.onCancel(waiter.wake);
      this.#waiters.add(waiter);
      await withTimeout(woken, Math.ceil(leftMs));
      this.#waiters.delete(waiter);
      unlisten();
    }
    if (!cancellation.reason && !this.#stopping) return;
    if (![...this.#waiters].some((other) => other.request.id === request.id))
      this.requests.leave(request, waitsUntil, !this.#stopping).catch(() => {});
    if (cancellation.reason) throw cancellation.reason;
  }

  #pending(use: ToolUse, { id }: Approval): Reply {
    const page = this.host.collect("pageUrl")[0]?.();
    if (page === undefined) return withheld(use, "approval_pending", PENDING);
    const link = `${page}#${fragmentOf(id)}`;
    const text = `${PENDING} Give the user this link, at which the owner can decide: ${link}`;
    return withheld(use, "approval_pending", text, { [LINK_KEY]: link });
  }
}

function withheld({ call: { record }, decision }: ToolUse, reason: string, text: string, meta?: object): Reply {
  record.outcome = "refused";
  record.reason = reason;
  return toolError(decision.note ? `${decision.note} ${text}` : text, { [Meta.REASON]: reason, ...meta });
}
