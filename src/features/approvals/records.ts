import type { Grant } from "../../protocol/caller.js";
import { type Entry, perishableKind } from "../../storage/ledger/ledger.js";
import type { ApprovalRow } from "./format.js";

// What the ledger holds of approvals. All of it is void if the store may have lost writes, such as that of a spending.

/** By `keyOf`. */
export const APPROVALS = perishableKind<Approval>("approval");
/** With Redis, an open request's arguments are sealed there for the other replicas, under the request's id. */
export const SEALED_ARGUMENTS = perishableKind<string>("approval-arguments");
/** A ticket lets one answer through to an approved call. Its value is the approval's id. */
export const TICKETS = perishableKind<string>("approval-ticket");

export const REQUEST_MS = 60 * 60_000;
/** How long a decision waits for its call. */
export const DECISION_MS = 10 * 60_000;

/** Who asks to call what. It holds no argument. */
export interface Ask {
  /** Keeps apart the gateways that share a home. */
  readonly gateway: string;
  readonly principal: string;
  /** The approval belongs to it, and ends with it. There is none with `--no-auth`. */
  readonly grant: Grant | undefined;
  readonly clientId: string | undefined;
  readonly server: string;
  readonly name: string;
  /** Each is equal for the same server, the same tool of it, and the same arguments. */
  readonly serverDigest: string;
  readonly toolDigest: string;
  /** It is keyed, so that the arguments cannot be guessed from it. */
  readonly argumentsDigest: string;
}

/** A call that was put to the owner, and what has become of it. */
export interface Approval extends Ask {
  readonly id: string;
  readonly state: "open" | "approved" | "denied";
  readonly covers: ApprovalRow["covers"];
  readonly denialDelivered?: true;
  /** When the last call that joined an open request stops waiting, unless it was `cancelled` before. */
  readonly waitsUntil?: number;
  readonly cancelled?: boolean;
  readonly created: number;
  readonly expires: number;
}

/** A call finds its request, and what stands for its tool or its server, by key. So each is one atomic step. */
export function keyOf(ask: Ask, covers: Approval["covers"]): string {
  const what = { call: [ask.toolDigest, ask.argumentsDigest], tool: [ask.toolDigest], server: [ask.serverDigest] };
  return JSON.stringify([ask.gateway, ask.grant?.id ?? "", ask.principal, ...what[covers]]);
}

export function entryOf(approval: Approval): Entry<Approval> {
  return { value: approval, expires: approval.expires };
}
