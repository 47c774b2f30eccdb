import { clientSpelling } from "../../config/names.js";
import type { RuleSettings, Settings } from "../../config/settings.js";
import type { JsonObject } from "../../json/json-object.js";
import type { Json } from "../../json/json-text.js";
import type { Caller } from "../../protocol/caller.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import { KINDS, type Kind } from "../../protocol/methods.js";
import { foldKey } from "../../protocol/unambiguous-keys.js";
import { prefixesOf } from "../palette/names.js";
import { Arguments } from "./arguments.js";
import { hintsOf } from "./hints.js";
import { MAX_URI_LENGTH } from "./resource-uri.js";
import { HeldClaims, type Place, Rule, RuleIndex, Use } from "./rule.js";

const NOUNS = { tools: "tool", prompts: "prompt", resources: "resource" } as const;
const ASKED_HINTS = { destructive: { destructive: true }, writes: { readOnly: false }, all: undefined };
/** What RFC 6749 allows in a scope. A token may hold others, which no challenge can name. */
const SCOPE = /^[!#-[\]-~]+$/;

/** What becomes of a call that the policy does not refuse. */
export interface Decision {
  /** Whether it runs only once the owner agrees. */
  readonly asks: boolean;
  /** Why, in a sentence for the caller, if that is only because its token lacks a claim. */
  readonly note?: string | undefined;
}

export const ALLOWED: Decision = { asks: false };

/** The rules that apply to one caller, on one server, for one kind. */
interface Access extends Readonly<Record<RuleSettings["effect"], RuleIndex>> {
  /** Whether a name alone does not decide. */
  readonly conditional: boolean;
  /** Whether no name can be allowed. */
  readonly closed: boolean;
  /** Whether an allow rule is about this very server, and not about names that it may lack. */
  readonly meant: boolean;
}

/** The rules that concern one caller, whatever its scopes. */
interface CallerRules {
  readonly rules: readonly Rule[];
  readonly scopes: ReadonlySet<string>;
  readonly claims: HeldClaims;
  readonly access: Readonly<Record<Kind, Map<string, Access>>>;
}

/** Decides who may use what. With no rules at all, everything is allowed; with any, a deny wins. */
export class Policy {
  /** Whether there is a policy, so that only what a rule allows may be used. */
  readonly restricts: boolean;
  /** Whether any call can need the owner's approval. */
  readonly asks: boolean;
  /** Each server's `includeTools` and `excludeTools`. They hold for every caller, beside the rules. */
  readonly #toolLists = new Map<string, { readonly included: Rule; readonly excluded: Rule }>();
  readonly #prefixes: ReadonlyMap<string, string>;
  readonly #rules: readonly Rule[];
  readonly #advertised: readonly string[] | undefined;
  readonly #argumentNames: ReadonlySet<string>;
  // A cached token keeps its Caller object, so the rules are narrowed once for each token.
  readonly #narrowed = new WeakMap<Caller, CallerRules>();

  constructor(
    rules: readonly RuleSettings[] | undefined,
    {
      ask,
      scopes,
      mergesServers,
      servers = [],
    }: Partial<Pick<Settings, "ask" | "scopes" | "mergesServers" | "servers">> = {},
  ) {
    const asking: RuleSettings[] = ask ? [{ effect: "ask", tools: ["*"], hints: ASKED_HINTS[ask] }] : [];
    this.restricts = rules !== undefined;
    this.#prefixes = prefixesOf(mergesServers ? servers : []);
    const byPrefix = new Map([...this.#prefixes].map(([name, prefix]) => [prefix, name]));
    this.#rules = [...(rules ?? []), ...asking].map((rule) => new Rule(rule, byPrefix));
    this.asks = this.#rules.some(({ settings }) => settings.effect === "ask");
    for (const { name, includeTools, excludeTools } of servers) {
      if (!includeTools && !excludeTools) continue;
      const included = new Rule({ effect: "allow", tools: includeTools ?? ["*"] });
      this.#toolLists.set(name, { included, excluded: new Rule({ effect: "deny", tools: excludeTools ?? [] }) });
    }
    this.#advertised = scopes;
    this.#argumentNames = new Set(rules?.flatMap((rule) => Object.keys(rule.arguments ?? {}).map(foldKey)));
  }

  /** The scopes worth asking for on one server's own route, or with no `server`, on `/mcp`. */
  scopesFor(server: string | undefined): string[] {
    const allowing = this.#rules.filter((rule) => rule.allows && (server === undefined || rule.covers(server)));
    return [...new Set(this.#advertised ?? allowing.flatMap((rule) => rule.scopes))];
  }

  /** Whether this caller may be shown less than there is. */
  filters(caller: Caller): boolean {
    return this.restricts || this.#toolLists.size > 0 || caller.readOnly === true || caller.only !== undefined;
  }

  /** Whether some use of the name is allowed. With a tool's `definition`, its hints count. */
  allows(caller: Caller, server: string, kind: Kind, name: string, definition?: JsonObject): boolean {
    if (!this.filters(caller)) return true;
    const hinted = kind === "tools" && definition && this.inspects(caller, server);
    return this.#permits(caller, new Use(this.#place(server), kind, name, hinted ? hintsOf(definition) : undefined));
  }

  /** Whether the caller may use something of this kind there, if the server has a name that fits. */
  allowsAny(caller: Caller, server: string, kind: Kind): boolean {
    return isGranted(caller, server) && !(this.restricts && this.#accessOf(caller, server, kind).closed);
  }

  /** Whether the caller may use anything of a server, if it has a name that fits. */
  admits(caller: Caller, server: string): boolean {
    return KINDS.some((kind) => this.allowsAny(caller, server, kind));
  }

  /** The same, whatever names it has. */
  surelyAdmits(caller: Caller, server: string): boolean {
    // With a lone server, no rule can be about another.
    if (!this.restricts || this.#prefixes.size === 0) return this.admits(caller, server);
    return KINDS.some((kind) => this.allowsAny(caller, server, kind) && this.#accessOf(caller, server, kind).meant);
  }

  /** Whether a server's `includeTools` or `excludeTools` hides a tool from every caller. */
  hidesTool(server: string, name: string): boolean {
    return this.#hides(new Use(this.#place(server), "tools", name));
  }

  /** Throws if the name alone settles that the caller may not use it. */
  require(caller: Caller, server: string, kind: Kind, name: string): void {
    if (!this.allows(caller, server, kind, name)) throw this.refusalOf(caller, [server], kind, name);
  }

  /** Whether this caller's tool calls there must go through `decide` too. */
  inspects(caller: Caller, server: string): boolean {
    return caller.readOnly === true || (this.#rules.length > 0 && this.#accessOf(caller, server, "tools").conditional);
  }

  /**
   * Judges a tool call by all that is known of it, and throws the refusal. `definition` is undefined if the server does
   * not list the tool. `call` is left out where the arguments were judged before, as for a task.
   */
  decide(
    caller: Caller,
    server: string,
    name: string,
    definition: JsonObject | undefined,
    call?: { readonly arguments: Json | undefined },
  ): Decision {
    const args = call && new Arguments(call.arguments, this.#argumentNames);
    const use = new Use(this.#place(server), "tools", name, definition && hintsOf(definition), args);
    if (!this.#permits(caller, use)) throw this.#refusal(caller, [use]);
    const { allow, deny, ask } = this.#accessOf(caller, server, "tools");
    if (!definition) {
      const hinted = (rule: Rule): boolean => rule.settings.hints !== undefined && rule.names(use);
      const allowed =
        !this.restricts || allow.candidates(use).some((rule) => !rule.settings.hints && rule.matches(use));
      if (caller.readOnly || !allowed || [deny, ask].some((rules) => rules.candidates(use).some(hinted)))
        throw unlisted(name);
    }
    return ask.matches(use) ? { asks: true, note: this.#missingClaim(caller, ask, use) } : ALLOWED;
  }

  /** Why the caller may not use a name that belongs to one of `servers`. */
  refusalOf(caller: Caller, servers: readonly string[], kind: Kind, name: string): GatewayError {
    return this.#refusal(
      caller,
      servers.map((server) => new Use(this.#place(server), kind, name)),
    );
  }

  #place(name: string): Place {
    return { name, prefix: this.#prefixes.get(name) };
  }

  #permits(caller: Caller, use: Use): boolean {
    if (caller.readOnly && use.hints?.readOnly === false) return false;
    if (!isGranted(caller, use.server.name) || this.#hides(use)) return false;
    if (!this.restricts) return true;
    const { allow, deny } = this.#accessOf(caller, use.server.name, use.kind);
    return !use.evasive && allow.matches(use) && !deny.matches(use);
  }

  #hides(use: Use): boolean {
    const lists = use.kind === "tools" ? this.#toolLists.get(use.server.name) : undefined;
    if (lists === undefined) return false;
    if (use.evasive || !lists.included.names(use) || lists.excluded.names(use)) return true;
    // The list may come from a client's file.
    const respelt = clientSpelling(use.name);
    return respelt !== use.name && lists.excluded.names(new Use(use.server, use.kind, respelt));
  }

  /** `readings` differ only in their server. */
  #refusal(caller: Caller, readings: readonly Use[]): GatewayError {
    const granted = readings.filter(({ server }) => isGranted(caller, server.name));
    const use = (granted[0] ?? readings[0]) as Use;
    const what = `the ${NOUNS[use.kind]} ${quote(use.name)}`;
    if (granted.length === 0) {
      return new GatewayError("policy_denied", `The token is limited to other servers than the one with ${what}.`, {
        remedy: "Ask the gateway's owner for access whose --only names that server too.",
      });
    }
    if (caller.readOnly && use.hints?.readOnly === false) {
      return new GatewayError("policy_denied", `The token is read-only, and ${what} does not declare that it is.`, {
        remedy: "Use another tool, or ask the gateway's owner for a token without --read-only.",
      });
    }
    if (use.evasive) {
      const plain = use.kind === "resources" ? "URI with no dot segment or control character," : "name";
      return new GatewayError("policy_denied", `No policy rule can allow ${what}.`, {
        remedy: `Use a ${plain} of at most ${MAX_URI_LENGTH} characters.`,
      });
    }
    if (granted.some((each) => this.#hides(each))) {
      return new GatewayError("policy_denied", `The gateway's configuration hides ${what} from every caller.`, {
        remedy: "Ask the owner to change the server's includeTools or excludeTools.",
      });
    }
    for (const each of granted) {
      const needed = this.#scopesThatAllow(caller, each);
      if (!needed) continue;
      // A client replaces its token with one for exactly these, and must not lose what it could do before.
      const scopes = [...caller.scopes.filter((scope) => SCOPE.test(scope)), ...needed];
      return new GatewayError("scope_missing", `To use ${what}, the token needs the scopes: ${needed.join(" ")}.`, {
        scopes: [...new Set(scopes.map((scope) => this.#asAdvertised(scope)))],
      });
    }
    const others = use.args && this.#permits(caller, new Use(use.server, use.kind, use.name, use.hints));
    const problem = `The policy does not let this caller use ${what}${others ? " with these arguments" : ""}.`;
    const note = this.#missingClaim(caller, this.#accessOf(caller, use.server.name, use.kind).deny, use);
    return new GatewayError("policy_denied", note ? `${problem} ${note}` : problem);
  }

  /** Says so if each of `rules` that matches does because the token lacks a claim. */
  #missingClaim(caller: Caller, rules: RuleIndex, use: Use): string | undefined {
    const { claims } = this.#rulesOf(caller);
    const missing = rules
      .candidates(use)
      .filter((rule) => rule.matches(use))
      .map(({ settings }) => Object.keys(settings.claims ?? {}).find((name) => claims.of(name).missing));
    const [name] = missing;
    if (name === undefined || missing.includes(undefined)) return undefined;
    return `The token lacks the claim ${quote(name)}, so a rule on that claim applies to it.`;
  }

  /** The scopes of the allow rule that asks for the fewest new ones, unless a deny rule would refuse in any case. */
  #scopesThatAllow(caller: Caller, use: Use): readonly string[] | undefined {
    const { rules, scopes: held } = this.#rulesOf(caller);
    const matching = rules.filter((rule) => rule.covers(use.server.name) && rule.matches(use));
    if (matching.some(({ settings }) => settings.effect === "deny")) return undefined;
    const lacking = ({ scopes }: Rule): number => scopes.filter((scope) => !held.has(scope)).length;
    return matching.filter(({ allows }) => allows).sort((a, b) => lacking(a) - lacking(b))[0]?.scopes;
  }

  /** Entra's tokens say `admin` for the scope that a client must ask for as `api://…/admin`. */
  #asAdvertised(scope: string): string {
    const advertised = this.#advertised ?? [];
    if (advertised.includes(scope)) return scope;
    return advertised.find((long) => long.includes("://") && long.endsWith(`/${scope}`)) ?? scope;
  }

  #rulesOf(caller: Caller): CallerRules {
    let narrowed = this.#narrowed.get(caller);
    if (!narrowed) {
      const claims = new HeldClaims(caller);
      const rules = this.#rules.filter((rule) => rule.concerns(caller, claims));
      const access = { tools: new Map(), prompts: new Map(), resources: new Map() };
      narrowed = { rules, scopes: new Set(caller.scopes), claims, access };
      this.#narrowed.set(caller, narrowed);
    }
    return narrowed;
  }

  #accessOf(caller: Caller, server: string, kind: Kind): Access {
    const { rules, scopes, access } = this.#rulesOf(caller);
    const known = access[kind].get(server);
    if (known) return known;
    const applying = rules.filter(
      (rule) => rule.reaches(server, kind) && rule.scopes.every((scope) => scopes.has(scope)),
    );
    const having = (effect: RuleSettings["effect"]): Rule[] =>
      applying.filter((rule) => rule.settings.effect === effect);
    const narrowed = {
      allow: new RuleIndex(having("allow"), kind),
      deny: new RuleIndex(having("deny"), kind),
      ask: new RuleIndex(having("ask"), kind),
      conditional: applying.some(({ settings }) => settings.hints || settings.arguments || settings.effect === "ask"),
      closed: having("allow").length === 0 || having("deny").some((rule) => rule.matchesAll(this.#place(server), kind)),
      // A server serves resources that it does not list.
      meant: kind === "resources" || having("allow").some((rule) => rule.isAbout(server, kind)),
    };
    access[kind].set(server, narrowed);
    return narrowed;
  }
}

function isGranted({ only }: Caller, server: string): boolean {
  return only?.includes(server) ?? true;
}

function unlisted(name: string): GatewayError {
  const problem = `The server does not list the tool ${quote(name)}, so the gateway cannot tell what it does.`;
  return new GatewayError("policy_denied", problem, { remedy: "Call a tool by its name in tools/list." });
}
