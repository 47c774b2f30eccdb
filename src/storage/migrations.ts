import { readFile, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { parseObject } from "../json/parse-object.js";
import { sha256, sha256Hex } from "../platform/sha256.js";
import { type Grant, identityOf } from "../protocol/caller.js";
import { messageOf } from "../protocol/errors.js";
import { type Draft, type Entry, type Import, LedgerError, lastingKind, perishableKind } from "./ledger/ledger.js";
import type { RedisJournal } from "./ledger/redis-journal.js";

// What releases 0.1 and 0.2 stored is copied into the ledger when that is first opened, and a gateway then deletes the
// old files. Both the old shapes and the new are spelt out here, so that no other code knows the old.

/** A record of format 1. */
interface OldRecord extends Entry<unknown> {
  readonly kind: string;
  readonly key: string;
}

interface Source {
  readonly name: string;
  /** Stands for its content. */
  readonly id: string;
  readonly records: readonly OldRecord[];
  remove(): Promise<unknown>;
}

const OLD_HASH_SECONDS = 24 * 3600;
const REMEDY = "Restore it from a backup, or delete it, which signs every client out.";

/** Keeps what was imported from coming back, if its source could not be deleted. */
const IMPORTED = lastingKind<true>("imported");

export async function importFromHome(home: string, serving: boolean): Promise<Import | undefined> {
  // 0.2 noted there which servers needed a process for each caller, as all now get.
  if (serving) await rm(join(home, "isolation"), { recursive: true, force: true }).catch(() => {});
  const sources = await Promise.all([
    fileSource(join(home, "revoked.jsonl"), readRevocations),
    fileSource(join(home, "ledger.json"), readLedger),
  ]);
  return importOf(
    sources.filter((source) => source !== undefined),
    serving,
  );
}

export async function importFromRedis(
  journal: RedisJournal,
  channel: string,
  serving: boolean,
): Promise<Import | undefined> {
  const hash = `${channel}:ledger`;
  const fields = await journal.scan(hash, "*/*");
  const records: OldRecord[] = [];
  for (const [field, text] of fields) {
    const entry = parseObject(text);
    if (!entry) throw new LedgerError(`The ledger ${hash} in Redis is damaged. ${REMEDY}`, { damaged: true });
    const [kind = ""] = field.split("/");
    records.push({ value: undefined, ...entry, kind, key: field.slice(kind.length + 1) });
  }
  // Replicas of 0.2 that still run would take a missing hash for one with no revocations.
  const remove = (): Promise<unknown> =>
    journal.run((redis) => Promise.all([hash, `${hash}:expiries`].map((key) => redis.expire(key, OLD_HASH_SECONDS))));
  return importOf(
    records.length > 0 ? [{ name: hash, id: sha256Hex([...fields].sort().join()), records, remove }] : [],
    serving,
  );
}

/** A command may run beside a gateway of the earlier release, so only one that is `serving` takes over for good. */
function importOf(sources: readonly Source[], serving: boolean): Import | undefined {
  if (sources.length === 0) return undefined;
  return {
    add(draft) {
      const isNew = (key: string): boolean => !draft.get(IMPORTED, key);
      for (const { name, id, records } of sources) {
        if (isNew(id)) for (const record of records) convert(record, draft);
        if (serving && isNew(name)) takeOver(records, draft);
        for (const key of (serving ? [id, name] : [id]).filter(isNew)) draft.set(IMPORTED, key, { value: true });
      }
    },
    done: () => Promise.allSettled(serving ? sources.map(({ remove }) => remove()) : []),
  };
}

function convert({ kind, key, value, expires }: OldRecord, draft: Draft): void {
  const add = (name: string, newKey: string, newValue: unknown): void => {
    const earlier = Object(draft.get(lastingKind(name), newKey));
    // A sign-in that only the earlier release has served may have been refreshed there since.
    if (earlier.value === undefined || earlier.value.unbound?.length === 2)
      draft.set(lastingKind(name), newKey, { value: newValue, expires });
  };
  const { owner, pending, resource = null, byOwner, ...kept } = Object(value);
  if (kind === "client") add(kind, key, value);
  else if (kind === "revoked-id") add(kind, key, { subject: byOwner?.subject });
  else if (kind === "revoked-subject") add(kind, `${value} ${key}`, { subject: key, at: value });
  else if (kind === "token")
    add("grant", key, { ...kept, kind: owner ? "owner" : kind, resource, unbound: ["bearer"] });
  else if (kind === "sign-in" && !pending)
    add("grant", key, { ...kept, kind, resource, unbound: ["bearer", "refresh"] });
}

/** A gateway of the earlier release spends and changes these, so they are taken only once, when it has been replaced. */
function takeOver(records: readonly OldRecord[], draft: Draft): void {
  for (const { kind, key, value, expires } of records) {
    if (kind === "invitation") draft.set(perishableKind(kind), key, { value, expires });
    if (kind === "pins" && !draft.get(lastingKind(kind), key)) draft.set(lastingKind(kind), key, { value });
  }
  convertApprovals(records, draft);
}

interface OldApproval {
  readonly state: "open" | "approved" | "standing" | "denied" | "told";
  readonly principal: string;
  readonly clientId?: string;
  readonly toolDigest: string;
  readonly argumentsDigest: string;
  readonly created: number;
  readonly expires: number;
}

/** The owner's decisions are kept where their grant can be told. An open request comes back with its next call. */
function convertApprovals(records: readonly OldRecord[], draft: Draft): void {
  for (const { kind, value } of records) {
    if (kind !== "approval") continue;
    const { gateway, approvals } = value as { gateway: string; approvals: OldApproval[] };
    for (const old of approvals.filter(({ state }) => state !== "open" && state !== "told")) {
      const [grant, ...others] = grantsThatAsked(old, records);
      if (grant === undefined || others.length > 0) continue;
      const standing = old.state === "standing";
      const what = standing ? [old.toolDigest] : [old.toolDigest, old.argumentsDigest];
      const terms = standing ? { state: "approved", covers: "tool" } : { covers: "call" };
      const entry = {
        value: { ...old, ...terms, gateway, grant: grant ?? undefined, serverDigest: "" },
        expires: old.expires,
      };
      draft.set(perishableKind(kind), JSON.stringify([gateway, grant?.id ?? "", old.principal, ...what]), entry);
    }
  }
}

/** An approval of format 1 names a subject and a client, which more than one grant may have. Null is `--no-auth`. */
function grantsThatAsked(
  { principal, clientId, created }: OldApproval,
  records: readonly OldRecord[],
): (Grant | null)[] {
  const { issuer, subject } = identityOf(principal);
  if (issuer === "") return [null];
  if (issuer !== "urn:gatehouse:embedded") {
    const client = clientId ?? null;
    return [{ id: sha256(JSON.stringify([principal, client])).slice(0, 22), subject, client, issuedAt: created }];
  }
  return records.flatMap(({ kind, key, value, expires = Infinity }) => {
    const held = Object(value);
    if (held.subject !== subject || held.created > created || expires < created || held.owner || held.pending)
      return [];
    const fits =
      clientId === undefined ? kind === "token" : kind === "sign-in" && held.clientIdHash === sha256(clientId);
    return fits ? { id: key, subject, client: held.client, issuedAt: held.created, recorded: true } : [];
  });
}

async function fileSource(file: string, read: (text: string) => OldRecord[]): Promise<Source | undefined> {
  try {
    const text = new TextDecoder().decode(await readFile(file));
    const remove = (): Promise<unknown> => rm(file).then(() => rm(`${file}.lock`, { recursive: true, force: true }));
    return { name: basename(file), id: sha256Hex(text), records: read(text), remove };
  } catch (error) {
    // A service account's home may be /dev/null.
    if (["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw new LedgerError(`${file} cannot be read: ${messageOf(error)}`, { damaged: true });
  }
}

function readLedger(text: string): OldRecord[] {
  const { version, id, sha256: checksum, records } = parseObject(text) ?? {};
  if (version === 1 && Array.isArray(records) && checksum === sha256Hex(JSON.stringify([id, records]))) return records;
  throw new Error(`it is damaged. ${REMEDY}`);
}

function readRevocations(text: string): OldRecord[] {
  return text.split("\n").flatMap((line, index) => {
    if (line.trim() === "") return [];
    const { version, id, subject, at } = parseObject(line) ?? {};
    const time = typeof at === "string" ? Date.parse(at) : Number.NaN;
    const records = [
      ...(typeof id === "string" ? [{ kind: "revoked-id", key: id, value: {} }] : []),
      ...(typeof subject === "string" ? [{ kind: "revoked-subject", key: subject, value: time }] : []),
    ];
    if (version === 1 && !Number.isNaN(time) && records.length > 0) return records;
    throw new Error(`line ${index + 1} is damaged. Repair or remove it.`);
  });
}
