import { createHash } from "node:crypto";
import { canonical } from "../json/canonical-json.js";
import { isLarger } from "../json/json-scanner.js";
import { argumentsOf, type Call } from "../protocol/call.js";

/** Sorting more would hold up other callers. */
const SORTED_VALUES = 20_000;

export function digestOf(text: string): string {
  return createHash("sha256").update(text).digest("base64url");
}

/** Equal for calls with the same arguments, whatever their key order and spacing. Very many must repeat their bytes. */
export function argumentsDigest(call: Call): string {
  const given = argumentsOf(call);
  return digestOf(isLarger(given, SORTED_VALUES) ? given : canonical(given));
}
