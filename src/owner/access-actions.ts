import * as z from "zod";
import { type IssuedToken, recordToken, shareRevocation } from "../auth/tokens/access-records.js";
import { type RevocationTarget, revocationFile, revoke } from "../auth/tokens/revocation-file.js";
import { GatewayError, messageOf } from "../protocol/errors.js";
import { accessTo, type Running } from "./access-list.js";
import { type Action, type ActionContext, change, query } from "./actions.js";
import type { AccessRow } from "./status-format.js";

export interface Revocation {
  /** The id of an outside issuer's subject stands for that subject. */
  readonly target: RevocationTarget;
  /** The rows of `access` that it ends, if they could be read. */
  readonly matched: readonly AccessRow[] | undefined;
  /** Where it is recorded. */
  readonly places: readonly string[];
  /** Why it has not reached the other replicas yet. */
  readonly unshared?: string | undefined;
}

export type AccessActions = {
  access: Action<void, AccessRow[]>;
  revoke: Action<RevocationTarget, Revocation>;
  recordToken: Action<IssuedToken, void>;
};

/** These work with no gateway running too. */
export function accessActions(context: ActionContext, running?: Running): AccessActions {
  return {
    access: query({ route: "GET /api/access", run: () => accessTo(context, running) }),
    revoke: change({
      route: "DELETE /api/access/:id",
      input: z.union([z.object({ id: z.string() }), z.object({ subject: z.string() })]),
      async run(target, { tokenId }) {
        const rows = await accessTo(context, running).catch(() => undefined);
        // The page offers only rows, so there an unknown id is a list that has gone stale.
        if (tokenId !== undefined && rows && !rows.some((row) => matches(row, target))) {
          const problem = "No sign-in or token has that id. It may have expired or been revoked.";
          throw new GatewayError("route_unknown", problem, { remedy: "Look at the list again." });
        }
        return revokeAccess(context, target, rows);
      },
      audit: ({ matched }, target) => ({ event: "revocation", subject: matched?.[0]?.subject, ...target }),
    }),
    recordToken: change({
      input: z.custom<IssuedToken>(),
      run: (token) => recordToken(context.ledger, token),
      audit: (_result, { id, value: { subject, scopes, owner } }) => ({ event: "token", id, subject, scopes, owner }),
    }),
  };
}

/** Revokes in the home's `revoked.jsonl`, and in Redis where there is one. */
async function revokeAccess(
  { settings, ledger, revocations }: ActionContext,
  given: RevocationTarget,
  rows: readonly AccessRow[] | undefined,
): Promise<Revocation> {
  const { home } = settings();
  const outside = rows?.find((row) => row.kind === "subject" && matches(row, given));
  const target = outside ? { subject: outside.subject } : given;
  const matched = rows?.filter((row) => matches(row, target));
  try {
    revoke(home, target);
  } catch (error) {
    // A replica's home may be read-only, and then Redis is enough.
    if (!ledger.shared) throw error;
    await shareRevocation(ledger, target, Date.now());
    return { target, matched, places: ["Redis"] };
  }
  const unshared = await revocations.refresh().then(() => undefined, messageOf);
  return {
    target,
    matched,
    places: [revocationFile(home), ...(ledger.shared && !unshared ? ["Redis"] : [])],
    unshared,
  };
}

function matches(row: AccessRow, target: RevocationTarget): boolean {
  return "id" in target ? row.id === target.id : row.subject === target.subject;
}
