import { quote } from "../protocol/errors.js";
import { KINDS, type Kind } from "../protocol/methods.js";
import type { Diagnostics } from "./diagnostics.js";
import type { Located } from "./located.js";
import type { RuleSettings } from "./settings.js";

/** Wildcards of other globs, and of regular expressions. In a URI, a query or a template holds some of them. */
const OTHER_WILDCARDS: Readonly<Record<Kind, RegExp>> = {
  tools: /[?[{|]|^[!^]|\$$/,
  prompts: /[?[{|]|^[!^]|\$$/,
  resources: /^[!^]/,
};

const ONLY_STAR = "Only * is a wildcard. List each name or pattern by itself.";

/** Points out what is valid but probably matches nothing, since a deny rule then denies nothing. */
export function lintRule(rule: RuleSettings, given: Located, diagnostics: Diagnostics): void {
  const notice = (key: string, value: string, remedy: string): void =>
    diagnostics.notice(given.at(key), `${quote(value)} may match nothing. ${remedy}`);
  for (const kind of KINDS) {
    for (const pattern of rule[kind] ?? []) {
      if (OTHER_WILDCARDS[kind].test(pattern)) notice(kind, pattern, ONLY_STAR);
    }
  }
  for (const pattern of Object.values(rule.arguments ?? {}).flat()) {
    if (OTHER_WILDCARDS.resources.test(pattern) || /\{.*,.*\}/.test(pattern)) notice("arguments", pattern, ONLY_STAR);
    if (pattern.startsWith("~")) notice("arguments", pattern, "Here ~ stands for itself. Write the absolute path.");
  }
  const exact = { subjects: rule.subjects, scopes: rule.scopes, claims: Object.values(rule.claims ?? {}).flat() };
  for (const [key, values = []] of Object.entries(exact)) {
    for (const value of values.map(String))
      if (value.includes("*")) notice(key, value, "Here * is no wildcard. List each value, or leave the key out.");
  }
}
