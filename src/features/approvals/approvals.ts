import { setImmediate as yieldTurn } from "node:timers/promises";
import type { Host } from "../../host/host.js";
import { compactJson, legible } from "../../json/legible.js";
import { identityOf } from "../../protocol/caller.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import { type Draft, LedgerError } from "../../storage/ledger/ledger.js";
import type { ApprovalList, ApprovalRow, Ruling } from "./format.js";
import { HeldArguments } from "./held-arguments.js";
import { APPROVALS, type Approval, DECISION_MS, entryOf, keyOf, SEALED_ARGUMENTS } from "./records.js";

/** A longer client id is a seal from the login, which tells a reader nothing and could fill the screen. */
const CLIENT_CHARACTERS = 80;
/** A slice of text that takes a few milliseconds to escape. With the `u` flag, it splits no pair of surrogates. */
const SLICE = /.{1,32768}/gsu;

export interface Decided extends ApprovalRow {
  /** `ended` is an approval that the owner has taken back. */
  readonly outcome: "approved" | "denied" | "ended";
  /** Why the ledger does not have it, if it does not. A denial holds in this process all the same. */
  readonly unsaved?: LedgerError;
}

/** What the owner is asked, and what they decide. */
export class Approvals {
  readonly held: HeldArguments;

  constructor(readonly host: Pick<Host, "ledger" | "secrets" | "address" | "grants">) {
    this.held = new HeldArguments(host.ledger, host.secrets);
  }

  /** Redis has a ledger for each public URL already. */
  get gateway(): string {
    return this.host.ledger.shared ? "" : this.host.address.url;
  }

  /** As far as this process has read the ledger, and oldest first. */
  get all(): Approval[] {
    const all = [...this.host.ledger.peekAll(APPROVALS).values()].flatMap((entry) => this.live(entry) ?? []);
    return all.sort((a, b) => a.created - b.created);
  }

  get open(): Approval[] {
    return this.all.filter(this.isOpen);
  }

  /** A record counts only while its grant lasts, so nothing has to delete it when that ends. */
  live(entry: { readonly value: Approval } | undefined): Approval | undefined {
    const approval = entry?.value;
    return approval?.gateway === this.gateway && !this.host.grants.hasEnded(approval.grant) ? approval : undefined;
  }

  readonly isOpen = ({ id, state }: Approval): boolean => state === "open" && this.held.has(id);

  async list(): Promise<ApprovalList> {
    await this.host.ledger.refresh();
    const { all } = this;
    const given = all.filter(({ state }) => state === "approved").map(rowOf);
    return {
      open: all.filter(this.isOpen).map(rowOf),
      unspent: given.filter(({ covers }) => covers === "call"),
      standing: given.filter(({ covers }) => covers !== "call"),
    };
  }

  /** An open request's arguments, whole, as one line of JSON in which every character shows as itself. */
  async argumentsOf(id: string): Promise<string> {
    const text = this.held.read(id);
    if (text === undefined) throw notOpen(id);
    const slices: string[] = [];
    for (const [slice] of compactJson(text).matchAll(SLICE)) {
      slices.push(legible(slice));
      await yieldTurn();
    }
    return slices.join("");
  }

  /** Of two decisions on one request, the first counts and the second is refused. */
  async decide(ruling: Ruling): Promise<Decided> {
    let decided: Decided | undefined;
    const edit = (draft: Draft): Decided => {
      decided = this.#rule(draft, ruling);
      return decided;
    };
    try {
      return await this.host.ledger.change(APPROVALS.name, edit, { insist: !ruling.approve });
    } catch (error) {
      if (!(error instanceof LedgerError) || !decided || (ruling.approve && !error.uncertain)) throw error;
      return { ...decided, unsaved: error };
    }
  }

  #rule(draft: Draft, { id, approve, forMs, server }: Ruling): Decided {
    const current = this.all.find((each) => each.id === id);
    if (current?.state === "approved" && !approve) {
      draft.set(APPROVALS, keyOf(current, current.covers), null);
      return { ...rowOf(current), outcome: "ended" };
    }
    if (!current || !this.isOpen(current)) throw notOpen(id);
    const standingMs = approve ? forMs : undefined;
    const covers = standingMs === undefined ? "call" : server ? "server" : "tool";
    const expires = Date.now() + (standingMs ?? DECISION_MS);
    const next: Approval = { ...current, state: approve ? "approved" : "denied", covers, expires };
    const key = keyOf(next, covers);
    // The calls that wait on these requests wake, and find the decision.
    for (const covered of this.open.filter((each) => keyOf(each, covers) === key)) {
      draft.set(APPROVALS, keyOf(covered, "call"), null);
      draft.set(SEALED_ARGUMENTS, covered.id, null);
    }
    draft.set(APPROVALS, key, entryOf(next));
    return { ...rowOf(next), outcome: approve ? "approved" : "denied" };
  }
}

export function rowOf(approval: Approval): ApprovalRow {
  const { id, principal, grant, clientId = null, server, name, covers, state, cancelled, waitsUntil = 0 } = approval;
  const { issuer, subject } = identityOf(principal);
  const client = (grant?.client ?? (clientId !== null && clientId.length <= CLIENT_CHARACTERS && clientId)) || null;
  const agent =
    state !== "open" ? undefined : cancelled ? "cancelled" : waitsUntil > Date.now() ? "waiting" : "stopped";
  const times = {
    created: new Date(approval.created).toISOString(),
    expires: new Date(approval.expires).toISOString(),
  };
  return { id, subject, issuer, clientId, client, server, name, covers, agent, ...times };
}

function notOpen(id: string): GatewayError {
  const problem = `no request ${quote(id)} is open. It may have been decided or have lapsed, or its caller's access has ended.`;
  return new GatewayError("route_unknown", problem, { remedy: "gatehouse approvals lists the open ones." });
}
