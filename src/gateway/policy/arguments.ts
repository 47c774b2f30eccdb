import { JsonScanner } from "../../json/json-scanner.js";
import { decode, type Json } from "../../json/json-text.js";
import { foldKey } from "../../protocol/unambiguous-keys.js";
import { compileAllowedUri, compileDeniedUri, isEvasive, isPlain, readingsOf } from "./resource-uri.js";

/** Past these, an argument is not read, and gets past no rule. */
const MAX_BYTES = 256 * 1024;
const MAX_STRINGS = 4096;
/** Text that is not plain has many readings, and a deny rule must try them all. */
const MAX_UNPLAIN_CHARACTERS = 16 * 1024;

const CONTROL = /\p{Cc}/u;
/** The ways to be absolute. What is absolute in one of them is a relative name to a server that expects another. */
const ROOTS = [/^\//, /^\\\\/, /^[a-z]:[\\/]/i, /^[a-z][a-z\d+.-]+:\//i];

const rootOf = (text: string): number => ROOTS.findIndex((root) => root.test(text));

/** One argument that a rule names. What rules ask of it is worked out once. */
class Argument {
  /** Undefined unless it is a string or a list of strings, and none of them might lead elsewhere. */
  readonly strings: readonly string[] | undefined;
  #suspect: boolean | undefined;
  #roots: readonly number[] | undefined;
  #readings: readonly string[] | undefined;

  constructor(
    readonly key: string,
    value: Json | undefined,
  ) {
    const parsed = value !== undefined && value.length <= MAX_BYTES ? decode(value) : null;
    const items: unknown[] = Array.isArray(parsed) ? parsed : [parsed];
    const plain = items.length <= MAX_STRINGS && items.every((item) => typeof item === "string" && !isEvasive(item));
    this.strings = plain ? (items as string[]) : undefined;
  }

  get suspect(): boolean {
    if (this.#suspect !== undefined) return this.#suspect;
    const unplain = this.strings?.filter((text) => !isPlain(text)).join("");
    this.#suspect = unplain === undefined || unplain.length > MAX_UNPLAIN_CHARACTERS || CONTROL.test(unplain);
    return this.#suspect;
  }

  get roots(): readonly number[] {
    this.#roots ??= [...new Set(this.strings?.map(rootOf))];
    return this.#roots;
  }

  get readings(): readonly string[] {
    this.#readings ??= this.strings?.flatMap(readingsOf) ?? [];
    return this.#readings;
  }
}

/** A call's arguments, of which only those that some rule names are kept. */
export class Arguments {
  #named: Map<string, Argument> | undefined;

  /** `names` are folded. */
  constructor(
    readonly given: Json | undefined,
    readonly names: ReadonlySet<string>,
  ) {}

  get(folded: string): Argument | undefined {
    this.#named ??= this.#read();
    return this.#named.get(folded);
  }

  #read(): Map<string, Argument> {
    const { given = "null", names } = this;
    const named = new Map<string, Argument>();
    if (given === "null") return named;
    // A server might take a list for its parameters in order, or parse a string.
    if (!given.startsWith("{")) return new Map([...names].map((name) => [name, new Argument(name, undefined)]));
    const scanner = new JsonScanner(given);
    for (let more = scanner.enter(); more; more = scanner.next()) {
      const key = scanner.key();
      const value = scanner.value();
      const folded = foldKey(key);
      if (names.has(folded)) named.set(folded, new Argument(key, named.has(folded) ? undefined : value));
    }
    return named;
  }
}

type Patterns = Readonly<Record<string, readonly string[]>>;
export type ArgumentTest = (given: Arguments) => boolean;

/** Holds when every named argument certainly matches. */
export function compileAllowedArguments(wanted: Patterns): ArgumentTest {
  const tests = Object.entries(wanted).map(([name, patterns]): ArgumentTest => {
    const folded = foldKey(name);
    const globs = patterns.map(compileAllowedUri);
    const allowed = (text: string): boolean => globs.some((glob) => glob(text));
    return (given) => {
      const argument = given.get(folded);
      return argument?.key === name && !!argument.strings?.length && argument.strings.every(allowed);
    };
  });
  return (given) => tests.every((test) => test(given));
}

/** Holds when any named argument might match. */
export function compileDeniedArguments(wanted: Patterns): ArgumentTest {
  const tests = Object.entries(wanted).map(([name, patterns]): ArgumentTest => {
    const folded = foldKey(name);
    const globs = patterns.map(compileDeniedUri);
    const roots = patterns.map(rootOf).filter((root) => root >= 0);
    return (given) => {
      const argument = given.get(folded);
      if (!argument) return false;
      if (argument.key !== name || argument.suspect) return true;
      if (roots.length > 0) for (const root of argument.roots) if (!roots.includes(root)) return true;
      for (const reading of argument.readings) for (const glob of globs) if (glob(reading)) return true;
      return false;
    };
  });
  return (given) => tests.some((test) => test(given));
}
