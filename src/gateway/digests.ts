import { canonical } from "../json/canonical-json.js";
import { isLarger } from "../json/json-scanner.js";
import { sha256 } from "../platform/sha256.js";
import { argumentsOf, type Call } from "../protocol/call.js";

/** Sorting more would hold up other callers. */
const SORTED_VALUES = 20_000;

/** Equal for calls with the same arguments, whatever their key order and spacing. Very many must repeat their bytes. */
export function argumentsDigest(call: Call): string {
  const given = argumentsOf(call);
  return sha256(isLarger(given, SORTED_VALUES) ? given : canonical(given));
}
