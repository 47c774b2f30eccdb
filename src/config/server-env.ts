import { isRecord } from "../json/parse-object.js";
import { check, type ReadContext } from "./fields.js";
import { lazyPackage } from "./lazy-package.js";
import { type Located, mapText } from "./located.js";
import { isOwnVariable, splitPair } from "./names.js";
import { serverKeys } from "./server-schema.js";
import type { EnvPart } from "./settings.js";

const loadDotenv = lazyPackage<typeof import("dotenv")>("dotenv");

/** The shape of a variable's name, loose enough for Windows' `ProgramFiles(x86)`. */
const ENV_NAME = /^[^=\s\p{Cc}]+$/u;

/** How some other programs refer to a variable. */
const OTHER_REFERENCE = /^(\$[A-Z_][A-Z\d_]*|%[A-Z_][A-Z\d_]*%)$/;

/** A variable for a server. Where it was given is kept for errors that depend on the server. */
export interface EnvEntry {
  readonly name: string;
  /** Null for one that the server is not to have. */
  readonly parts: readonly EnvPart[] | null;
  readonly given: Located;
}

/** Reads `env` in either form: an object, or a list of `NAME` and `NAME=VALUE`. */
export function readEnv(env: Located | undefined, { diagnostics, substitution, alwaysFill }: ReadContext): EnvEntry[] {
  if (!env || !check(serverKeys.env, env, diagnostics)) return [];
  const items = Array.isArray(env.value) ? env.value.map((_, index) => env.at(index)) : [env];
  const pairs = isRecord(env.value)
    ? [...env.members()].map(
        ([name, given]) => [given, name, given.value === null ? null : String(given.value)] as const,
      )
    : items.map((given) => [given, ...splitPair(String(given.value))] as const);

  return pairs.flatMap(([given, name, value]): EnvEntry[] => {
    if (!ENV_NAME.test(name)) {
      diagnostics.error(given, "A variable needs a name with no space or = in it. Write NAME or NAME=VALUE.");
      return [];
    }
    if (value === null) return [{ name, parts: null, given }];
    if (value === undefined) {
      if (given.origin.kind === "variable" && !substitution.has(name)) {
        // Not named, because it may be the tail of a password that holds a comma.
        substitution.lack(
          given,
          'An item with no = names no variable that is set. If a value holds a comma, write the list as JSON: ["A=1,2"].',
        );
        return [];
      }
      const copied = substitution.variable(name, given);
      return copied === undefined ? [] : [{ name, parts: [copied], given }];
    }
    const fromShell = !alwaysFill && given.origin.kind !== "file";
    if (!fromShell && OTHER_REFERENCE.test(value))
      diagnostics.notice(given, `This is passed on as it stands. To read a variable, write \${NAME}.`);
    const parts = substitution.parts(given.with(value), fromShell);
    return parts ? [{ name, parts, given }] : [];
  });
}

export function readEnvFile(path: string, given: Located, { substitution }: ReadContext): EnvEntry[] {
  const text = substitution.fileText(path, given)?.replace(/\r\n?/g, "\n");
  if (!text) return [];
  // dotenv makes a carriage return of the `\r` in "C:\repos".
  const variables = mapText(loadDotenv().parse(text), (value) => value.replace(/\r(?!\n)/g, "\\r"));
  const inValues = Object.values(variables).join("\n");
  const escaping = new Set<string>();
  // dotenv skips what it cannot read, which would start the server without a variable.
  for (const [, name = "", mark] of text.matchAll(/^[ \t]*(?:export )?([^\s#=][^=\n]*)=[ \t]*("?)/gm)) {
    if (mark) escaping.add(name.trim());
    // The line is not shown, because it may be part of a secret.
    if (!Object.hasOwn(variables, name.trim()) && !inValues.includes(name))
      substitution.lack(
        given,
        `${path} has a line that is not NAME=VALUE. Start comments with #, quote long values, and move a name with other characters than letters, digits, _, . and - to "env".`,
      );
  }
  return Object.entries(variables).flatMap(([name, value]) =>
    // A project's .env file may well hold the gateway's secret beside the server's.
    isOwnVariable(name) ? [] : [{ name, parts: [escaping.has(name) ? value.replaceAll('\\"', '"') : value], given }],
  );
}
