import type { Entry } from "./clients/translate.js";
import type { Diagnostics } from "./diagnostics.js";
import { type ReadContext, readValue } from "./fields.js";
import type { Located } from "./located.js";
import { toggle } from "./values.js";

// What an earlier release wrote or accepted is put in today's words here, as it is read. No file is changed.

type Members = ReadonlyMap<string, Located>;

/** Switches that had a second key with the opposite meaning. */
const OPPOSITES = { auth: "noAuth", watch: "noWatch" };

/** The top-level keys of one source. */
export function migrate(given: Members, context: ReadContext): Members {
  const members = withoutAutoIsolation(given, context.diagnostics);
  const replace = (key: string, value: Located): void => {
    if (members.has(key)) context.diagnostics.error(value, `"${key}" sets the same thing. Keep one of the two.`);
    members.set(key, value);
  };
  for (const [old, key] of Object.entries(OPPOSITES)) {
    const value = members.get(old);
    // A client's file may have a key of that name with a value of its own.
    if (!value || !(toggle.safeParse(value.value).success || String(value.value).startsWith("${"))) continue;
    members.delete(old);
    replace(key, value.with(readValue(toggle, value, context) === false));
  }
  const audit = members.get("audit");
  if (audit?.members().has("file")) {
    replace("auditFile", audit.at("file"));
    const { file, ...rest } = Object(audit.value);
    members.set("audit", audit.with(rest));
  }
  return members;
}

export function migrateEntry(entry: Entry): Entry {
  return { ...entry, members: withoutAutoIsolation(entry.members, entry.diagnostics) };
}

/** The key stays, with no value, so that it still overrides a weaker source that shares the server. */
function withoutAutoIsolation(given: Members, diagnostics: Diagnostics): Map<string, Located> {
  const members = new Map(given);
  const isolation = members.get("isolation");
  if (isolation?.value !== "auto") return members;
  diagnostics.notice(
    isolation,
    '"auto" is gone, and the default holds: each caller has a process of their own. Remove this, or write "shared" for a server that keeps no state.',
  );
  return members.set("isolation", isolation.with(undefined));
}
