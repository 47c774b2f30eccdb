import { FLAT, parseMessage } from "../json/json-object.js";
import { BYTES, encode } from "../json/json-text.js";

/** A secret of this length is masked everywhere. */
const LONG_CHARACTERS = 16;
/** A shorter one may be a word too, so it is masked only in errors and stderr. Below this it is left alone. */
export const SHORT_CHARACTERS = 8;
/** Tools put JSON in a text, and that may hold a body which is JSON again. */
const MOST_ESCAPINGS = 4;
/** As in `\u0061`. */
const ESCAPE_BYTES = 6;
const ESCAPE = /\\(?:u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2}|u[\da-fA-F]{4}|["\\/bfnrt])/g;
/** The escape of a letter, a digit, `-`, `_` or the backslash itself. Hardly any encoder writes one. */
const ODD_ESCAPE = /\\u00(?:2d|3\d|[46][1-9a-f]|[57][\da]|5[cf])/i;
const SHORT_ESCAPES: Readonly<Record<string, string>> = { '"': '"', "\\": "\\", n: "\n" };
const BACKSLASH = 0x5c;

export interface Secret {
  /** The variable or header that holds it. */
  readonly name: string;
  readonly value: string;
  /** With these, it is masked only where it stands between them, whatever its length. */
  readonly between?: readonly [before: string, after: string];
}

/** A secret as it is searched for. All its texts are bytes. */
interface Needle {
  readonly name: string;
  readonly text: string;
  /** How much of the text stays, at its start and at its end. */
  readonly kept: readonly [number, number];
  /** Its longest run of characters that encoders leave alone. A text without that is spared the decoding. */
  readonly anchor: string;
}

interface Span {
  start: number;
  end: number;
  readonly name: string;
}

export function markerOf(name: string): string {
  return `[hidden:${name}]`;
}

/** Puts markers in the place of secrets, and changes no other byte. Texts are bytes, one in each character. */
export class Masker {
  static readonly NONE = new Masker([]);

  /** How far past the place where a text is cut a secret may reach that begins before it. */
  readonly reach: number;
  readonly #inResults: readonly Needle[];
  readonly #inErrors: readonly Needle[];
  readonly #inLines: readonly Needle[];

  constructor(secrets: readonly Secret[]) {
    const from = (characters: number): Secret[] =>
      secrets.filter(({ value, between }) => between || [...value].length >= characters);
    // A private key reaches stderr one line at a time.
    const lines = secrets.flatMap(({ name, value }) =>
      value.includes("\n") ? value.split("\n").map((line) => ({ name, value: line.trim() })) : [],
    );
    this.#inResults = from(LONG_CHARACTERS).map(needleOf);
    this.#inErrors = from(SHORT_CHARACTERS).map(needleOf);
    this.#inLines = [...this.#inErrors, ...lines.filter(({ value }) => value.length >= LONG_CHARACTERS).map(needleOf)];
    this.reach = ESCAPE_BYTES * Math.max(0, ...this.#inErrors.map(({ text }) => text.length));
  }

  /** For a JSON-RPC message. Only what is inside its strings changes, so it stays valid. */
  mask(message: string): string {
    if (this.#inErrors.length === 0) return message;
    let needles = candidates(message, this.#inErrors);
    const long = needles.length === 0 ? needles : candidates(message, this.#inResults);
    if (long.length < needles.length && !isError(message)) needles = long;
    if (needles.length === 0) return message;
    const spans: Span[] = [];
    for (let open = message.indexOf('"'); open >= 0; ) {
      const close = endOfString(message, open);
      // As it is written, a string could match from the middle of an escape.
      for (const { start, end, name } of findEscaped(message.slice(open + 1, close), needles, MOST_ESCAPINGS))
        spans.push({ start: open + 1 + start, end: open + 1 + end, name });
      open = message.indexOf('"', close + 1);
    }
    return replace(message, spans, message.length, (name) => encode(markerOf(name)).slice(1, -1));
  }

  /** For a line that a server writes for people. It gives the first `maxBytes`, and never half a secret. */
  maskLine(line: string, maxBytes: number): string {
    if (this.#inLines.length === 0) return line.slice(0, maxBytes);
    const text = line.slice(0, maxBytes + this.reach);
    return replace(text, find(text, this.#inLines, MOST_ESCAPINGS), maxBytes, (name) => bytesOf(markerOf(name)));
  }
}

/** Tells whether JSON holds one of these texts in a string, however it is escaped. */
export function searchFor(texts: readonly string[]): (json: string) => boolean {
  const needles = texts.map((value) => needleOf({ name: value, value }));
  return (json) => needles.length > 0 && find(json, needles, MOST_ESCAPINGS).length > 0;
}

function bytesOf(text: string): string {
  return Buffer.from(text).toString(BYTES);
}

function needleOf({ name, value, between = ["", ""] }: Secret): Needle {
  const [before, after] = [bytesOf(between[0]), bytesOf(between[1])];
  const text = before + bytesOf(value) + after;
  const anchor = text.split(/[^\w-]/).reduce((longest, run) => (run.length > longest.length ? run : longest));
  return { name, text, kept: [before.length, after.length], anchor };
}

function candidates(text: string, needles: readonly Needle[]): readonly Needle[] {
  if (ODD_ESCAPE.test(text)) return needles;
  return needles.filter((needle) => needle.text.length <= text.length && text.includes(needle.anchor));
}

function isError(message: string): boolean {
  try {
    return message.includes('"error"') && parseMessage(message, FLAT)?.object("error") !== undefined;
  } catch {
    // It may be one, and to mask too much is the smaller harm.
    return true;
  }
}

function endOfString(json: string, open: number): number {
  for (let at = json.indexOf('"', open + 1); at >= 0; at = json.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (json.charCodeAt(at - 1 - backslashes) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return json.length;
}

/** Finds the needles as they are, and escaped up to `escapings` times over. */
function find(text: string, needles: readonly Needle[], escapings: number): Span[] {
  const spans = escapings > 0 && text.includes("\\") ? findEscaped(text, needles, escapings) : [];
  for (const { name, text: wanted, kept } of needles)
    for (let at = text.indexOf(wanted); at >= 0; at = text.indexOf(wanted, at + wanted.length))
      spans.push({ start: at + kept[0], end: at + wanted.length - kept[1], name });
  return spans;
}

/** Searches the decoded text, and gives the places in the text as it is written. */
function findEscaped(text: string, all: readonly Needle[], escapings: number): Span[] {
  const needles = candidates(text, all);
  if (needles.length === 0) return [];
  const decoded = text.replace(ESCAPE, decodeEscape);
  const spans = find(decoded, needles, decoded === text ? 0 : escapings - 1);
  if (spans.length === 0 || decoded === text) return spans;

  const edges = spans.flatMap((span) => (["start", "end"] as const).map((edge) => ({ span, edge, at: span[edge] })));
  const escapes = text.matchAll(ESCAPE);
  let next = escapes.next().value;
  let shift = 0;
  for (const { span, edge, at } of edges.sort((a, b) => a.at - b.at)) {
    for (; next && next.index - shift < at; next = escapes.next().value)
      shift += next[0].length - decodeEscape(next[0]).length;
    span[edge] = at + shift;
  }
  return spans;
}

function decodeEscape(written: string): string {
  return SHORT_ESCAPES[written.charAt(1)] ?? bytesOf(JSON.parse(`"${written}"`));
}

/** Gives the text up to `length`. Secrets that overlap get one marker. */
function replace(text: string, spans: Span[], length: number, marker: (name: string) => string): string {
  let result = "";
  let done = 0;
  for (const { start, end, name } of spans.sort((a, b) => a.start - b.start || b.end - a.end)) {
    if (start >= length) break;
    if (start >= done) result += text.slice(done, start) + marker(name);
    done = Math.max(done, end);
  }
  return result + text.slice(done, length);
}
