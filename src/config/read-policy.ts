import { isRecord } from "../json/parse-object.js";
import { quote } from "../protocol/errors.js";
import { KINDS } from "../protocol/methods.js";
import { introspectionSchema } from "./access-schema.js";
import { sameIssuer } from "./addresses.js";
import type { Diagnostics } from "./diagnostics.js";
import { type ReadContext, readFields, strictMembers } from "./fields.js";
import type { Located } from "./located.js";
import { lintRule } from "./policy-lint.js";
import { ruleSchema } from "./policy-schema.js";
import type { IntrospectionSettings, IssuerSettings, RuleSettings } from "./settings.js";
import { suggest } from "./spelling.js";

/** Undefined when the issuers have an error of their own, so that nothing can be said about them. */
type Issuers = readonly IssuerSettings[] | undefined;

/** The trusted issuer that an object's `issuer` key names, in the spelling that its tokens use. */
function findIssuer(
  named: string | undefined,
  owner: Located,
  issuers: Issuers,
  diagnostics: Diagnostics,
): string | undefined {
  if (!issuers) return undefined;
  const urls = issuers.map(({ url }) => url);
  if (urls.length > 1 && !owner.members().has("issuer")) {
    diagnostics.error(
      owner,
      `Several issuers are trusted, so this must say which it means. Add "issuer", with one of: ${urls.join(", ")}.`,
    );
  }
  if (named === undefined) return undefined;
  const found = urls.find((url) => sameIssuer(url, named));
  const remedy = urls.length ? `Use one of: ${urls.join(", ")}.` : "Trust it with --issuer, or remove this key.";
  if (!found) diagnostics.error(owner.at("issuer"), `This is not a trusted issuer. ${remedy}`);
  return found;
}

/** The server that a rule names, in its entry's spelling: an accent can be typed in two ways that look the same. */
function findServer(name: string, rule: Located, servers: readonly string[], diagnostics: Diagnostics): string {
  const found = servers.includes(name) ? name : servers.find((server) => server.normalize() === name.normalize());
  if (found !== undefined) return found;
  const remedy =
    name.includes("*") || servers.length === 0
      ? 'Write whole names, or leave "servers" out to mean all.'
      : suggest(name, servers);
  diagnostics.error(rule.at("servers"), `There is no server named ${quote(name)}. ${remedy}`);
  return name;
}

function readRule(given: Located, issuers: Issuers, servers: readonly string[], context: ReadContext): RuleSettings {
  const { diagnostics } = context;
  const members = strictMembers(ruleSchema.shape, given, diagnostics);
  const { effect: written, issuer, ...rule } = readFields(ruleSchema.shape, members, context);
  const effect = written ?? "deny";
  if (isRecord(given.value) && !KINDS.some((kind) => members.has(kind))) {
    diagnostics.error(
      given,
      'This rule matches nothing. Give it "tools", "prompts" or "resources"; ["*"] means all of a kind.',
    );
  }
  const forTools = effect === "ask" ? effect : ["hints", "arguments"].find((key) => members.has(key));
  for (const kind of ["prompts", "resources"]) {
    if (forTools && members.has(kind))
      diagnostics.error(given.at(kind), `"${forTools}" is about tools only. Give the ${kind} a rule of their own.`);
  }
  if (rule.servers) rule.servers = rule.servers.map((name) => findServer(name, given, servers, diagnostics));
  if (written && written !== "allow" && members.has("scopes"))
    diagnostics.error(
      given.at("scopes"),
      `A client can ask for fewer scopes, and so get past this ${effect} rule. Match "subjects" or "claims" here, or put the scopes on an allow rule.`,
    );
  lintRule({ ...rule, effect }, given, diagnostics);
  return { ...rule, effect, issuer: findIssuer(issuer, given, issuers, diagnostics) };
}

export function readPolicy(
  given: Located | undefined,
  issuers: Issuers,
  servers: readonly string[],
  context: ReadContext,
): RuleSettings[] | undefined {
  if (!given) return undefined;
  if (!Array.isArray(given.value)) {
    context.diagnostics.error(given, 'Write a list of rules, such as [{ "tools": ["read_*"] }].');
    return [];
  }
  const rules = given.value.map((_, index) => readRule(given.at(index), issuers, servers, context));
  if (!rules.some(({ effect }) => effect === "allow"))
    context.diagnostics.notice(
      given,
      'The policy has no allow rule, so it allows nothing. To allow all that it does not deny, add { "tools": "*", "prompts": "*", "resources": "*" }.',
    );
  return rules;
}

export function readIntrospection(
  given: Located | undefined,
  issuers: Issuers,
  secret: string | undefined,
  context: ReadContext,
): IntrospectionSettings | undefined {
  if (!given) return undefined;
  const { diagnostics } = context;
  const members = strictMembers(introspectionSchema.shape, given, diagnostics);
  if (!isRecord(given.value)) return undefined;
  if (secret) members.delete("clientSecret");
  else if (!members.has("clientSecret"))
    diagnostics.error(given, 'There is no client secret. Set GATEHOUSE_INTROSPECTION_SECRET, or add "clientSecret".');
  for (const key of ["endpoint", "clientId"])
    if (!members.has(key)) diagnostics.error(given, `"${key}" is missing. Add it.`);
  if (issuers?.length === 0 && !members.has("issuer"))
    diagnostics.error(given, "Introspection needs an issuer. Name it with --issuer.");

  const {
    endpoint,
    clientId,
    clientSecret = secret,
    ...named
  } = readFields(introspectionSchema.shape, members, context);
  const issuer = findIssuer(named.issuer, given, issuers, diagnostics) ?? issuers?.[0]?.url;
  return issuer && endpoint && clientId && clientSecret
    ? { ...named, issuer, endpoint, clientId, clientSecret }
    : undefined;
}
