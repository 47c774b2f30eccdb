import { randomUUID } from "node:crypto";
import { digestOf } from "../../gateway/digests.js";
import { KeyedQueue } from "../../protocol/keyed-queue.js";
import { type Entries, type Ledger, perishableKind } from "../../storage/ledger/ledger.js";

/** One record for each principal, so that joining a request, the limit and spending are each one atomic step. */
const APPROVALS = perishableKind<Filed>("approval");
/** A ticket lets one answer through to an approved call. Its value is the approval's id. */
const TICKETS = perishableKind<string>("approval-ticket");

/** A call that was put to the owner, and what has become of it. It holds no argument. */
export interface Approval {
  readonly id: string;
  /** `told` is a denial that a caller has heard. `standing` covers every call of the tool. */
  readonly state: "open" | "approved" | "standing" | "denied" | "told";
  readonly principal: string;
  readonly clientId: string | undefined;
  readonly server: string;
  readonly name: string;
  /** Equal for calls of the same tool. */
  readonly toolDigest: string;
  /** Equal for the same arguments. It is keyed, so that they cannot be guessed from it. */
  readonly argumentsDigest: string;
  readonly created: number;
  readonly expires: number;
}

interface Filed {
  readonly gateway: string;
  readonly approvals: readonly Approval[];
}

/** Gives a principal's new approvals, or undefined to leave them. It may run again, and its last run counts. */
export type Edit = (approvals: readonly Approval[]) => readonly Approval[] | undefined;

/** Approvals as the ledger keeps them. Whatever has lapsed is absent. */
export class ApprovalStore {
  readonly #turns = new KeyedQueue();

  /** `gateway` keeps apart the gateways that have one ledger's file. */
  constructor(
    readonly ledger: Ledger,
    readonly gateway: () => string,
  ) {}

  async all(): Promise<Approval[]> {
    return this.#own(await this.ledger.list(APPROVALS));
  }

  async watch(listener: (approvals: Approval[]) => void): Promise<void> {
    this.ledger.watch(APPROVALS, () => listener(this.#own(this.ledger.peekAll(APPROVALS))));
  }

  /**
   * One principal's changes take turns, so that a flood of theirs holds up nobody else at the ledger.
   * `afterwards` is part of the turn.
   */
  async change(principal: string, edit: Edit, afterwards?: () => Promise<void>): Promise<void> {
    const gateway = this.gateway();
    const key = digestOf(JSON.stringify([gateway, principal]));
    const write = (): Promise<unknown> =>
      this.ledger
        .update(APPROVALS, key, (entry) => {
          const approvals = edit(entry?.value.approvals.filter(isCurrent) ?? []);
          if (!approvals) return undefined;
          const expires = approvals.reduce((latest, approval) => Math.max(latest, approval.expires), 0);
          return approvals.length === 0 ? null : { value: { gateway, approvals }, expires };
        })
        .then(afterwards);
    await this.#turns.run(key, write);
  }

  async issueTicket(approvalId: string, ttlMs: number, ticket: string = randomUUID()): Promise<string> {
    await this.ledger.update(TICKETS, ticket, () => ({ value: approvalId, expires: Date.now() + ttlMs }));
    return ticket;
  }

  /** Gives the approval's id, once. */
  async spendTicket(ticket: string): Promise<string | undefined> {
    return (await this.ledger.update(TICKETS, ticket, () => null))?.value;
  }

  #own(entries: Entries<Filed>): Approval[] {
    const gateway = this.gateway();
    const own = [...entries.values()].flatMap(({ value }) => (value.gateway === gateway ? value.approvals : []));
    return own.filter(isCurrent).sort((a, b) => a.created - b.created);
  }
}

function isCurrent({ expires }: Approval): boolean {
  return expires > Date.now();
}
