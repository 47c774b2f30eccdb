export const VARIABLE_PREFIX = "GATEHOUSE_";

function joinWords(key: string, separator: string): string {
  // A flag sets one limit at a time, so its name is singular.
  return (key === "limits" ? "limit" : key).replace(/[A-Z]/g, (capital) => separator + capital);
}

export function flagOf(key: string): string {
  return `--${joinWords(key, "-").toLowerCase()}`;
}

export function variableOf(...keys: string[]): string {
  return VARIABLE_PREFIX + keys.map((key) => joinWords(key, "_").toUpperCase()).join("_");
}

/** Windows ignores the case of a variable's name, so this does too. */
export function isOwnVariable(name: string): boolean {
  return name.toUpperCase().startsWith(VARIABLE_PREFIX);
}

/** Splits `NAME=VALUE` at its first `=`. */
export function splitPair(pair: string): [name: string, value: string | undefined] {
  const at = pair.indexOf("=");
  return at < 0 ? [pair, undefined] : [pair.slice(0, at), pair.slice(at + 1)];
}

/** A server's or a tool's name as most clients show it, and so as their users write it: `admin.wipe` is `admin_wipe`. */
export function clientSpelling(name: string): string {
  return name.replace(/[^\w-]/g, "_");
}
