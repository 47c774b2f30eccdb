import { appendFileSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseObject } from "../../json/parse-object.js";
import { messageOf, SetupError } from "../../protocol/errors.js";
import { ABSENT, stampOf } from "../../storage/ledger/locked-file.js";

const VERSION = 1;

export type RevocationTarget = { readonly id: string } | { readonly subject: string };

export interface RevocationList {
  readonly ids: Set<string>;
  /** When each subject was last revoked. */
  readonly subjects: Map<string, number>;
}

export function revocationFile(home: string): string {
  return join(home, "revoked.jsonl");
}

/** Revokes one token, or all that a subject has been issued so far. */
export function revoke(home: string, target: RevocationTarget): void {
  const file = revocationFile(home);
  const what = "id" in target ? { id: target.id } : { subject: target.subject };
  if (!(what.id ?? what.subject)) throw new SetupError("The subject or token id to revoke is empty.");
  try {
    const text = textOf(file);
    parse(text);
    mkdirSync(home, { recursive: true, mode: 0o700 });
    const lineBreak = text === "" || text.endsWith("\n") ? "" : "\n";
    const line = JSON.stringify({ version: VERSION, ...what, at: new Date().toISOString() });
    // One appended line for each, so that commands run at the same time lose nothing.
    appendFileSync(file, `${lineBreak}${line}\n`, { mode: 0o600, flush: true });
  } catch (error) {
    throw new SetupError(`Cannot add to ${file}: ${messageOf(error)}`);
  }
}

export function readRevocations(file: string): RevocationList {
  return parse(textOf(file));
}

function textOf(file: string): string {
  return stampOf(file) === ABSENT ? "" : new TextDecoder().decode(readFileSync(file));
}

function parse(text: string): RevocationList {
  const list: RevocationList = { ids: new Set(), subjects: new Map() };
  for (const [index, line] of text.split("\n").entries()) {
    if (line.trim() === "") continue;
    const { version, id, subject, at } = parseObject(line) ?? {};
    if (typeof version === "number" && version > VERSION) {
      throw new Error(`line ${index + 1} has format ${version}, from a later release. Upgrade Gatehouse.`);
    }
    const time = typeof at === "string" ? Date.parse(at) : Number.NaN;
    if (version !== VERSION || Number.isNaN(time) || (typeof id !== "string" && typeof subject !== "string")) {
      throw new Error(`line ${index + 1} is damaged. Repair or remove it.`);
    }
    if (typeof id === "string") list.ids.add(id);
    if (typeof subject === "string") list.subjects.set(subject, Math.max(time, list.subjects.get(subject) ?? 0));
  }
  return list;
}
