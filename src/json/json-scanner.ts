import { decode, type Json } from "./json-text.js";

const TAB = 0x09;
const LINE_FEED = 0x0a;
const RETURN = 0x0d;
const SPACE = 0x20;
const QUOTE = 0x22;
const COMMA = 0x2c;
const COLON = 0x3a;
const BACKSLASH = 0x5c;
const LAST_ASCII = 0x7f;
export const OPEN_ARRAY = 0x5b;
export const OPEN_OBJECT = 0x7b;
/** Each closing bracket stands two places after its opening one. */
const TO_CLOSE = 2;

/** Up to this length a loop finds the end of a string sooner than a regular expression. */
const SHORT_RUN = 64;
const PLAIN_BYTE = String.raw`[^"\\\x00-\x1f]`;
/** Written out sixteen times, the loop passes a long text nearly three times as fast. */
const PLAIN_RUN = `(?:${PLAIN_BYTE.repeat(16)})*${PLAIN_BYTE}*`;
const ESCAPE = String.raw`\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})`;
/** The inside of a string. The count is bounded because the engine keeps a stack entry for each escape. */
const STRING_RUN = new RegExp(`${PLAIN_RUN}(?:${ESCAPE}${PLAIN_RUN}){0,1000}`, "y");
const SCALAR = /-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null/y;

export class JsonSyntaxError extends Error {}
export class JsonDepthError extends Error {}
export class JsonWidthError extends Error {}

/** Walks JSON without building its values. It accepts exactly what `JSON.parse` accepts. */
export class JsonScanner {
  position = 0;
  /** Whether white space between tokens held a line break. */
  sawLineBreak = false;
  /** Of the containers that it has left: the widest object, the longest array, and the values in all of them. */
  mostMembers = 0;
  mostItems = 0;
  values = 0;
  /** The opening bracket of each container that the scanner is in. */
  readonly #open: number[] = [];
  /** How many values it has met in the innermost of those, and in each one around that. */
  #width = 0;
  readonly #outerWidths: number[] = [];
  #plainAscii = true;
  #keys = 0;

  constructor(
    readonly text: string,
    readonly maxDepth: number = Number.POSITIVE_INFINITY,
    readonly maxKeys: number = Number.POSITIVE_INFINITY,
  ) {}

  /** Moves to the next token and gives its first byte, or -1 at the end. */
  peek(): number {
    const { text } = this;
    for (; this.position < text.length; this.position++) {
      const byte = text.charCodeAt(this.position);
      if (byte > SPACE) return byte;
      if (byte === LINE_FEED || byte === RETURN) this.sawLineBreak = true;
      else if (byte !== SPACE && byte !== TAB) this.#fail();
    }
    return -1;
  }

  /** Steps into the container at the position, and says whether it holds anything. If not, it is left again. */
  enter(): boolean {
    const bracket = this.text.charCodeAt(this.position++);
    if (this.#open.length >= this.maxDepth) throw new JsonDepthError();
    if (this.peek() === bracket + TO_CLOSE) {
      this.position++;
      return false;
    }
    this.#open.push(bracket);
    this.#outerWidths.push(this.#width);
    this.#width = 1;
    return true;
  }

  /** After a value, says whether its container holds another. If not, the container is left. */
  next(): boolean {
    const byte = this.peek();
    if (byte === COMMA) this.#width++;
    else this.#leave(byte - TO_CLOSE);
    this.position++;
    return byte === COMMA;
  }

  /** Reads a key and its colon. */
  key(): string {
    this.peek();
    const start = this.position;
    const end = this.#skipKey();
    return this.#plainAscii
      ? this.text.slice(start + 1, end - 1)
      : (decode(this.text.slice(start, end) as Json) as string);
  }

  /** Reads any value. It does not recurse, so no depth can overflow the stack. */
  value(): Json {
    this.peek();
    const start = this.position;
    const open = this.#open;
    const depth = open.length;
    for (;;) {
      if (!this.#skipOrEnter()) {
        while (open.length > depth && !this.next());
        if (open.length === depth) return this.since(start);
      }
      if (open[open.length - 1] === OPEN_OBJECT) this.#skipKey();
    }
  }

  /** Reads any value, whose keys do not count against `maxKeys`. */
  payload(): Json {
    const keys = this.#keys;
    this.#keys = -this.text.length;
    const value = this.value();
    this.#keys = keys;
    return value;
  }

  since(start: number): Json {
    return this.text.slice(start, this.position) as Json;
  }

  end(): void {
    if (this.peek() !== -1) this.#fail();
  }

  #leave(bracket: number): void {
    if (bracket !== this.#open.pop()) this.#fail();
    if (bracket === OPEN_OBJECT) this.mostMembers = Math.max(this.mostMembers, this.#width);
    else this.mostItems = Math.max(this.mostItems, this.#width);
    this.values += this.#width;
    this.#width = this.#outerWidths.pop() as number;
  }

  #skipOrEnter(): boolean {
    const byte = this.peek();
    if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) return this.enter();
    if (byte === QUOTE) this.#skipString();
    else this.position = this.#match(SCALAR, this.position);
    return false;
  }

  /** Gives the position just after the key's closing quote. */
  #skipKey(): number {
    if (this.peek() !== QUOTE) this.#fail();
    if (++this.#keys > this.maxKeys) throw new JsonWidthError();
    this.#skipString();
    const end = this.position;
    if (this.peek() !== COLON) this.#fail();
    this.position++;
    return end;
  }

  #skipString(): void {
    const { text } = this;
    let at = this.position + 1;
    for (const end = Math.min(at + SHORT_RUN, text.length); at < end; at++) {
      const byte = text.charCodeAt(at);
      if (byte === QUOTE) {
        this.position = at + 1;
        this.#plainAscii = true;
        return;
      }
      if (byte < SPACE || byte === BACKSLASH || byte > LAST_ASCII) break;
    }
    while (text[at] !== '"') {
      const start = at;
      at = this.#match(STRING_RUN, start);
      if (at === start) this.#fail(at);
    }
    this.position = at + 1;
    this.#plainAscii = false;
  }

  #match(pattern: RegExp, at: number): number {
    pattern.lastIndex = at;
    if (!pattern.test(this.text)) this.#fail(at);
    return pattern.lastIndex;
  }

  #fail(at: number = this.position): never {
    throw new JsonSyntaxError(at < this.text.length ? `byte ${at} is not valid there` : "it ends too early");
  }
}

/** Whether valid JSON holds more than about so many values, or nests deeper. It stops as soon as it knows. */
export function isLarger(text: Json, maxValues: number, maxDepth = Number.POSITIVE_INFINITY): boolean {
  if (text.length <= 2 * Math.min(maxValues, maxDepth)) return false;
  const scanner = new JsonScanner(text);
  let values = 0;
  let depth = 0;
  for (let byte = scanner.peek(); byte !== -1; byte = scanner.peek()) {
    if (byte === QUOTE) {
      scanner.value();
      continue;
    }
    scanner.position++;
    const opens = byte === OPEN_ARRAY || byte === OPEN_OBJECT;
    if (opens) depth++;
    else if (byte === OPEN_ARRAY + TO_CLOSE || byte === OPEN_OBJECT + TO_CLOSE) depth--;
    if (depth > maxDepth || ((opens || byte === COMMA) && ++values > maxValues)) return true;
  }
  return false;
}
