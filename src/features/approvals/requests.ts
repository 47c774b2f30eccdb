import { createHmac, randomBytes } from "node:crypto";
import { EventEmitter } from "node:events";
import { serverIdentity } from "../../config/server-identity.js";
import { argumentsDigest } from "../../gateway/digests.js";
import type { ToolUse } from "../../gateway/tool-use.js";
import { sha256 } from "../../platform/sha256.js";
import { argumentsOf } from "../../protocol/call.js";
import { clientIdOf } from "../../protocol/claims.js";
import { GatewayError } from "../../protocol/errors.js";
import { KeyedQueue } from "../../protocol/keyed-queue.js";
import type { Draft, Ledger } from "../../storage/ledger/ledger.js";
import type { Approvals } from "./approvals.js";
import { APPROVALS, type Approval, type Ask, entryOf, keyOf, REQUEST_MS, TICKETS } from "./records.js";

/** A lone server may be called by any name, and the name goes into the ledger. */
const NAME_CHARACTERS = 512;
/** A repeat that waits hardly longer than the last is not worth a write. */
const WAIT_PRECISION_MS = 1000;

interface RequestEvents {
  /** A call has brought this replica a request that it did not have. `first` is true on one replica, once. */
  opened: [request: Approval, first: boolean];
}

/** The callers' side of the ledger: it opens requests, and spends approvals and tickets. */
export class Requests extends EventEmitter<RequestEvents> {
  readonly #ledger: Ledger;
  readonly #key: Buffer;
  readonly #turns = new KeyedQueue();

  constructor(readonly approvals: Approvals) {
    super();
    this.#ledger = approvals.host.ledger;
    [this.#key] = approvals.host.secrets.keysFor("approval/arguments");
  }

  askOf({ call, backend, name }: ToolUse): Ask {
    const { principal, grant, claims } = call.caller;
    // Every lone server has the same name, and the ledger's file outlasts it. Replicas may differ in their paths.
    const server = [backend.name, this.#ledger.shared ? "" : serverIdentity(backend.settings)];
    // Arguments that are too long match no request, though a standing approval covers them.
    const tooLong = argumentsOf(call).length > backend.limits().approvalBytes;
    return {
      gateway: this.approvals.gateway,
      principal,
      grant,
      clientId: clientIdOf(claims),
      server: backend.name,
      name,
      serverDigest: sha256(JSON.stringify(server)),
      toolDigest: sha256(JSON.stringify([...server, name])),
      argumentsDigest: tooLong
        ? ""
        : createHmac("sha256", this.#key).update(principal).update(argumentsDigest(call)).digest("base64url"),
    };
  }

  /**
   * Gives the decision on this call, or its request, which it opens if need be. An approval for this call alone has
   * been spent by then. `joined` is the request that the call has been waiting on.
   */
  async join(use: ToolUse, ask: Ask, waitsUntil: number, joined: string | undefined): Promise<Approval> {
    // Without Redis, only this process changes its approvals, so a call under a standing one needs no I/O.
    if (this.#ledger.shared || this.#ledger.problem) await this.#ledger.refresh();
    const standing = this.#find(ask, joined, (key) => this.#ledger.peek(APPROVALS, key));
    if (standing && standing.covers !== "call") return standing;

    const id = randomBytes(4).toString("hex");
    // The arguments are held within the turn, since only then does a request count toward the principal's limit.
    return this.#turns.run(ask.principal, async () => {
      const edit = (draft: Draft): Approval => this.#join(draft, use, ask, { id, waitsUntil, joined });
      const found = await this.#ledger.change(ask.principal, edit);
      if (this.isUndecided(found) && this.approvals.held.hold(found, use.call))
        this.emit("opened", found, found.id === id);
      return found;
    });
  }

  isUndecided(request: Approval): boolean {
    const current = this.approvals.live(this.#ledger.peek(APPROVALS, keyOf(request, "call")));
    return current?.id === request.id && current.state === "open";
  }

  /** Tells the owner that no call waits any more, unless one has come since that waits longer. */
  async leave(request: Approval, waitsUntil: number, cancelled: boolean): Promise<void> {
    await this.#ledger.update(APPROVALS, keyOf(request, "call"), (entry) => {
      if (!entry || !this.isUndecided(request) || (entry.value.waitsUntil ?? 0) > waitsUntil) return undefined;
      return entryOf({ ...entry.value, waitsUntil: 0, cancelled });
    });
  }

  /** Undoes the spending of an approval whose call did not run. */
  async restore(approval: Approval): Promise<void> {
    await this.#ledger.update(APPROVALS, keyOf(approval, "call"), (entry) =>
      entry && entry.value.state !== "open" ? undefined : entryOf(approval),
    );
  }

  async issueTicket(ticket: string, approvalId: string, ttlMs: number): Promise<void> {
    await this.#ledger.update(TICKETS, ticket, () => ({ value: approvalId, expires: Date.now() + ttlMs }));
  }

  /** Gives the approval's id, once. */
  async spendTicket(ticket: string): Promise<string | undefined> {
    return (await this.#ledger.update(TICKETS, ticket, () => null))?.value;
  }

  #find(
    ask: Ask,
    joined: string | undefined,
    get: (key: string) => { value: Approval } | undefined,
  ): Approval | undefined {
    const at = (covers: Approval["covers"]): Approval | undefined => this.approvals.live(get(keyOf(ask, covers)));
    const own = at("call");
    if (own?.state !== "denied") return at("tool") ?? at("server") ?? own;
    // Every call that waited hears a denial, and of those that come later only the first.
    return !own.denialDelivered || own.id === joined ? own : (at("tool") ?? at("server"));
  }

  #join(
    draft: Draft,
    use: ToolUse,
    ask: Ask,
    wait: { id: string; waitsUntil: number; joined: string | undefined },
  ): Approval {
    if (use.call.cancellation.reason) throw use.call.cancellation.reason;
    const { id, waitsUntil, joined } = wait;
    const key = keyOf(ask, "call");
    const known = this.#find(ask, joined, (each) => draft.get(APPROVALS, each));
    if (!known || (known.state === "open" && !this.approvals.isOpen(known))) this.#requireRoom(use);
    if (!known) {
      const created = Date.now();
      const times = { created, expires: created + REQUEST_MS, waitsUntil };
      const request: Approval = { ...ask, id, state: "open", covers: "call", ...times };
      draft.set(APPROVALS, key, entryOf(request));
      this.approvals.held.share(draft, request, use.call);
      return request;
    }
    if (known.state === "approved" && known.covers === "call") draft.set(APPROVALS, key, null);
    if (known.state === "denied" && !known.denialDelivered)
      draft.set(APPROVALS, key, entryOf({ ...known, denialDelivered: true }));
    if (known.state === "open" && waitsUntil > (known.waitsUntil ?? 0) + WAIT_PRECISION_MS)
      draft.set(APPROVALS, key, entryOf({ ...known, waitsUntil, cancelled: false }));
    return known;
  }

  /** Throws unless the call may open one more request. */
  #requireRoom({ call, backend, name }: ToolUse): void {
    const { approvalBytes, approvalsPerPrincipal } = backend.limits();
    if (name.length > NAME_CHARACTERS)
      throw new GatewayError(
        "params_invalid",
        `A tool that needs approval has a name of ${NAME_CHARACTERS} characters at most.`,
      );
    if (argumentsOf(call).length > approvalBytes) {
      const problem = `The call needs approval, and its arguments are longer than the ${approvalBytes} bytes that the owner can be shown.`;
      throw new GatewayError("body_too_large", problem, { remedy: "Send less, or raise limits.approvalBytes." });
    }
    const open = this.approvals.open.filter(({ principal }) => principal === call.caller.principal).length;
    if (open >= approvalsPerPrincipal) {
      const problem = `You have ${open} calls that wait for approval, which is the limit (limits.approvalsPerPrincipal).`;
      throw new GatewayError("quota_exceeded", problem, {
        remedy: "Send this one when the owner has decided on those.",
      });
    }
    call.budget?.requireRoom();
  }
}
