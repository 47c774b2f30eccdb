import { createHmac, randomBytes } from "node:crypto";
import { serverIdentity } from "../../config/server-identity.js";
import type { Backend } from "../../gateway/backend.js";
import { digestOf, argumentsDigest as digestOfArguments } from "../../gateway/digests.js";
import type { Guard } from "../../gateway/guard.js";
import { toolError } from "../../gateway/results.js";
import type { ToolUse } from "../../gateway/tool-use.js";
import { argumentsOf, type Call } from "../../protocol/call.js";
import { clientIdOf } from "../../protocol/claims.js";
import { GatewayError } from "../../protocol/errors.js";
import { Meta } from "../../protocol/meta-keys.js";
import type { Reply } from "../../protocol/reply.js";
import { withTimeout } from "../../protocol/with-timeout.js";
import type { Secrets } from "../../secrets/secret.js";
import { LedgerError } from "../../storage/ledger/ledger.js";
import { type Approvals, LAPSE_MS, rowOf } from "./approvals.js";
import type { Approval, Edit } from "./records.js";

/** A lone server may be called by any name, and the name goes into the ledger. */
const NAME_CHARACTERS = 512;

const WITHHELD = {
  approval_pending:
    "This call needs the approval of the gateway's owner, and does not have it yet. Nothing has run. " +
    "Send the same call again later, with the same arguments.",
  approval_denied:
    "The gateway's owner has denied this call. Nothing has run. Do not send it again unless the user asks you to.",
};

type Draft = Omit<Approval, "id" | "state" | "created" | "expires">;

/** Permission to send one call. */
interface Permit {
  readonly approvalId: string;
  /** Undoes the spending. A standing approval is not spent, and has none. */
  restore?(): Promise<unknown>;
}

interface Waiter {
  /** The request that it has joined, once it has. */
  id: string | undefined;
  wake(): void;
  ended: boolean;
}

/** Holds a call until the owner has decided on it, and lets one call through for each approval. */
export class ApprovalGate implements Guard {
  readonly step = "approval";
  readonly #waiters = new Set<Waiter>();
  readonly #key: Buffer;
  #watching: Promise<void> | undefined;

  constructor(
    readonly approvals: Approvals,
    secrets: Secrets,
  ) {
    [this.#key] = secrets.keysFor("approval/arguments");
  }

  get waiting(): number {
    return this.#waiters.size;
  }

  applies(use: ToolUse): boolean {
    return use.decision.asks;
  }

  async around(use: ToolUse, next: () => Promise<Reply>): Promise<Reply> {
    const { call, backend } = use;
    const permit = await this.#permit(use);
    if ("body" in permit) return permit;
    call.record.approvalId = permit.approvalId;
    // The call has run by then, so a ticket that cannot be written must not look like a refusal. It is just no good.
    const issueTicket = (): Promise<string> =>
      this.approvals.store.issueTicket(permit.approvalId, backend.limits().questionTimeoutMs).catch(() => "unwritten");
    use.issueTicket = permit.restore && issueTicket;
    try {
      return await next();
    } catch (error) {
      // The caller is told to send it again, and the owner need not be asked twice for that.
      if (error instanceof GatewayError && error.nothingRan) await permit.restore?.().catch(() => {});
      throw error;
    }
  }

  /** Ends every waiting call as pending. */
  endWaits(): void {
    for (const waiter of this.#waiters) {
      waiter.ended = true;
      waiter.wake();
    }
  }

  async #permit(use: ToolUse): Promise<Permit | Reply> {
    const { call, backend } = use;
    const began = performance.now();
    try {
      const ticket = use.ticket();
      return await (ticket === undefined ? this.#wait(use) : this.#redeem(ticket, backend));
    } catch (error) {
      if (!(error instanceof LedgerError)) throw error;
      backend.warnOnce(`a call that needs approval was refused. ${error.message}`);
      throw new GatewayError("approval_unavailable", "The call needs approval, and the ledger cannot record it now.");
    } finally {
      call.record.approvalMs = performance.now() - began;
    }
  }

  /** A server may run the tool again for each answer, so a `requestState` of an approved call is good once. */
  async #redeem(ticket: string, backend: Backend): Promise<Permit> {
    const { store } = this.approvals;
    const approvalId = await store.spendTicket(ticket);
    if (approvalId !== undefined)
      return { approvalId, restore: () => store.issueTicket(approvalId, backend.limits().questionTimeoutMs, ticket) };
    throw new GatewayError(
      "state_invalid",
      "An approved call's question can be answered once, and this one has been.",
      {
        remedy: "Start the call again, which needs a new approval.",
      },
    );
  }

  async #wait(use: ToolUse): Promise<Permit | Reply> {
    const { call, backend } = use;
    const deadline = Math.min(performance.now() + backend.limits().approvalWaitMs, call.answerBy ?? Infinity);
    const draft = this.#draft(use);
    this.#watching ??= this.approvals.store.watch((approvals) => this.#hear(approvals));
    await this.#watching;
    const waiter: Waiter = { id: undefined, wake: () => {}, ended: false };
    this.#waiters.add(waiter);
    const unlisten = call.cancellation.onCancel(() => waiter.wake());
    try {
      for (;;) {
        // Made before the ledger is read, so that no decision falls between the two.
        const woken = new Promise<void>((resolve) => {
          waiter.wake = resolve;
        });
        const waited = waiter.id !== undefined;
        const approval = await this.#join(call, backend, draft, waiter.id);
        waiter.id = call.record.approvalId = approval.id;
        if (approval.state === "denied" || approval.state === "told") return withheld(use, "approval_denied");
        if (approval.state !== "open") {
          if (waited && !(await use.recheck())) return withheld(use, "approval_pending");
          const permit = await this.#spend(call, approval);
          if (permit) return permit;
          // Another call was quicker to spend it, so this one asks anew.
          continue;
        }
        const leftMs = deadline - performance.now();
        if (leftMs <= 0 || waiter.ended) return withheld(use, "approval_pending");
        await withTimeout(woken, Math.ceil(Math.min(leftMs, approval.expires - Date.now())));
      }
    } finally {
      unlisten();
      this.#waiters.delete(waiter);
    }
  }

  /** Finds what the ledger has for this call, or opens a request. `joined` is the one that it has been waiting on. */
  async #join(call: Call, backend: Backend, draft: Draft, joined: string | undefined): Promise<Approval> {
    const id = randomBytes(4).toString("hex");
    let found!: Approval;
    const edit: Edit = (approvals) => {
      if (call.cancellation.reason) throw call.cancellation.reason;
      const ofTool = approvals.filter(({ toolDigest }) => toolDigest === draft.toolDigest);
      // Every call that waited hears a denial, and of those that come later only the first.
      const same = ofTool.filter(({ argumentsDigest }) => argumentsDigest === draft.argumentsDigest);
      const known =
        same.find((each) => each.state === "denied" || (each.state === "told" && each.id === joined)) ??
        ofTool.find(({ state }) => state === "standing") ??
        same.find(({ state }) => state === "approved") ??
        same.find(({ state }) => state === "open");
      if (!known || (known.state === "open" && !this.approvals.isOpen(known)))
        requireRoom(call, backend, approvals.filter(this.approvals.isOpen).length);
      found = known ?? { ...draft, id, state: "open", created: Date.now(), expires: Date.now() + LAPSE_MS };
      if (!known) return [...approvals, found];
      if (known.state !== "denied") return undefined;
      return approvals.map((each) => (each === known ? { ...known, state: "told" } : each));
    };
    // Within the turn, since a request counts toward the limit once its arguments are held.
    await this.approvals.store.change(draft.principal, edit, async () => {
      if (found.state === "open" && (await this.approvals.held.hold(found, call)))
        this.approvals.emit("opened", rowOf(found));
    });
    return found;
  }

  async #spend(call: Call, approval: Approval): Promise<Permit | undefined> {
    const { store } = this.approvals;
    const once = approval.state === "approved";
    let there = false;
    await store.change(approval.principal, (approvals) => {
      if (call.cancellation.reason) throw call.cancellation.reason;
      const others = approvals.filter(({ id }) => id !== approval.id);
      there = others.length < approvals.length;
      return there && once ? others : undefined;
    });
    if (!there) return undefined;
    const restore = (): Promise<void> => store.change(approval.principal, (approvals) => [...approvals, approval]);
    return once ? { approvalId: approval.id, restore } : { approvalId: approval.id };
  }

  #draft({ call, backend }: ToolUse): Draft {
    const { principal, claims } = call.caller;
    const name = call.params.string("name") as string;
    // Every lone server has the same name, and the ledger's file outlasts it. Replicas may differ in their paths.
    const program = this.approvals.store.ledger.shared ? "" : serverIdentity(backend.settings);
    const toolDigest = digestOf(JSON.stringify([backend.name, program, name]));
    // Arguments that are too long match no request, though a standing approval covers them.
    const argumentsDigest =
      argumentsOf(call).length > backend.limits().approvalBytes
        ? ""
        : createHmac("sha256", this.#key).update(principal).update(digestOfArguments(call)).digest("base64url");
    return { principal, clientId: clientIdOf(claims), server: backend.name, name, toolDigest, argumentsDigest };
  }

  #hear(approvals: readonly Approval[]): void {
    const open = new Set<string | undefined>(approvals.filter(({ state }) => state === "open").map(({ id }) => id));
    for (const waiter of this.#waiters) if (!open.has(waiter.id)) waiter.wake();
    for (const id of this.approvals.held.ids) if (!open.has(id)) this.approvals.held.drop(id);
  }
}

/** Throws unless the call may open one more request. */
function requireRoom(call: Call, backend: Backend, open: number): void {
  const { approvalBytes, approvalsPerPrincipal } = backend.limits();
  if ((call.params.string("name") as string).length > NAME_CHARACTERS)
    throw new GatewayError(
      "params_invalid",
      `A tool that needs approval has a name of ${NAME_CHARACTERS} characters at most.`,
    );
  if (argumentsOf(call).length > approvalBytes) {
    const problem = `The call needs approval, and its arguments are longer than the ${approvalBytes} bytes that the owner can be shown.`;
    throw new GatewayError("body_too_large", problem, { remedy: "Send less, or raise limits.approvalBytes." });
  }
  if (open >= approvalsPerPrincipal) {
    const problem = `You have ${open} calls that wait for approval, which is the limit (limits.approvalsPerPrincipal).`;
    throw new GatewayError("quota_exceeded", problem, { remedy: "Send this one when the owner has decided on those." });
  }
  call.budget?.requireRoom();
}

function withheld({ call: { record }, decision }: ToolUse, reason: keyof typeof WITHHELD): Reply {
  record.outcome = "refused";
  record.reason = reason;
  return toolError(decision.note ? `${WITHHELD[reason]} ${decision.note}` : WITHHELD[reason], {
    [Meta.REASON]: reason,
  });
}
