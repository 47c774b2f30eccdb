import { EventEmitter } from "node:events";
import type { PublicAddress } from "../../config/public-address.js";
import { legibleJson } from "../../json/legible.js";
import { identityOf } from "../../protocol/caller.js";
import { quote, SetupError } from "../../protocol/errors.js";
import type { Secrets } from "../../secrets/secret.js";
import type { Ledger } from "../../storage/ledger/ledger.js";
import { HeldArguments } from "./held-arguments.js";
import { type Approval, ApprovalStore } from "./records.js";

/** How long a request stays open, and how long a decision waits for its call. */
export const LAPSE_MS = 10 * 60_000;
const LONGEST_STANDING_MS = 365 * 24 * 60 * 60_000;

export interface Ruling {
  readonly id: string;
  readonly approve: boolean;
  /** Makes an approval cover every call of that tool by that principal, for this long. */
  readonly forMs?: number | undefined;
}

/** An approval as the owner sees it. Its texts are the caller's own. */
export interface ApprovalRow {
  readonly id: string;
  readonly subject: string;
  readonly issuer: string;
  readonly clientId: string | null;
  readonly server: string;
  readonly name: string;
  readonly created: string;
  readonly expires: string;
}

export interface OpenRow extends ApprovalRow {
  /** JSON text that is safe to show. */
  readonly arguments: string;
}

export interface Decided extends ApprovalRow {
  /** Whether it now covers every call of the tool. */
  readonly standing: boolean;
  /** `ended` is a standing approval that the owner has taken back. */
  readonly outcome: "approved" | "denied" | "ended";
}

interface ApprovalEvents {
  /** A call has brought this replica a request that it did not have. */
  opened: [ApprovalRow];
}

export interface ApprovalParts {
  readonly ledger: Ledger;
  readonly secrets: Secrets;
  readonly address: PublicAddress;
}

/** What the owner is asked, and what they decide. A method that cannot do its work rejects with a SetupError. */
export class Approvals extends EventEmitter<ApprovalEvents> {
  readonly store: ApprovalStore;
  readonly held: HeldArguments;

  constructor({ ledger, secrets, address }: ApprovalParts) {
    super();
    // Redis has a ledger for each public URL already.
    this.store = new ApprovalStore(ledger, () => (ledger.shared ? "" : address.url));
    this.held = new HeldArguments(ledger, secrets);
  }

  /** The requests that wait for a decision, and the approvals that hold for a time. The oldest come first. */
  async list(): Promise<{ open: ApprovalRow[]; standing: ApprovalRow[] }> {
    const all = await this.store.all();
    const standing = all.filter(({ state }) => state === "standing");
    return { open: all.filter(this.isOpen).map(rowOf), standing: standing.map(rowOf) };
  }

  async listWithArguments(): Promise<{ open: OpenRow[]; standing: ApprovalRow[] }> {
    const { open, standing } = await this.list();
    const rows: OpenRow[] = [];
    for (const row of open) {
      const given = await this.argumentsOf(row.id);
      if (given !== undefined) rows.push({ ...row, arguments: given });
    }
    return { open: rows, standing };
  }

  readonly isOpen = ({ id, state }: Approval): boolean => state === "open" && this.held.has(id);

  /** An open request's arguments, whole, as one line of JSON in which every character shows as itself. */
  async argumentsOf(id: string): Promise<string | undefined> {
    const text = await this.held.read(id);
    return text === undefined ? undefined : legibleJson(text);
  }

  /** Of two decisions on one request, the first counts and the second is refused. */
  async decide(ruling: Ruling): Promise<Decided> {
    const { id, forMs } = ruling;
    if (forMs !== undefined && !(Number.isInteger(forMs) && forMs >= 1000 && forMs <= LONGEST_STANDING_MS))
      throw new SetupError("an approval can hold for a time between a second and a year, such as 30m or 8h.");
    const found = (await this.store.all()).find((approval) => approval.id === id);
    if (!found) throw notOpen(id);
    let decided!: Decided;
    let covered: readonly Approval[] = [];
    await this.store.change(found.principal, (approvals) => {
      const current = approvals.find((approval) => approval.id === id);
      if (current?.state === "standing" && !ruling.approve) {
        decided = { ...rowOf(current), outcome: "ended", standing: false };
        return approvals.filter((each) => each !== current);
      }
      if (!current || !this.isOpen(current)) throw notOpen(id);
      const next = ruled(current, ruling);
      const standing = next.state === "standing";
      decided = { ...rowOf(next), outcome: ruling.approve ? "approved" : "denied", standing };
      covered = approvals.filter(
        (each) => each === current || (standing && each.state === "open" && each.toolDigest === next.toolDigest),
      );
      return [...approvals.filter((each) => !covered.includes(each)), next];
    });
    await Promise.all(covered.map((each) => this.held.erase(each.id)));
    return decided;
  }

  /** Takes back what was approved for principals whose access has been revoked. */
  async withdraw(matches: (principal: string) => boolean): Promise<void> {
    const principals = new Set((await this.store.all()).filter(grants).map(({ principal }) => principal));
    for (const principal of principals)
      if (matches(principal)) await this.store.change(principal, (all) => all.filter((each) => !grants(each)));
  }
}

export function rowOf({ id, principal, clientId, server, name, created, expires }: Approval): ApprovalRow {
  const { issuer, subject } = identityOf(principal);
  const times = { created: new Date(created).toISOString(), expires: new Date(expires).toISOString() };
  return { id, subject, issuer, clientId: clientId ?? null, server, name, ...times };
}

function ruled(approval: Approval, { approve, forMs }: Ruling): Approval {
  if (approve && forMs !== undefined) return { ...approval, state: "standing", expires: Date.now() + forMs };
  return { ...approval, state: approve ? "approved" : "denied", expires: Date.now() + LAPSE_MS };
}

function grants({ state }: Approval): boolean {
  return state === "approved" || state === "standing";
}

function notOpen(id: string): SetupError {
  return new SetupError(
    `no request ${quote(String(id))} is open. It may have been decided, or have lapsed. gatehouse approvals lists the open ones.`,
  );
}
