import { sameIssuer } from "../../config/addresses.js";
import type { RuleSettings } from "../../config/settings.js";
import type { Caller } from "../../protocol/caller.js";
import { claimsNamed } from "../../protocol/claims.js";
import type { Kind } from "../../protocol/methods.js";
import { foldKey } from "../../protocol/unambiguous-keys.js";
import { paletteName, SEPARATOR } from "../palette/names.js";
import { unwrapUri } from "../palette/uris.js";
import { type Arguments, type ArgumentTest, compileAllowedArguments, compileDeniedArguments } from "./arguments.js";
import { compileGlob, type Glob } from "./glob.js";
import { compileHints, type Hints } from "./hints.js";
import { compileAllowedUri, compileDeniedUri, isEvasive, MAX_URI_LENGTH, readingsOf } from "./resource-uri.js";

/** A configured server. Only a palette's has a prefix. */
export interface Place {
  readonly name: string;
  readonly prefix?: string | undefined;
}

/** What a caller wants to use. A fact that is left out is not known yet, and is taken in the caller's favour. */
export class Use {
  #spellings: readonly string[] | undefined;
  #visibleNames: readonly string[] | undefined;
  #restrictedNames: readonly string[] | undefined;

  constructor(
    readonly server: Place,
    readonly kind: Kind,
    readonly name: string,
    readonly hints?: Hints,
    readonly args?: Arguments,
  ) {}

  /** Whether no rule can allow it. */
  get evasive(): boolean {
    return this.kind === "resources" ? isEvasive(this.name) : this.name.length > MAX_URI_LENGTH;
  }

  /** What a server might take the name to mean. */
  get spellings(): readonly string[] {
    this.#spellings ??= this.kind === "resources" ? readingsOf(this.name) : [foldName(this.name)];
    return this.#spellings;
  }

  /** The name as a palette shows it, and as it would if it never shortened one. */
  get visibleNames(): readonly string[] {
    const { prefix } = this.server;
    if (prefix === undefined || this.kind === "resources") return [];
    this.#visibleNames ??= [paletteName(prefix, this.name), `${prefix}${SEPARATOR}${this.name.trim()}`];
    return this.#visibleNames;
  }

  /** Those, and the name under the server's own, so that a new prefix lifts no restriction. */
  get restrictedNames(): readonly string[] {
    const { name, prefix = name } = this.server;
    if (prefix === name) return this.visibleNames;
    this.#restrictedNames ??= [...this.visibleNames, `${name}${SEPARATOR}${this.name.trim()}`];
    return this.#restrictedNames;
  }
}

/** A server that looks names up loosely would run `wipe` for " Wipe", so a deny rule covers such spellings too. */
function foldName(name: string): string {
  // A final sigma depends on its neighbours, which a `*` hides.
  return foldKey(name.trim()).replaceAll("ς", "σ");
}

interface Pattern {
  /** For a tool or prompt, in the spelling in which it is compared. */
  readonly text: string;
  readonly glob: Glob;
  /** Whether it is held to visible names too. Without the separator, `read*` would cover all of a server "reader". */
  readonly visible: boolean;
  /** The one server that it is about, if it begins with that server's prefix. */
  readonly server: string | undefined;
}

/** One rule, compiled. An allow rule matches what certainly fits it, and a deny or ask rule whatever might. */
export class Rule {
  readonly allows: boolean;
  readonly scopes: readonly string[];
  readonly patterns: Readonly<Record<Kind, readonly Pattern[]>>;
  readonly #subjects: ReadonlySet<string> | undefined;
  readonly #hints: ((hints: Hints) => boolean) | undefined;
  readonly #arguments: ArgumentTest | undefined;

  /** `servers` holds the name of each server of a palette by its prefix. */
  constructor(
    readonly settings: RuleSettings,
    servers: ReadonlyMap<string, string> = new Map(),
  ) {
    const { effect, scopes = [], tools = [], prompts = [], resources = [], hints, arguments: args } = settings;
    const allows = effect === "allow";
    this.allows = allows;
    this.scopes = scopes;
    const named = (given: string): Pattern => {
      const text = this.spelt(given);
      const cut = given.indexOf(SEPARATOR);
      // Otherwise any server could have its tools allowed by giving them another's prefix.
      const owner = allows && cut > 0 ? servers.get(given.slice(0, cut)) : undefined;
      const server = owner !== undefined && this.covers(owner) ? owner : undefined;
      return { text, glob: compileGlob(text), visible: cut >= 0, server };
    };
    const located = (given: string): Pattern => {
      const wrapped = unwrapUri(given);
      const server = wrapped && servers.get(wrapped.prefix);
      const text = wrapped && server !== undefined ? wrapped.uri : given;
      return { text, glob: (allows ? compileAllowedUri : compileDeniedUri)(text), visible: false, server };
    };
    this.patterns = { tools: tools.map(named), prompts: prompts.map(named), resources: resources.map(located) };
    this.#subjects = settings.subjects && new Set(settings.subjects.map(this.spelt));
    this.#hints = hints && compileHints(hints);
    this.#arguments = args && (allows ? compileAllowedArguments : compileDeniedArguments)(args);
  }

  /** A name in the spelling in which this rule compares it. */
  readonly spelt = (name: string): string => (this.allows ? name : foldName(name));

  /** Whether the rule is about this caller, but for scopes, which a caller can ask for. */
  concerns(caller: Caller, held: HeldClaims): boolean {
    const { issuer, claims = {} } = this.settings;
    return (
      (issuer === undefined || sameIssuer(issuer, caller.issuer)) &&
      (this.#subjects?.has(this.spelt(caller.subject)) ?? true) &&
      Object.entries(claims).every(([name, values]) => {
        const { whole, split, missing } = held.of(name);
        // An issuer that leaves a claim out, as Entra does with too many groups, must not lift a restriction.
        if (missing) return !this.allows;
        return values.some((value) => (this.allows ? whole : split).has(value));
      })
    );
  }

  covers(server: string): boolean {
    return this.settings.servers?.includes(server) ?? true;
  }

  /** Whether it names anything of this kind on that server. */
  reaches(server: string, kind: Kind): boolean {
    return this.covers(server) && this.patterns[kind].some((pattern) => (pattern.server ?? server) === server);
  }

  /** For a server that it reaches: whether it names that one, or takes in every name. */
  isAbout(server: string, kind: Kind): boolean {
    const means = (pattern: Pattern): boolean => pattern.server === server || pattern.text === "*";
    return this.settings.servers !== undefined || this.patterns[kind].some(means);
  }

  /** Whether it matches every use of this kind on a server that it reaches. */
  matchesAll({ name, prefix }: Place, kind: Kind): boolean {
    const all = ["*", ...(prefix === undefined ? [] : [this.spelt(`${prefix}${SEPARATOR}*`)])];
    const broad = ({ text, server = name }: Pattern): boolean => server === name && all.includes(text);
    return !this.#hints && !this.#arguments && this.patterns[kind].some(broad);
  }

  matches(use: Use): boolean {
    return this.fitsArguments(use.args) && this.fitsDefinition(use);
  }

  fitsDefinition(use: Use): boolean {
    return (!this.#hints || (use.hints ? this.#hints(use.hints) : this.allows)) && this.names(use);
  }

  fitsArguments(args: Arguments | undefined): boolean {
    return !this.#arguments || (args ? this.#arguments(args) : this.allows);
  }

  names(use: Use): boolean {
    for (const { glob, visible, server } of this.patterns[use.kind]) {
      if (server !== undefined && server !== use.server.name) continue;
      if (this.allows ? glob(use.name) : use.spellings.some(glob)) return true;
      if (visible && (this.allows ? use.visibleNames : use.restrictedNames).some((name) => glob(this.spelt(name))))
        return true;
    }
    return false;
  }
}

interface Held {
  readonly whole: ReadonlySet<unknown>;
  readonly split: ReadonlySet<unknown>;
  readonly missing: boolean;
}

/** The values of a caller's claims, each read once however many rules name it. */
export class HeldClaims {
  readonly #read = new Map<string, Held>();

  constructor(readonly caller: Caller) {}

  /** Some issuers join a list with commas or spaces. An allow rule that split it would let in whoever can name a group. */
  of(name: string): Held {
    const known = this.#read.get(name);
    if (known) return known;
    const given = claimsNamed(this.caller.claims, name);
    const values = given.flat();
    const parts = values
      .filter((value) => typeof value === "string")
      .flatMap((text) => [...text.split(",").map((part) => part.trim()), ...text.split(/[\s,]+/)]);
    const read = { whole: new Set(values), split: new Set([...values, ...parts]), missing: given.length === 0 };
    this.#read.set(name, read);
    return read;
  }
}

/** Rules of one effect and kind. Those that name tools or prompts exactly are found without trying the others. */
export class RuleIndex {
  readonly size: number;
  readonly #exact = new Map<string, Rule[]>();
  readonly #wild: Rule[] = [];
  readonly #loose: boolean;
  #visible = false;
  /** For each tool that has been called, the rules that leave only its arguments to try. Each has a Hints of its own. */
  readonly #fitting = new WeakMap<Hints, readonly Rule[]>();

  constructor(rules: readonly Rule[], kind: Kind) {
    this.size = rules.length;
    this.#loose = rules[0]?.allows === false;
    for (const rule of rules) {
      const patterns = rule.patterns[kind];
      if (kind === "resources" || patterns.some(({ text }) => text.includes("*"))) this.#wild.push(rule);
      else for (const { text } of patterns) this.#exact.get(text)?.push(rule) ?? this.#exact.set(text, [rule]);
      this.#visible ||= patterns.some(({ visible }) => visible);
    }
  }

  /** The rules that might name it. */
  candidates(use: Use): readonly Rule[] {
    if (this.#exact.size === 0) return this.#wild;
    const names = this.#visible ? [use.name, ...use.restrictedNames] : [use.name];
    return [...names.flatMap((name) => this.#exact.get(this.#loose ? foldName(name) : name) ?? []), ...this.#wild];
  }

  matches(use: Use): boolean {
    const { hints, args } = use;
    if (!hints || !args) return this.candidates(use).some((rule) => rule.matches(use));
    let fitting = this.#fitting.get(hints);
    if (!fitting) {
      fitting = this.candidates(use).filter((rule) => rule.fitsDefinition(use));
      this.#fitting.set(hints, fitting);
    }
    for (const rule of fitting) if (rule.fitsArguments(args)) return true;
    return false;
  }
}
