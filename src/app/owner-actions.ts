import { shareRevocation } from "../auth/tokens/access-records.js";
import { revoke } from "../auth/tokens/revocation-file.js";
import { legible } from "../json/legible.js";
import { accessTo } from "../owner/access-list.js";
import type { OwnerActions } from "../owner/owner-routes.js";
import type { ApprovalRow } from "../owner/status-format.js";
import { GatewayError, SetupError } from "../protocol/errors.js";
import { LedgerError } from "../storage/ledger/ledger.js";
import type { Parts } from "./parts.js";

/** Wires the status page's buttons to the running gateway. */
export function ownerActions(parts: Parts): OwnerActions {
  const { gateway, revocations, ledger, approvals, audit } = parts;
  return {
    whyRevoked(token) {
      if (revocations.problem !== undefined) throw new SetupError(`Every token is refused. ${revocations.problem}`);
      return revocations.why(token);
    },

    async approvals() {
      const { open, standing } = await (await approvals()).list();
      return { open: open.map(legibleRow), standing: standing.map(legibleRow) };
    },

    argumentsOf: async (id) => (await approvals()).argumentsOf(id),

    async decide(ruling, tokenId) {
      const { open, standing } = await (await approvals()).list();
      if (![...open, ...standing].some(({ id }) => id === ruling.id)) return false;
      await (await approvals()).decide(ruling, { by: "owner-token", tokenId }).catch((error: unknown) => {
        if (error instanceof LedgerError || !(error instanceof SetupError)) throw error;
        throw new GatewayError("params_invalid", "Nothing was decided:", { remedy: error.message });
      });
      return true;
    },

    access: () => accessTo(parts),

    async revoke(id, tokenId) {
      const row = (await accessTo(parts)).find((each) => each.id === id);
      if (!row) return false;
      const target = row.kind === "subject" ? { subject: row.subject } : { id };
      try {
        revoke(gateway.routes.settings.home, target);
      } catch (error) {
        // A replica's home may be read-only, and then Redis is enough.
        if (!ledger.shared) throw error;
        await shareRevocation(ledger, target, Date.now());
      }
      audit.record("revocation", { id, subject: row.subject, by: "owner-token", tokenId });
      await revocations.refresh();
      return true;
    },
  };
}

function legibleRow({ subject, clientId, name, ...row }: ApprovalRow): ApprovalRow {
  return { ...row, subject: legible(subject), clientId: clientId && legible(clientId), name: legible(name) };
}
