import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import type { NewGrant, RevocationTarget } from "../auth/grants.js";
import { usesEmbeddedIssuer } from "../auth/issuers/token-verifier.js";
import { GatewayError, messageOf } from "../protocol/errors.js";
import { listAccess, type Running } from "./access-list.js";
import { type Action, type ActionContext, change, query } from "./actions.js";
import type { AccessRow } from "./status-format.js";

export interface Revocation {
  /** The id of an outside issuer's subject stands for that subject. */
  readonly target: RevocationTarget;
  /** The rows of `access` that it ends, if the ledger could be read. */
  readonly matched: readonly AccessRow[] | undefined;
  /** Whether it ends a token that has been used here, though no row has its id. */
  readonly seen: boolean;
  /** Whether it is in Redis, or will be. */
  readonly shared: boolean;
  /** Why the ledger does not have it yet. */
  readonly unsaved?: string | undefined;
  /** Whether something keeps it until then: a running gateway, or the home. */
  readonly held: boolean;
  /** Whether there are other replicas, and no way to tell them. */
  readonly unreached: boolean;
}

/** What the ledger keeps of a token that has just been made. */
export interface IssuedToken {
  readonly id: string;
  readonly terms: NewGrant;
  readonly expires: number;
}

export type AccessActions = {
  access: Action<void, AccessRow[]>;
  revoke: Action<RevocationTarget, Revocation>;
  recordToken: Action<IssuedToken, void>;
};

/** These work with no gateway running too. */
export function accessActions(context: ActionContext, running?: Running): AccessActions {
  const { grants } = context;
  return {
    access: query({
      route: "GET /api/access",
      run: () => grants.refresh().then(() => listAccess(context, running)),
    }),
    revoke: change({
      route: "DELETE /api/access/:id",
      input: z.union([z.object({ id: z.string().min(1) }), z.object({ subject: z.string().min(1) })]),
      widens: () => false,
      async run(target, { tokenId }) {
        await grants.refresh().catch(() => {});
        const rows = listAccess(context, running);
        // The page offers only rows, so there an unknown id is a list that has gone stale.
        if (tokenId !== undefined && !rows.some((row) => matches(row, target))) {
          const problem = "No sign-in or token has that id. It may have expired or been revoked.";
          throw new GatewayError("route_unknown", problem, { remedy: "Look at the list again." });
        }
        return revoke(context, running, target, rows);
      },
      audit: ({ matched }, target) => ({ event: "revocation", subject: matched?.[0]?.subject, ...target }),
    }),
    recordToken: change({
      input: z.custom<IssuedToken>(),
      run: async ({ id, terms, expires }) => void (await grants.record(id, terms, expires, { insist: true })),
      audit(_result, { id, terms: { kind, subject, scopes, readOnly, only } }) {
        return { event: "token", id, subject, scopes, readOnly, only, owner: kind === "owner" || undefined };
      },
    }),
  };
}

async function revoke(
  { settings, ledger, grants }: ActionContext,
  running: Running | undefined,
  given: RevocationTarget,
  rows: readonly AccessRow[],
): Promise<Revocation> {
  const outside = rows.find((row) => row.kind === "subject" && matches(row, given));
  const target = outside ? { subject: outside.subject } : given;
  const seen = grants.seenBy(Infinity).some((grant) => {
    const named = "id" in target ? grant.tokenId === target.id : grant.subject === target.subject;
    return named && !grants.hasEnded(grant);
  });
  const unsaved = await grants.revoke(target).then(() => undefined, messageOf);
  if ("subject" in target && !usesEmbeddedIssuer(settings())) {
    // Other issuers date a token by the second, so one from the rest of this second would count as revoked.
    const nextSecond = Math.floor(grants.revokedAt(target.subject) / 1000) * 1000 + 1000;
    await sleep(Math.min(Math.max(nextSecond - Date.now(), 0), 1000) + 1);
  }
  const matched = ledger.ready ? rows.filter((row) => matches(row, target)) : undefined;
  const held = running !== undefined || grants.keptAtHome;
  const unreached = !ledger.shared && settings().advertiseUrl !== undefined;
  return { target, matched, seen, shared: ledger.shared, unsaved, held, unreached };
}

function matches(row: AccessRow, target: RevocationTarget): boolean {
  return "id" in target ? row.id === target.id : row.subject === target.subject;
}
