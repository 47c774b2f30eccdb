import * as z from "zod";
import { legible } from "../../json/legible.js";
import { type Action, change, query } from "../../owner/actions.js";
import { GatewayError, quote, SetupError } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import { LedgerError } from "../../storage/ledger/ledger.js";
import type { ApprovalRow, Approvals, Decided, OpenRow, Ruling } from "./approvals.js";

export type ApprovalActions = {
  approvals: Action<void, { open: OpenRow[]; standing: ApprovalRow[] }>;
  approvalCards: Action<void, { open: ApprovalRow[]; standing: ApprovalRow[] }>;
  approvalArguments: Action<{ id: string }, { arguments: string }>;
  decide: Action<Ruling, Decided>;
};

export function approvalActions(approvals: Approvals, log: Log): ApprovalActions {
  return {
    approvals: query({ run: () => approvals.listWithArguments() }),
    approvalCards: query({
      route: "GET /api/approvals",
      async run() {
        const { open, standing } = await approvals.list();
        return { open: open.map(legibleRow), standing: standing.map(legibleRow) };
      },
    }),
    approvalArguments: query({
      route: "GET /api/approvals/:id",
      input: z.object({ id: z.string() }),
      async run({ id }) {
        const text = await approvals.argumentsOf(id);
        if (text === undefined) throw notOpen(id);
        return { arguments: text };
      },
    }),
    decide: change({
      route: "POST /api/approvals/:id",
      input: z.object({ id: z.string(), approve: z.boolean(), forMs: z.number().optional() }),
      widens: ({ approve }) => approve,
      async run(ruling, { role, ...who }) {
        const { open, standing } = await approvals.list();
        if (![...open, ...standing].some(({ id }) => id === ruling.id)) throw notOpen(ruling.id);
        const decided = await approvals.decide(ruling).catch((error: unknown) => {
          if (error instanceof LedgerError || !(error instanceof SetupError)) throw error;
          throw new GatewayError("params_invalid", "Nothing was decided:", { remedy: error.message });
        });
        log.info({ ...decisionOf(decided), ...who }, "the owner has decided on a call");
        return decided;
      },
      audit: (decided) => ({ event: "approval", ...decisionOf(decided) }),
    }),
  };
}

export function fieldsOf({ id, issuer, subject, server, name }: ApprovalRow): object {
  return { approvalId: id, issuer, subject, server, name };
}

function decisionOf({ outcome, standing, ...row }: Decided): object {
  return { ...fieldsOf(row), outcome, until: standing ? row.expires : undefined };
}

function legibleRow({ subject, clientId, name, ...row }: ApprovalRow): ApprovalRow {
  return { ...row, subject: legible(subject), clientId: clientId && legible(clientId), name: legible(name) };
}

function notOpen(id: string): GatewayError {
  return new GatewayError(
    "route_unknown",
    `no request ${quote(id)} is open. It may have been decided, or have lapsed.`,
    {
      remedy: "gatehouse approvals lists the open ones.",
    },
  );
}
