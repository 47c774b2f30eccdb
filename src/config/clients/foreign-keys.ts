import { isRecord } from "../../json/parse-object.js";
import { KINDS } from "../../protocol/methods.js";
import type { Diagnostics } from "../diagnostics.js";
import { formatPath, type Located } from "../located.js";
import { variableOf } from "../names.js";
import { ruleSchema } from "../policy-schema.js";
import type { Schema } from "../schema.js";
import { nearest } from "../spelling.js";
import { type Shape, usageOf } from "../values.js";
import { RESTRICTING_KEYS } from "./restrictions.js";

// The file is shared with other programs, so the top level and a server's entry may hold keys that are not ours.
// Those are skipped. One that looks like ours is refused, since skipping a misspelt `policy` would allow everything.

type Level = "top" | "server" | "remote";

type Members = ReadonlyMap<string, Located>;

function shapeOf(level: Level, schema: Schema): Shape {
  return { top: schema.file, server: schema.server, remote: schema.remote?.shape ?? {} }[level];
}

/** Keys of other programs that are close enough to ours to pass for a slip. */
const LOOKALIKES: Readonly<Record<Level, readonly string[]>> = {
  top: ["oauth", "ide", "maxResults"],
  server: [
    ...["oauth", "source", "settings", "remote", "version", "dev", "comment", "_comment", "comments"],
    ...["maxResults", "max_results", "client_name", "notify"],
  ],
  remote: ["auth", "oauth2", "serverId", "environment"],
};

/** Words that people reach for, and the key that does the job. */
const SYNONYMS = new Map([
  ["server", "mcpServers"],
  ["rules", "policy"],
  ["acl", "policy"],
  ["auditLog", "auditFile"],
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

/** Keys that clients have too, with values of their own. */
const SHARED_KEYS = ["logLevel", "version", "login"];

/** The keys whose loss would let callers in. */
const GUARDS = ["policy", "revoked"];

const NOT_IN_FILE = ["secret", "previousSecret", "introspectionSecret"];

/** The remedy for a key that seems to be meant for the gateway; undefined for a key of another program. */
function correction(key: string, level: Level, schema: Schema): string | undefined {
  const lookalikes = level === "remote" ? [...LOOKALIKES.server, ...Object.keys(schema.server)] : [];
  if (LOOKALIKES[level].includes(key) || lookalikes.includes(key)) return undefined;
  const own = Object.keys(shapeOf(level, schema));
  const known = [
    ...Object.keys({ ...schema.file, ...schema.server, ...schema.limits }),
    ...NOT_IN_FILE,
    ...SYNONYMS.keys(),
  ];
  const near = known.includes(key) ? key : (nearest(key, [...own, ...GUARDS]) ?? nearest(key, known, 1));
  if (near === undefined) return undefined;
  const meant = SYNONYMS.get(near) ?? near;
  if (own.includes(meant)) return `Did you mean "${meant}"?`;
  if (NOT_IN_FILE.includes(meant)) return `Set the variable ${variableOf(meant)} instead.`;
  if (Object.hasOwn(schema.limits, meant)) return `"${meant}" belongs in "limits", at the top level.`;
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
export function ownSettings(file: Located, members: Members, schema: Schema, diagnostics: Diagnostics): Members {
  const skipped: string[] = [];
  const own = [...members].filter(([key, member]) => {
    const isClients = SHARED_KEYS.includes(key) && !schema.file[key]?.safeParse(member.value).success;
    if ((Object.hasOwn(schema.file, key) && !isClients) || nearest(key, GUARDS)) return true;
    refuseBuriedGuards(member, diagnostics);
    if (!RESTRICTING_KEYS.includes(key)) skipped.push(formatPath([key]));
    return false;
  });
  if (skipped.length > 0) diagnostics.notice(file, `Skipped the other program's settings: ${skipped.join(", ")}.`);
  return ownMembers(new Map(own), "top", schema, diagnostics);
}

/** The members that are the gateway's own. Each of the others gets a notice or an error. */
export function ownMembers(members: Members, level: Level, schema: Schema, diagnostics: Diagnostics): Members {
  const shape = shapeOf(level, schema);
  const own = [...members].filter(([key, member]) => {
    const isKnown = Object.hasOwn(shape, key);
    if (isKnown && (usageOf(shape[key]).isOurs?.(member.value) ?? true)) return true;
    const isRead = level === "top" && RESTRICTING_KEYS.includes(key);
    const remedy = isRead || isKnown ? undefined : correction(key, level, schema);
    if (remedy) diagnostics.error(member, `Gatehouse has no such key here. ${remedy}`);
    else refuseBuriedGuards(member, diagnostics);
    if (isKnown)
      diagnostics.notice(
        member,
        `Skipped: this is taken to be another program's value. Ours: ${shape[key]?.description}`,
      );
    else if (isRead)
      diagnostics.notice(
        member,
        "Of this key of another program, only the servers and tools that it forbids are read.",
      );
    else diagnostics.notice(member, "Skipped: Gatehouse has no such key, so it is taken to be another program's.");
    return false;
  });
  return new Map(own);
}
