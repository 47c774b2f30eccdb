import * as z from "zod";
import type { Host } from "../../host/host.js";
import { legible } from "../../json/legible.js";
import { type Action, change, query } from "../../owner/actions.js";
import type { AuditEntry } from "../../owner/events.js";
import type { Approvals, Decided } from "./approvals.js";
import type { ApprovalList, ApprovalRow, Ruling } from "./format.js";

const YEAR_MS = 365 * 24 * 3_600_000;
const SPAN = "An approval can hold for a time between a second and a year";

const ruling = z
  .object({
    id: z.string(),
    approve: z.boolean(),
    forMs: z.int(SPAN).min(1000, SPAN).max(YEAR_MS, SPAN).optional(),
    server: z.boolean().optional(),
  })
  .refine(({ server, forMs }) => !server || forMs !== undefined, { path: ["server"], error: "It needs forMs" });

export type ApprovalActions = {
  approvals: Action<void, ApprovalList>;
  approvalCards: Action<void, ApprovalList>;
  approvalArguments: Action<{ id: string }, { arguments: string }>;
  decide: Action<Ruling, Omit<Decided, "unsaved"> & { unsaved?: string | undefined }>;
};

export function approvalActions(approvals: Approvals, { log, events }: Host): ApprovalActions {
  return {
    approvals: query({ run: () => approvals.list() }),
    approvalCards: query({
      route: "GET /api/approvals",
      async run() {
        const { open, unspent, standing } = await approvals.list();
        return { open: open.map(legibleRow), unspent: unspent.map(legibleRow), standing: standing.map(legibleRow) };
      },
    }),
    // One request at a time, so that no answer is large enough to hold up the callers.
    approvalArguments: query({
      route: "GET /api/approvals/:id",
      input: z.object({ id: z.string() }),
      run: async ({ id }) => ({ arguments: await approvals.argumentsOf(id) }),
    }),
    decide: change({
      route: "POST /api/approvals/:id",
      input: ruling,
      widens: ({ approve }) => approve,
      async run(input, { by, tokenId }) {
        const { unsaved, ...decided } = await approvals.decide(input);
        if (unsaved && input.approve) {
          // The ledger undoes it, but another replica may have acted on it by then.
          events.emit("audit", { ...auditEntryOf(decided), uncertain: true, by, tokenId });
          throw unsaved;
        }
        log.info({ ...fieldsOf(decided), outcome: decided.outcome, by, tokenId }, "the owner has decided on a call");
        return { ...decided, unsaved: unsaved?.message };
      },
      audit: auditEntryOf,
    }),
  };
}

export function fieldsOf({ id, issuer, subject, server, name }: ApprovalRow): object {
  return { approvalId: id, issuer, subject, server, name };
}

function auditEntryOf({ outcome, ...row }: Omit<Decided, "unsaved">): AuditEntry {
  const standing = outcome === "approved" && row.covers !== "call" && { until: row.expires, covers: row.covers };
  return { event: "approval", ...fieldsOf(row), outcome, ...standing };
}

function legibleRow({ subject, clientId, client, name, ...row }: ApprovalRow): ApprovalRow {
  const names = { subject: legible(subject), name: legible(name) };
  return { ...row, ...names, clientId: clientId && legible(clientId), client: client && legible(client) };
}
