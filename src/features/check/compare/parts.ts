import { arrayItems, FLAT, JsonObject, parseMessage } from "../../../json/json-object.js";
import { BYTES, decodeString, encode, type Json } from "../../../json/json-text.js";

const CLOCK_TIME = String.raw`\d{1,2}:\d\d:\d\d(?:[.,]\d+)?`;
const TIMESTAMP = String.raw`\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?|${CLOCK_TIME}`;
const UUID = String.raw`[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}`;
const DURATION = String.raw`\d+(?:\.\d+)? ?(?:[nuµm]?s|secs?|(?:milli)?seconds?)\b`;
const WORD = new RegExp(String.raw`${TIMESTAMP}|${UUID}|${DURATION}|\d+\.\d+|[\p{L}\p{N}]+`, "gu");
const IS_TIMESTAMP = new RegExp(`^"(?:${TIMESTAMP})"$`);
const IS_DURATION = new RegExp(`^(?:${DURATION})$`, "u");
const DURATION_KEY = /(?:duration|elapsed|took|latency|uptime|millis|time(?!s))\w*$|(?:\bms|_ms)$/i;
const EPOCH_UNITS_PER_MS = [1e-3, 1, 1e3, 1e6];
const A_DAY_MS = 86_400_000;
/** Of a longer text, this many words at each end are looked at singly. The rest is compared as a whole. */
const WORDS_AT_EACH_END = 200;

/** A value taken apart, so that a counter can be found beside a clock. */
export interface ValueParts {
  /** What is left without the parts: a scalar itself, an array's length, or the punctuation of a text. */
  readonly frame: Json;
  /** By what each adds to the path. The key of a word begins with a space. */
  readonly parts: ReadonlyMap<string, Json>;
}

export function partsOf(value: Json): ValueParts {
  const object = JsonObject.from(value);
  if (object) {
    const parts = new Map(object.members.map((member) => [`.${member.key}`, member.value]));
    return { frame: encode("an object"), parts };
  }
  const items = arrayItems(value);
  if (items) {
    const parts = new Map(items.map((item, index) => [`[${index}]`, item]));
    return { frame: encode("an array"), parts: parts.set(".length", encode(items.length)) };
  }
  const text = decodeString(value);
  if (text === undefined) return { frame: value, parts: new Map() };
  const inner = jsonIn(text);
  return inner ? partsOf(inner) : wordsOf(text);
}

/** Many tools put JSON in their text. */
function jsonIn(text: string): Json | undefined {
  if (!/^\s*[{[]/.test(text)) return undefined;
  try {
    const holder = parseMessage(Buffer.from(`{"inner":${text}}`).toString(BYTES), FLAT);
    return holder?.members.length === 1 ? holder.get("inner") : undefined;
  } catch {
    return undefined;
  }
}

function wordsOf(text: string): ValueParts {
  const words: string[] = text.match(WORD) ?? [];
  if (words.length === 0 || words[0] === text) return { frame: encode(text), parts: new Map() };
  const parts = new Map<string, Json>();
  // Counting from both ends finds a counter before or after text of a changing length.
  for (let index = 0; index < Math.min(words.length, WORDS_AT_EACH_END); index++) {
    parts.set(` ${index}`, encode(words[index]));
    parts.set(` -${index + 1}`, encode(words.at(-index - 1)));
  }
  const middle = words.slice(WORDS_AT_EACH_END, -WORDS_AT_EACH_END);
  if (middle.length > 0) parts.set(" middle", encode(middle.join("")));
  return { frame: encode(text.replace(WORD, "_")), parts };
}

/** A number, whether or not it stands in a string. */
export function numberIn(value: Json | undefined): number {
  return Number(/^"?(-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)"?$/i.exec(value ?? "")?.[1]);
}

export function isTime(value: Json | undefined): boolean {
  const number = numberIn(value);
  const isNow = (units: number): boolean => Math.abs(number / units - Date.now()) < A_DAY_MS;
  return IS_TIMESTAMP.test(value ?? "") || EPOCH_UNITS_PER_MS.some(isNow);
}

export function isDuration(value: Json | undefined, path: string): boolean {
  const named = DURATION_KEY.test(path.replace(/([a-z])([A-Z])/g, "$1_$2"));
  return IS_DURATION.test(decodeString(value) ?? "") || (named && !Number.isNaN(numberIn(value)) && !isTime(value));
}
