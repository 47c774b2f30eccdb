import type { RuleSettings, Settings } from "../../config/settings.js";
import type { JsonObject } from "../../json/json-object.js";
import type { Json } from "../../json/json-text.js";
import type { Caller } from "../../protocol/caller.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import type { Kind } from "../../protocol/methods.js";
import { foldKey } from "../../protocol/unambiguous-keys.js";
import { Arguments } from "./arguments.js";
import { hintsOf } from "./hints.js";
import { MAX_URI_LENGTH } from "./resource-uri.js";
import { HeldClaims, Rule, RuleIndex, Use } from "./rule.js";

const NOUNS = { tools: "tool", prompts: "prompt", resources: "resource" } as const;
const ASKED_HINTS = { destructive: { destructive: true }, writes: { readOnly: false }, all: undefined };
/** What RFC 6749 allows in a scope. A token may hold others, which no challenge can name. */
const SCOPE = /^[!#-[\]-~]+$/;

/** What becomes of a call that the policy does not refuse: it runs, or it runs once the owner agrees. */
export type Decision = "allow" | "ask";

/** The rules that apply to one caller, on one server, for one kind. */
interface Access extends Readonly<Record<RuleSettings["effect"], RuleIndex>> {
  /** Whether a name alone does not decide. */
  readonly conditional: boolean;
}

/** The rules that concern one caller, whatever its scopes. */
interface CallerRules {
  readonly rules: readonly Rule[];
  readonly scopes: ReadonlySet<string>;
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
  readonly #rules: readonly Rule[];
  readonly #advertised: readonly string[] | undefined;
  readonly #argumentNames: ReadonlySet<string>;
  // A cached token keeps its Caller object, so the rules are narrowed once for each token.
  readonly #narrowed = new WeakMap<Caller, CallerRules>();

  constructor(
    rules: readonly RuleSettings[] | undefined,
    { ask, scopes, servers = [] }: Partial<Pick<Settings, "ask" | "scopes" | "servers">> = {},
  ) {
    const asking: RuleSettings[] = ask ? [{ effect: "ask", tools: ["*"], hints: ASKED_HINTS[ask] }] : [];
    this.restricts = rules !== undefined;
    this.#rules = [...(rules ?? []), ...asking].map((rule) => new Rule(rule));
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
    return this.restricts || this.#toolLists.size > 0 || caller.readOnly === true;
  }

  /** Whether some use of the name is allowed. With a tool's `definition`, its hints count. */
  allows(caller: Caller, server: string, kind: Kind, name: string, definition?: JsonObject): boolean {
    if (!this.filters(caller)) return true;
    const hinted = kind === "tools" && definition && this.inspects(caller, server);
    return this.#permits(caller, server, new Use(kind, name, hinted ? hintsOf(definition) : undefined));
  }

  /** Whether any allow rule applies to this caller there, whatever the name. */
  allowsAny(caller: Caller, server: string, kind: Kind): boolean {
    return !this.restricts || this.#accessOf(caller, server, kind).allow.size > 0;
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
    const use = new Use("tools", name, definition && hintsOf(definition), args);
    if (!this.#permits(caller, server, use)) throw this.#refusal(caller, [server], use);
    const { allow, deny, ask } = this.#accessOf(caller, server, "tools");
    if (!definition) {
      const hinted = (rule: Rule): boolean => rule.settings.hints !== undefined && rule.names(use);
      const allowed =
        !this.restricts || allow.candidates(use).some((rule) => !rule.settings.hints && rule.matches(use));
      if (caller.readOnly || !allowed || [deny, ask].some((rules) => rules.candidates(use).some(hinted)))
        throw unlisted(name);
    }
    return ask.matches(use) ? "ask" : "allow";
  }

  /** Why the caller may not use a name that belongs to one of `servers`. */
  refusalOf(caller: Caller, servers: readonly string[], kind: Kind, name: string): GatewayError {
    return this.#refusal(caller, servers, new Use(kind, name));
  }

  #permits(caller: Caller, server: string, use: Use): boolean {
    if (caller.readOnly && use.hints?.readOnly === false) return false;
    if (this.#hides(server, use)) return false;
    if (!this.restricts) return true;
    const { allow, deny } = this.#accessOf(caller, server, use.kind);
    return !use.evasive && allow.matches(use) && !deny.matches(use);
  }

  #hides(server: string, use: Use): boolean {
    const lists = use.kind === "tools" ? this.#toolLists.get(server) : undefined;
    return lists !== undefined && (use.evasive || !lists.included.names(use) || lists.excluded.names(use));
  }

  #refusal(caller: Caller, servers: readonly string[], use: Use): GatewayError {
    const what = `the ${NOUNS[use.kind]} ${quote(use.name)}`;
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
    if (servers.some((server) => this.#hides(server, use))) {
      return new GatewayError("policy_denied", `The gateway's configuration hides ${what} from every caller.`, {
        remedy: "Ask the owner to change the server's includeTools or excludeTools.",
      });
    }
    for (const server of servers) {
      const needed = this.#scopesThatAllow(caller, server, use);
      if (!needed) continue;
      // A client replaces its token with one for exactly these, and must not lose what it could do before.
      const scopes = [...caller.scopes.filter((scope) => SCOPE.test(scope)), ...needed];
      return new GatewayError("scope_missing", `To use ${what}, the token needs the scopes: ${needed.join(" ")}.`, {
        scopes: [...new Set(scopes.map((scope) => this.#asAdvertised(scope)))],
      });
    }
    const others = use.args && this.#permits(caller, servers[0] as string, new Use(use.kind, use.name, use.hints));
    const problem = `The policy does not let this caller use ${what}${others ? " with these arguments" : ""}.`;
    return new GatewayError("policy_denied", problem);
  }

  /** The scopes of the rule that asks for the fewest new ones. More scopes can bring a deny rule into play, too. */
  #scopesThatAllow(caller: Caller, server: string, use: Use): readonly string[] | undefined {
    const { rules, scopes: held } = this.#rulesOf(caller);
    const matching = rules
      .filter((rule) => rule.settings.effect !== "ask" && rule.covers(server) && rule.matches(use))
      .map((rule) => ({ rule, missing: rule.scopes.filter((scope) => !held.has(scope)) }));
    // Each deny rule is filed under one scope that it lacks, so that no allow rule is tried against them all.
    const denials = new Map<string, string[][]>();
    for (const { rule, missing } of matching) {
      if (rule.allows) continue;
      const [first] = missing;
      if (first === undefined) return undefined;
      denials.get(first)?.push(missing) ?? denials.set(first, [missing]);
    }
    const denied = (added: readonly string[]): boolean =>
      added.some((scope) => denials.get(scope)?.some((lacking) => lacking.every((each) => added.includes(each))));
    return matching
      .filter(({ rule }) => rule.allows)
      .sort((a, b) => a.missing.length - b.missing.length)
      .find(({ missing }) => !denied(missing))?.rule.scopes;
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
      const held = new HeldClaims(caller);
      const rules = this.#rules.filter((rule) => rule.concerns(caller, held));
      const access = { tools: new Map(), prompts: new Map(), resources: new Map() };
      narrowed = { rules, scopes: new Set(caller.scopes), access };
      this.#narrowed.set(caller, narrowed);
    }
    return narrowed;
  }

  #accessOf(caller: Caller, server: string, kind: Kind): Access {
    const { rules, scopes, access } = this.#rulesOf(caller);
    const known = access[kind].get(server);
    if (known) return known;
    const applying = rules.filter(
      (rule) =>
        rule.patterns[kind].length > 0 && rule.covers(server) && rule.scopes.every((scope) => scopes.has(scope)),
    );
    const having = (effect: RuleSettings["effect"]): Rule[] =>
      applying.filter((rule) => rule.settings.effect === effect);
    const narrowed = {
      allow: new RuleIndex(having("allow"), kind),
      deny: new RuleIndex(having("deny"), kind),
      ask: new RuleIndex(having("ask"), kind),
      conditional: applying.some(({ settings }) => settings.hints || settings.arguments || settings.effect === "ask"),
    };
    access[kind].set(server, narrowed);
    return narrowed;
  }
}

function unlisted(name: string): GatewayError {
  const problem = `The server does not list the tool ${quote(name)}, so the gateway cannot tell what it does.`;
  return new GatewayError("policy_denied", problem, { remedy: "Call a tool by its name in tools/list." });
}
