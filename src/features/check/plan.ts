import { splitPair } from "../../config/names.js";
import { nearest } from "../../config/spelling.js";
import { parseDuration } from "../../config/units.js";
import { FLAT, JsonObject, parseMessage } from "../../json/json-object.js";
import { BYTES } from "../../json/json-text.js";
import { quote, SetupError } from "../../protocol/errors.js";

export interface CheckFlags {
  readonly call?: string[];
  readonly answer?: string;
  readonly json?: boolean;
  readonly url?: string;
}

export const DEFAULT_TIMEOUT = "30s";
const LONGEST_TIMEOUT_MS = 86_400_000;

export interface NamedCall {
  readonly name: string;
  readonly arguments: JsonObject;
}

/** What the user asked for, whatever is being checked. */
export interface Plan {
  readonly calls: readonly NamedCall[];
  /** Values for the fields of forms. */
  readonly answers: JsonObject;
  readonly timeoutMs: number;
  progress(activity: string): void;
}

export function readPlan(flags: CheckFlags, timeout: unknown, progress: Plan["progress"]): Plan {
  const timeoutMs = parseDuration(String(timeout ?? DEFAULT_TIMEOUT));
  if (!timeoutMs || timeoutMs > LONGEST_TIMEOUT_MS)
    throw new SetupError(`--timeout ${quote(String(timeout))} is not a duration of up to a day, such as 30s or 5m.`);
  const calls = (flags.call ?? []).map((text) => {
    const [name, json] = splitPair(text);
    if (name === "") throw new SetupError("--call needs a tool's name, as in --call NAME or --call NAME=JSON.");
    return { name, arguments: readObject(json, `what follows --call ${quote(`${name}=`)}`) };
  });
  return { calls, answers: readObject(flags.answer, "--answer"), timeoutMs, progress };
}

function readObject(text: string | undefined, what: string): JsonObject {
  if (text === undefined) return JsonObject.EMPTY;
  try {
    const object = parseMessage(Buffer.from(text).toString(BYTES), FLAT);
    if (object) return object;
  } catch {
    // The remedy is the same for any mistake.
  }
  throw new SetupError(`${what} is not a JSON object. Quote it for the shell, as in '{"key":"value"}'.`);
}

export function unknownTool(name: string, known: readonly string[]): SetupError {
  const meant = nearest(name, known);
  const remedy = meant ? `Did you mean ${quote(meant)}?` : "Run the check without --call to see the names.";
  return new SetupError(`--call names ${quote(name)}, and no such tool is listed. ${remedy}`);
}
