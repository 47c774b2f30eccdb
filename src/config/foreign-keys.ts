import { PROCESS_KEYS, remoteSchema } from "../features/remote/settings.js";
import { isOwnSandbox } from "../features/sandbox/settings.js";
import { KINDS } from "../protocol/methods.js";
import { RESTRICTING_KEYS } from "./client-restrictions.js";
import { limitsSchema } from "./limits-schema.js";
import { type Diagnostics, formatPath, isRecord, type Located } from "./located.js";
import { variableOf } from "./names.js";
import { ruleSchema } from "./policy-schema.js";
import { fileSchema } from "./schema.js";
import { serverSchema } from "./server-schema.js";
import { nearest } from "./spelling.js";

// The file is shared with other programs, so the top level and a server's entry may hold keys that are not ours.
// Those are skipped. One that looks like ours is refused, since skipping a misspelt `policy` would allow everything.

type Level = "top" | "server" | "remote";

const OWN: Readonly<Record<Level, readonly string[]>> = {
  top: Object.keys(fileSchema.shape),
  server: Object.keys(serverSchema.shape),
  remote: Object.keys(remoteSchema.shape),
};

/** Keys of other programs that are close enough to ours to pass for a slip. */
const LOOKALIKES: Readonly<Record<Level, readonly string[]>> = {
  top: ["oauth", "ide"],
  server: ["oauth", "source", "settings", "remote", "version", "dev", "comment", "_comment", "comments"],
  remote: ["auth", "scopes", "environment", ...Object.keys(PROCESS_KEYS)],
};

const FOREIGN_SANDBOX =
  'Skipped: this is taken to be another program\'s value. It confines only a server that has "sandboxEnabled". Ours is "minimal", or a server\'s lists.';

/** Words that people reach for, and the key that does the job. */
const SYNONYMS = new Map([
  ["rules", "policy"],
  ["acl", "policy"],
  ["auditLog", "audit"],
  ["rateLimit", "limits"],
  ["allowedHosts", "allowHost"],
  ["allowedOrigins", "allowOrigin"],
  ["issuerUrl", "issuer"],
  ["tls", "tlsCert"],
  ["redis", "redisUrl"],
  ["idleTimeout", "idle"],
  ["idleTime", "idle"],
  ["arguments", "args"],
  ["environment", "env"],
]);

/** The keys whose loss would let callers in. */
const GUARDS = ["policy", "revoked"];

/** Keys that clients have too, with values of their own. */
const SHARED_KEYS = ["logLevel", "version", "auth", "login"];

const LIMITS = Object.keys(limitsSchema.shape);
const NOT_IN_FILE = ["secret", "previousSecret", "introspectionSecret"];
const CANDIDATES = [...OWN.top, ...OWN.server, ...LIMITS, ...NOT_IN_FILE, ...SYNONYMS.keys()];

/** The remedy for a key that seems to be meant for the gateway; undefined for a key of another program. */
function correction(key: string, level: Level): string | undefined {
  if (LOOKALIKES[level].includes(key) || (level === "remote" && LOOKALIKES.server.includes(key))) return undefined;
  const near = CANDIDATES.includes(key)
    ? key
    : (nearest(key, [...OWN[level], ...GUARDS]) ?? nearest(key, CANDIDATES, 1));
  if (near === undefined) return undefined;
  const meant = SYNONYMS.get(near) ?? near;
  if (OWN[level].includes(meant)) return `Did you mean "${meant}"?`;
  if (NOT_IN_FILE.includes(meant)) return `Set the variable ${variableOf(meant)} instead.`;
  if (LIMITS.includes(meant)) return `"${meant}" belongs in "limits", at the top level.`;
  return `"${meant}" belongs ${level === "top" ? "in a server's entry" : "at the top level"}.`;
}

function isRule(value: unknown): boolean {
  if (!isRecord(value) || !KINDS.some((kind) => kind in value)) return false;
  return Object.keys(value).every((key) => Object.hasOwn(ruleSchema.shape, key));
}

/** Finds a policy by its shape, whatever it is called and however deep it lies. */
function rulesIn(given: Located): Located[] {
  if (Array.isArray(given.value)) return given.value.some(isRule) ? [given] : [];
  return [...given.members().values()].flatMap(rulesIn);
}

/** A misplaced brace or a name of the user's own can get the policy skipped, and so allow everything. */
export function refuseBuriedGuards(skipped: Located, diagnostics: Diagnostics): void {
  const refuse = (buried: Located, meant: string): void =>
    diagnostics.error(buried, `This would be skipped. It belongs at the top level, as "${meant}".`);
  for (const [key, member] of skipped.members()) {
    const meant = nearest(key, GUARDS);
    if (meant) refuse(member, meant);
  }
  for (const rules of rulesIn(skipped)) refuse(rules, "policy");
}

/**
 * Our members of a client's settings file. Of its many keys some are near ours or the same, as `audio` and `logLevel`
 * are, so here only a slip for a guard is refused, and a value that is not of our kind is the client's.
 */
export function ownSettings(file: Located, serversKey: unknown, diagnostics: Diagnostics): Map<string, Located> {
  const skipped: string[] = [];
  const own = [...file.members()].filter(([key, member]) => {
    const isClients = SHARED_KEYS.includes(key) && !fileSchema.shape[key as "version"].safeParse(member.value).success;
    if ((OWN.top.includes(key) && !isClients) || nearest(key, GUARDS)) return true;
    if (key === serversKey) return false;
    refuseBuriedGuards(member, diagnostics);
    if (!RESTRICTING_KEYS.includes(key)) skipped.push(formatPath([key]));
    return false;
  });
  if (skipped.length > 0) diagnostics.notice(file, `Skipped the other program's settings: ${skipped.join(", ")}.`);
  return ownMembers(file.with(Object.fromEntries(own.map(([key, { value }]) => [key, value]))), "top", diagnostics);
}

/** The members that are the gateway's own. Each of the others gets a notice or an error. */
export function ownMembers(given: Located, level: Level, diagnostics: Diagnostics): Map<string, Located> {
  const members = given.members();
  for (const [key, member] of members) {
    if (key === "sandbox" && !isOwnSandbox(member.value)) {
      members.delete(key);
      refuseBuriedGuards(member, diagnostics);
      diagnostics.notice(member, FOREIGN_SANDBOX);
    }
    if (OWN[level].includes(key)) continue;
    members.delete(key);
    const isRead = level === "top" && RESTRICTING_KEYS.includes(key);
    const remedy = isRead ? undefined : correction(key, level);
    if (remedy) diagnostics.error(member, `Gatehouse has no such key here. ${remedy}`);
    else refuseBuriedGuards(member, diagnostics);
    const notice = isRead
      ? "Of this key of another program, only the servers and tools that it forbids are read."
      : "Skipped: Gatehouse has no such key, so it is taken to be another program's.";
    diagnostics.notice(member, notice);
  }
  return members;
}
