import { shareRevocation } from "../auth/tokens/access-records.js";
import { type RevocationTarget, revocationFile, revoke } from "../auth/tokens/revocation-file.js";
import { Revocations } from "../auth/tokens/revocations.js";
import { messageOf } from "../protocol/errors.js";
import { SILENT_LOG } from "../protocol/log.js";
import { openStorage, type StorageSettings } from "../storage/storage.js";
import { listAccess } from "./access-list.js";
import { ControlClient } from "./control-client.js";
import type { AccessRow } from "./status-format.js";

/** A gateway that is stuck must not hold up a revocation for long. */
const WAIT_MS = 3000;

export interface Revocation {
  /** The id of an outside issuer's subject stands for that subject. */
  readonly target: RevocationTarget;
  /** How many rows of `access` it ends, if they could be read. */
  readonly matched: number | undefined;
  /** Where it is recorded. */
  readonly places: readonly string[];
  /** Why it has not reached the other replicas yet. */
  readonly unshared?: string | undefined;
}

/** Who is told of a revocation: each gateway that runs, or else the ledger itself. */
interface Recipient {
  rows(): Promise<AccessRow[]>;
  /** Says whether Redis has it. */
  apply(target: RevocationTarget): Promise<boolean>;
  close?(): Promise<void>;
}

/** Revokes in the home's `revoked.jsonl`, which needs no gateway, and in Redis where there is one. */
export async function revokeAccess(
  settings: StorageSettings,
  given: RevocationTarget,
  port?: number,
): Promise<Revocation> {
  const { home, redisUrl } = settings;
  const gateways = await ControlClient.all(home, port, WAIT_MS);
  const direct = gateways.length === 0 || redisUrl !== undefined;
  const recipients = [...gateways.map(throughGateway), ...(direct ? [await throughLedger(settings)] : [])];
  try {
    const lists = await Promise.all(recipients.map(({ rows }) => rows().catch(() => undefined)));
    const rows = lists.flatMap((list) => list ?? []);
    const outside = rows.find(({ id, kind }) => kind === "subject" && "id" in given && id === given.id);
    const target = outside ? { subject: outside.subject } : given;
    const hits = rows.filter((row) => ("id" in target ? row.id === target.id : row.subject === target.subject));
    const matched = lists.some(Boolean) ? new Set(hits.map(({ id }) => id)).size : undefined;

    const places: string[] = [];
    try {
      revoke(home, target);
      places.push(revocationFile(home));
    } catch (error) {
      // A replica's home may be read-only, and then Redis is enough.
      if (redisUrl === undefined || !(await recipients.at(-1)?.apply(target))) throw error;
      return { target, matched, places: ["Redis"] };
    }
    const outcomes = await Promise.allSettled(recipients.map(({ apply }) => apply(target)));
    if (outcomes.some((outcome) => outcome.status === "fulfilled" && outcome.value)) places.push("Redis");
    const failure = outcomes.find((outcome) => outcome.status === "rejected");
    return { target, matched, places, unshared: failure && messageOf(failure.reason) };
  } finally {
    await recipients.at(-1)?.close?.();
  }
}

function throughGateway(gateway: ControlClient): Recipient {
  return { rows: () => gateway.ask("access"), apply: () => gateway.ask("applyRevocations") };
}

async function throughLedger(settings: StorageSettings): Promise<Recipient> {
  const { home } = settings;
  const { ledger, close } = await openStorage(settings, SILENT_LOG);
  const revocations = new Revocations({ home, ledger, revoked: { tokens: [], subjects: [] }, log: SILENT_LOG });
  await revocations.ready;
  revocations.close();
  return {
    rows: () => listAccess({ home, ledger, revocations }),
    async apply(target) {
      if (ledger.shared) await shareRevocation(ledger, target, Date.now());
      return ledger.shared;
    },
    close,
  };
}
