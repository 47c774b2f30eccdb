import fc from "fast-check";
import { expect, test } from "vitest";
import { Policy } from "../../../../src/gateway/policy/policy.ts";
import { readingsOf } from "../../../../src/gateway/policy/resource-uri.ts";
import { JsonObject } from "../../../../src/json/json-object.ts";
import { encode } from "../../../../src/json/json-text.ts";

const who = (more) => ({ issuer: "https://id.example", subject: "ann", scopes: [], claims: {}, ...more });
const tools = ["*"];
const policyOf = (...rules) => new Policy(rules.map((rule) => ({ effect: "allow", tools, ...rule })));
const tool = (annotations) => JsonObject.of({ annotations });

/** `args` is JSON text or a value, and a `definition` of null means that the server does not list the tool. */
function decide(policy, { args, definition = tool(), caller = who(), name = "t" } = {}) {
  const given = typeof args === "string" || args === undefined ? args : encode(args);
  try {
    policy.require(caller, "a", "tools", name);
    return policy.decide(caller, "a", name, definition ?? undefined, { arguments: given }).asks ? "ask" : "allow";
  } catch (error) {
    return error.details.scopes ?? error.reason;
  }
}

test.each([
  [undefined, ["destructive", "openWorld"]],
  [{ readOnlyHint: "true", destructiveHint: null, openWorldHint: 0 }, ["destructive", "openWorld"]],
  [{ readOnlyHint: true, destructiveHint: true }, ["readOnly", "openWorld"]],
  [{ destructiveHint: false, idempotentHint: true, openWorldHint: false }, ["idempotent"]],
])("the annotations %j say %j", (annotations, expected) => {
  const says = (hint) => policyOf({ hints: { [hint]: true } }).allows(who(), "a", "tools", "t", tool(annotations));
  expect(["readOnly", "destructive", "idempotent", "openWorld"].filter(says)).toEqual(expected);
});

test("a tool that is not listed is refused wherever its hints would count, and only there", () => {
  const hints = { destructive: true };
  const unlisted = (policy, caller) => decide(policy, { definition: null, caller });
  expect([
    unlisted(policyOf({ hints })),
    unlisted(policyOf({}, { effect: "deny", hints })),
    unlisted(new Policy(undefined, { ask: "destructive" })),
    unlisted(new Policy(undefined), who({ readOnly: true })),
  ]).toEqual(Array(4).fill("policy_denied"));
  expect(unlisted(policyOf({}, { hints }, { effect: "deny", tools: ["other"], hints }))).toBe("allow");
});

const SHARED = "/srv/shared/a";
const allowing = policyOf({ arguments: { path: ["/srv/shared/*"] } });
const denying = policyOf({}, { effect: "deny", arguments: { path: ["/srv/own/*"], to: ["/srv/own/*"] } });

test.each(
  [
    ...["/srv/own/a", "/srv/shared/../own/a", "/srv/shared/%252e%252e/own", "/srv/shared/a\0", "own/a", "~/a", ""],
    ...["file:///srv/own/a", "\\srv\\shared\\a", " /srv/shared/a", `${SHARED}${"a".repeat(8192)}`],
    ...[`${SHARED}${"\u0301\u0316".repeat(20)}`, 7, null, { a: SHARED }],
  ]
    .map((path) => [encode({ path })])
    .concat([
      [encode({ path: [SHARED, "/srv/own/a"] })],
      [encode({ path: [[SHARED]] })],
      [encode({ path: Array(4097).fill(SHARED) })],
      [encode({ Path: SHARED })],
      [encode({ path: SHARED, PATH: SHARED })],
      [`{"path":"${SHARED}","p\\u0061th":"${SHARED}"}`],
      [encode([SHARED])],
    ]),
)("bad arguments %# get past neither an allow nor a deny rule", (args) => {
  expect([decide(allowing, { args }), decide(denying, { args })], args.slice(0, 80)).toEqual([
    "policy_denied",
    "policy_denied",
  ]);
});

test("an allow rule needs its arguments, and a deny rule looks at each that is there", () => {
  const both = (args) => [decide(allowing, { args }), decide(denying, { args })];
  expect(both({ path: [SHARED, "/srv/shared/café.md"], other: "../x" })).toEqual(["allow", "allow"]);
  for (const args of [undefined, {}, { path: [] }]) expect(both(args)).toEqual(["policy_denied", "allow"]);
  for (const to of ["/SRV//own/a", "/srv/%6fwn/a", "/srv/shared/a\n"])
    expect(both({ path: SHARED, to })).toEqual(["allow", "policy_denied"]);
  expect([allowing, denying].map((policy) => policy.allows(who(), "a", "tools", "t", tool()))).toEqual([true, true]);
});

test("the short way for a plain path gives the readings that the long way does", () => {
  const path = fc
    .string({ unit: fc.constantFrom("/", "a", "B", ".", "-", " "), maxLength: 8 })
    .filter((uri) => !/[. ]$/.test(uri));
  // A fragment forces the long way, and is cut off again there. It would hide a final dot or space, so none has one.
  const long = (uri) => readingsOf(`${uri}#`).filter((reading) => !reading.includes("#"));
  const holds = fc.property(path, (uri) => void expect(new Set(readingsOf(uri))).toEqual(new Set([uri, ...long(uri)])));
  fc.assert(holds, { seed: 20260728, numRuns: 2000 });
});

test("ask allows nothing, loses to deny, and matches other spellings", () => {
  const ask = { effect: "ask", tools: ["erase"] };
  const erase = (policy, name = "erase") => decide(policy, { name });
  expect([erase(policyOf(ask)), erase(policyOf({}, ask, { ...ask, effect: "deny" }))]).toEqual([
    "policy_denied",
    "policy_denied",
  ]);
  expect(["erase", " ERASE", "read"].map((name) => erase(policyOf({}, ask), name))).toEqual(["ask", "ask", "allow"]);
});

test.each([
  ["destructive", ["allow", "allow", "ask"]],
  ["writes", ["allow", "ask", "ask"]],
  ["all", ["ask", "ask", "ask"]],
])("--ask %s needs no policy", (ask, expected) => {
  const definitions = [{ readOnlyHint: true }, { destructiveHint: false }, {}].map(tool);
  expect(definitions.map((definition) => decide(new Policy(undefined, { ask }), { definition }))).toEqual(expected);
});

test("a step-up is offered only by a rule that the hints and arguments fit, and never to a read-only token", () => {
  const policy = policyOf(
    { scopes: ["read"], hints: { readOnly: true } },
    { scopes: ["write"], arguments: { path: ["/srv/*"] } },
  );
  const caller = who({ scopes: ["mail", "read"] });
  expect(decide(policy, { caller, args: { path: SHARED } })).toEqual(["mail", "read", "write"]);
  expect(decide(policy, { caller, args: { path: "/etc/a" } })).toBe("policy_denied");
  expect(decide(policy, { caller: { ...caller, readOnly: true }, args: { path: SHARED } })).toBe("policy_denied");
});

test("a step-up names scopes as --scopes spells them", () => {
  const scopes = ["api://app/use", "api://app/admin"];
  const policy = new Policy([{ effect: "allow", tools, scopes: ["admin"] }], { scopes });
  expect([policy.scopesFor(undefined), decide(policy, { caller: who({ scopes: ["use"] }) })]).toEqual([scopes, scopes]);
});

test.each([
  ["groups", { groups: "eng,contractors" }, false],
  ["groups", { groups: ["eng contractors"] }, false],
  ["realm_access.roles", { realm_access: { roles: ["contractors"] } }, true],
  ["https://app.example/groups", { "https://app.example/groups": ["contractors"] }, true],
  ["https://app.example/user.groups", { "https://app.example/user": { groups: "contractors" } }, true],
])("a deny rule on %s stops %j, and an allow rule matches only whole values", (name, claims, whole) => {
  const rule = { claims: { [name]: ["contractors"] } };
  const lets = (policy) => policy.allows(who({ claims }), "a", "tools", "t");
  expect([lets(policyOf({}, { ...rule, effect: "deny" })), lets(policyOf(rule))]).toEqual([false, whole]);
});
