import { JsonScanner, JsonWidthError, OPEN_ARRAY, OPEN_OBJECT } from "./json-scanner.js";
import { arrayOf, decode, decodeString, EMPTY_OBJECT, encode, type Json, onOneLine } from "./json-text.js";

export interface Member {
  readonly key: string;
  /** The key, the colon and the value, as they came. */
  readonly text: string;
  readonly value: Json;
  /** The value's own members, when the first pass has read them. */
  readonly object: JsonObject | undefined;
  /** The value's items, once somebody has opened them. Several steps read each list. */
  items?: readonly (JsonObject | Json)[] | undefined;
}

/** Says which nested objects a first pass should read too, so that no byte is scanned twice. */
export type Outline = (key: string) => Outline | undefined;
export const FLAT: Outline = () => undefined;
/** Marks an object that stays bytes, and so may have any number of keys. */
export const PAYLOAD: Outline = () => undefined;

/** An immutable JSON object whose values stay bytes until somebody asks for one. Of a repeated key, the last counts. */
export class JsonObject {
  static readonly EMPTY = new JsonObject([], EMPTY_OBJECT);

  readonly #source: Json | undefined;

  private constructor(
    readonly members: readonly Member[],
    source?: Json,
  ) {
    this.#source = source;
  }

  /** Reads the scanner's next value, which must be an object. */
  static scan(scanner: JsonScanner, outline: Outline, maxMembers = Number.POSITIVE_INFINITY): JsonObject {
    const start = scanner.position;
    const members: Member[] = [];
    for (let more = scanner.enter(); more; more = scanner.next()) {
      if (members.length >= maxMembers) throw new JsonWidthError();
      scanner.peek();
      const memberStart = scanner.position;
      const key = scanner.key();
      const inner = scanner.peek() === OPEN_OBJECT ? outline(key) : undefined;
      const object = inner && inner !== PAYLOAD ? JsonObject.scan(scanner, inner, maxMembers) : undefined;
      const value = object ? object.toJson() : inner ? scanner.payload() : scanner.value();
      members.push({ key, text: scanner.since(memberStart), value, object });
    }
    return new JsonObject(members, scanner.since(start));
  }

  /** Gives undefined for any other kind of value. */
  static from(text: Json | undefined): JsonObject | undefined {
    return text?.startsWith("{") ? JsonObject.scan(new JsonScanner(text), FLAT) : undefined;
  }

  static of(value: object): JsonObject {
    return JsonObject.scan(new JsonScanner(encode(value)), FLAT);
  }

  /** How many members have been read, here and further in. */
  get size(): number {
    return this.members.reduce((size, { object }) => size + 1 + (object?.size ?? 0), 0);
  }

  has(key: string): boolean {
    return this.#find(key) !== undefined;
  }

  get(key: string): Json | undefined {
    return this.#find(key)?.value;
  }

  string(key: string): string | undefined {
    return decodeString(this.get(key));
  }

  /** The value as JavaScript sees it, which rounds large numbers: for looking at, never for passing on. */
  parsed(key: string): unknown {
    const value = this.get(key);
    return value && decode(value);
  }

  object(key: string): JsonObject | undefined {
    const member = this.#find(key);
    return member?.object ?? JsonObject.from(member?.value);
  }

  items(key: string): Json[] | undefined {
    return arrayItems(this.get(key));
  }

  /** An array member's items, with those that are objects opened in the same pass. */
  openItems(key: string): readonly (JsonObject | Json)[] | undefined {
    const member = this.#find(key);
    if (!member) return undefined;
    member.items ??= readItems(member.value, (scanner) =>
      scanner.peek() === OPEN_OBJECT ? JsonObject.scan(scanner, FLAT) : scanner.value(),
    );
    return member.items;
  }

  /** Sets a member, in its old place if it had one. */
  with(key: string, content: Json | JsonObject): JsonObject {
    const object = typeof content === "string" ? undefined : content;
    const value = object?.toJson() ?? (content as Json);
    const member: Member = { key, text: `${encode(key)}:${value}`, value, object };
    const place = this.members.findIndex((old) => old.key === key);
    if (place < 0) return new JsonObject([...this.members, member]);
    return new JsonObject(this.members.with(place, member).filter((old) => old === member || old.key !== key));
  }

  without(key: string): JsonObject {
    return this.has(key) ? this.filter((member) => member.key !== key) : this;
  }

  filter(keep: (member: Member) => boolean): JsonObject {
    const members = this.members.filter(keep);
    return members.length === this.members.length ? this : new JsonObject(members);
  }

  /** Rewrites the objects in an array member, and leaves anything else as it is. */
  mapItems(key: string, change: (item: JsonObject) => JsonObject): JsonObject {
    const given = this.openItems(key) ?? [];
    const items = given.map((item) => (typeof item === "string" ? item : change(item)));
    if (items.every((item, index) => item === given[index])) return this;
    return this.with(key, arrayOf(items.map((item) => (typeof item === "string" ? item : item.toJson()))));
  }

  /** `extra` is more members, already written, to follow this object's own. */
  toJson(extra = ""): Json {
    if (!extra && this.#source) return this.#source;
    let text = "";
    for (const member of this.members) text += text ? `,${member.text}` : member.text;
    return `{${text}${text && extra ? "," : ""}${extra}}` as Json;
  }

  #find(key: string): Member | undefined {
    const { members } = this;
    for (let index = members.length - 1; index >= 0; index--) {
      if (members[index]?.key === key) return members[index];
    }
    return undefined;
  }
}

/** Gives undefined for any other kind of value. */
export function arrayItems(value: Json | undefined): Json[] | undefined {
  return readItems(value, (scanner) => scanner.value());
}

/** Reads no further than it is asked to, and keeps nothing. Any other kind of value has no items. */
export function* eachItem(value: Json): Generator<Json> {
  if (value.charCodeAt(0) !== OPEN_ARRAY) return;
  const scanner = new JsonScanner(value);
  for (let more = scanner.enter(); more; more = scanner.next()) yield scanner.value();
}

function readItems<T>(value: Json | undefined, read: (scanner: JsonScanner) => T): T[] | undefined {
  if (value?.charCodeAt(0) !== OPEN_ARRAY) return undefined;
  const scanner = new JsonScanner(value);
  const items: T[] = [];
  for (let more = scanner.enter(); more; more = scanner.next()) items.push(read(scanner));
  return items;
}

/**
 * Checks a whole message and reads its outline, or gives undefined if it is JSON but no object.
 * Line breaks between tokens are dropped, because they would end a stdio line or an SSE event.
 */
export function parseMessage(
  bytes: string,
  outline: Outline,
  maxDepth?: number,
  maxKeys?: number,
): JsonObject | undefined {
  return scanMessage(new JsonScanner(bytes, maxDepth, maxKeys), outline);
}

/** The same, for a caller who wants the scanner's counts afterwards. */
export function scanMessage(scanner: JsonScanner, outline: Outline, maxMembers?: number): JsonObject | undefined {
  const message = scanner.peek() === OPEN_OBJECT ? JsonObject.scan(scanner, outline, maxMembers) : undefined;
  if (!message) scanner.value();
  const broken = scanner.sawLineBreak;
  scanner.end();
  return message && broken ? parseMessage(onOneLine(scanner.text, ""), outline) : message;
}
