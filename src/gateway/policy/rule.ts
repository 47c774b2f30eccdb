import { sameIssuer } from "../../config/addresses.js";
import type { RuleSettings } from "../../config/settings.js";
import type { Caller } from "../../protocol/caller.js";
import { claimsNamed } from "../../protocol/claims.js";
import type { Kind } from "../../protocol/methods.js";
import { foldKey } from "../../protocol/unambiguous-keys.js";
import { type Arguments, type ArgumentTest, compileAllowedArguments, compileDeniedArguments } from "./arguments.js";
import { compileGlob, type Glob } from "./glob.js";
import { compileHints, type Hints } from "./hints.js";
import { compileAllowedUri, compileDeniedUri, isEvasive, MAX_URI_LENGTH, readingsOf } from "./resource-uri.js";

/** What a caller wants to use. A fact that is left out is not known yet, and is taken in the caller's favour. */
export class Use {
  #spellings: readonly string[] | undefined;

  constructor(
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
}

/** A server that looks names up loosely would run `wipe` for " Wipe", so a deny rule covers such spellings too. */
function foldName(name: string): string {
  // A final sigma depends on its neighbours, which a `*` hides.
  return foldKey(name.trim()).replaceAll("ς", "σ");
}

/** One rule, compiled. An allow rule matches what certainly fits it, and a deny or ask rule whatever might. */
export class Rule {
  readonly allows: boolean;
  readonly scopes: readonly string[];
  /** Those of tools and prompts are in the spelling in which they are compared. */
  readonly patterns: Readonly<Record<Kind, readonly string[]>>;
  readonly #globs: Readonly<Record<Kind, readonly Glob[]>>;
  readonly #hints: ((hints: Hints) => boolean) | undefined;
  readonly #arguments: ArgumentTest | undefined;

  constructor(readonly settings: RuleSettings) {
    const { effect, scopes = [], tools = [], prompts = [], resources = [], hints, arguments: args } = settings;
    const allows = effect === "allow";
    this.allows = allows;
    this.scopes = scopes;
    const spelt = (patterns: readonly string[]): readonly string[] => (allows ? patterns : patterns.map(foldName));
    this.patterns = { tools: spelt(tools), prompts: spelt(prompts), resources };
    this.#globs = {
      tools: this.patterns.tools.map(compileGlob),
      prompts: this.patterns.prompts.map(compileGlob),
      resources: resources.map(allows ? compileAllowedUri : compileDeniedUri),
    };
    this.#hints = hints && compileHints(hints);
    this.#arguments = args && (allows ? compileAllowedArguments : compileDeniedArguments)(args);
  }

  /** Whether the rule is about this caller, but for scopes, which a caller can ask for. */
  concerns(caller: Caller, held: HeldClaims): boolean {
    const { issuer, subjects, claims = {} } = this.settings;
    return (
      (issuer === undefined || sameIssuer(issuer, caller.issuer)) &&
      (subjects === undefined || subjects.includes(caller.subject)) &&
      Object.entries(claims).every(([name, values]) => {
        const { whole, split } = held.of(name);
        return values.some((value) => (this.allows ? whole : split).has(value));
      })
    );
  }

  covers(server: string): boolean {
    return this.settings.servers?.includes(server) ?? true;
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
    for (const glob of this.#globs[use.kind]) if (this.allows ? glob(use.name) : use.spellings.some(glob)) return true;
    return false;
  }
}

/** The values of a caller's claims, each read once however many rules name it. */
export class HeldClaims {
  readonly #read = new Map<string, { whole: ReadonlySet<unknown>; split: ReadonlySet<unknown> }>();

  constructor(readonly caller: Caller) {}

  /** Some issuers join a list with commas or spaces. An allow rule that split it would let in whoever can name a group. */
  of(name: string): { whole: ReadonlySet<unknown>; split: ReadonlySet<unknown> } {
    const known = this.#read.get(name);
    if (known) return known;
    const values = claimsNamed(this.caller.claims, name).flat();
    const parts = values
      .filter((value) => typeof value === "string")
      .flatMap((text) => [...text.split(",").map((part) => part.trim()), ...text.split(/[\s,]+/)]);
    const read = { whole: new Set(values), split: new Set([...values, ...parts]) };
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
  /** For each tool that has been called, the rules that leave only its arguments to try. Each has a Hints of its own. */
  readonly #fitting = new WeakMap<Hints, readonly Rule[]>();

  constructor(rules: readonly Rule[], kind: Kind) {
    this.size = rules.length;
    this.#loose = rules[0]?.allows === false;
    for (const rule of rules) {
      const patterns = rule.patterns[kind];
      if (kind === "resources" || patterns.some((pattern) => pattern.includes("*"))) this.#wild.push(rule);
      else for (const name of patterns) this.#exact.get(name)?.push(rule) ?? this.#exact.set(name, [rule]);
    }
  }

  /** The rules that might name it. */
  candidates(use: Use): readonly Rule[] {
    const exact = this.#exact.size > 0 && this.#exact.get(this.#loose ? (use.spellings[0] as string) : use.name);
    return exact ? [...exact, ...this.#wild] : this.#wild;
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
