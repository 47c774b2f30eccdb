import fc from "fast-check";
import { expect, test } from "vitest";
import { compileGlob } from "../../../../src/gateway/policy/glob.ts";
import { Policy } from "../../../../src/gateway/policy/policy.ts";

const who = (more) => ({ issuer: "https://id.example", subject: "ann", scopes: [], claims: {}, ...more });
const policyOf = (...rules) => new Policy(rules.map((rule) => ({ effect: "allow", ...rule })));
const deny = (rule) => ({ effect: "deny", ...rule });
const reads = (policy, uri) => policy.allows(who(), "a", "resources", uri);

function refusalOf(policy, caller, kind, name) {
  try {
    return policy.require(caller, "a", kind, name);
  } catch ({ reason, details }) {
    return [reason, details.scopes];
  }
}

test("no policy allows everything, and an empty one nothing", () => {
  const answers = (policy) => [policy.restricts, reads(policy, "x:/../y"), policy.allowsAny(who(), "a", "tools")];
  expect(answers(new Policy(undefined))).toEqual([false, true, true]);
  expect(answers(new Policy([]))).toEqual([true, false, false]);
});

test.each([
  [{ subjects: ["bob", "cy"] }, { subject: "cy" }, { subject: "cyd" }],
  [{ issuer: "https://id.example/" }, {}, { issuer: "https://id.example/b" }],
  [{ claims: { team: ["ops"] } }, { claims: { team: ["dev", "ops"] } }, { claims: { team: "devops" } }],
  [{ claims: { a: [1], b: [true] } }, { claims: { a: 1, b: true } }, { claims: { a: "1", b: true } }],
  [{ claims: { a: [1], b: [true] } }, { claims: { a: [1], b: true } }, { claims: { a: 1, b: [] } }],
])("the rule %j is for %j and not for %j", (rule, inside, outside) => {
  const answers = (policy) => [inside, outside].map((caller) => policy.allows(who(caller), "a", "tools", "t"));
  expect(answers(policyOf({ ...rule, tools: ["*"] }))).toEqual([true, false]);
  expect(answers(policyOf(deny({ ...rule, tools: ["*"] }), { tools: ["*"] }))).toEqual([false, true]);
});

test("an allow rule needs all of its scopes", () => {
  const allows = (...scopes) =>
    policyOf({ scopes: ["a", "b"], tools: ["*"] }).allows(who({ scopes }), "a", "tools", "t");
  expect([allows("b", "a", "c"), allows("a")]).toEqual([true, false]);
});

test.each([
  [{ subjects: ["Cy@Example.com"] }, { subject: "cy@example.COM" }],
  [{ claims: { team: ["ops"] } }, { claims: {} }],
  [{ claims: { team: ["ops"] } }, { claims: { team: null } }],
  [{ claims: { "realm.roles": ["guest"], a: [1] } }, { claims: { realm: {}, a: 1 } }],
])("the rule %j restricts %j, and does not allow it", (rule, caller) => {
  const allows = (policy) => policy.allows(who(caller), "a", "tools", "t");
  const decided = policyOf({ tools: ["*"] }, { ...rule, effect: "ask", tools: ["*"] });
  expect(allows(policyOf({ ...rule, tools: ["*"] }))).toBe(false);
  expect(allows(policyOf(deny({ ...rule, tools: ["*"] }), { tools: ["*"] }))).toBe(false);
  expect(decided.decide(who(caller), "a", "t", undefined).asks).toBe(true);
});

test("a rule covers only its servers and the kinds that it names", () => {
  const policy = policyOf({ servers: ["a"], tools: ["*"] }, deny({ prompts: ["*"] }));
  const caller = who();
  const places = [
    ["a", "tools"],
    ["b", "tools"],
    ["a", "prompts"],
    ["a", "resources"],
  ];
  expect(places.map((place) => policy.allows(caller, ...place, "x"))).toEqual([true, false, false, false]);
  expect(places.map((place) => policy.allowsAny(caller, ...place))).toEqual([true, false, false, false]);
});

test("scopes are asked for only when they would let the caller in", () => {
  const policy = policyOf(
    { scopes: ["admin", "mfa"], tools: ["*"] },
    { scopes: ["read", "write"], tools: ["edit"] },
    deny({ subjects: ["eve"], tools: ["erase"] }),
  );
  expect(policy.scopesFor(undefined)).toEqual(["admin", "mfa", "read", "write"]);
  expect(refusalOf(policy, who({ scopes: ["read"] }), "tools", "edit")).toEqual(["scope_missing", ["read", "write"]]);
  expect(refusalOf(policy, who(), "tools", "erase")).toEqual(["scope_missing", ["admin", "mfa"]]);
  expect(refusalOf(policy, who({ subject: "eve" }), "tools", "erase")).toEqual(["policy_denied", undefined]);
  expect(refusalOf(policy, who(), "prompts", "p")).toEqual(["policy_denied", undefined]);
  expect(refusalOf(policy, who({ scopes: ["admin", "mfa"] }), "tools", "erase")).toBeUndefined();
});

test("a glob agrees with the regular expression that it stands for", () => {
  const over = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 6 });
  const holds = fc.property(over("a", "*", "*", ".", "?"), over("a", "a", ".", "?", "/", "\n"), (pattern, text) => {
    const expression = new RegExp(`^${pattern.replace(/[.?]/g, "\\$&").replaceAll("*", ".*")}$`, "s");
    expect(compileGlob(pattern)(text)).toBe(expression.test(text));
  });
  fc.assert(holds, { seed: 20260728, numRuns: 5000 });
});

test("a name built to make a matcher backtrack gets its answer", () => {
  expect(compileGlob(`${"*a".repeat(30)}*b*`)("a".repeat(1_000_000))).toBe(false);
});

test.each(
  [
    ...["../k", "./k", "a/..", "..?x", "..#x", "..;/k", ".. ", "..\\k", "a\\..\\k", ".\t./k", ".\r\n./k", "．．/k"],
    ...["%2e%2E/k", ".%2e%2fk", "%252e%252e/k", "%25%32%65./k", "%2\te./k", ".%09./k", "..%5ck", "k%00.md", "?f=../k"],
    `%${"25".repeat(2000)}2e./k`,
    "k".repeat(8192),
  ].map((path) => [JSON.stringify(path.slice(0, 20)), path]),
)("no allow rule matches the path %s", (_name, path) => {
  const policy = policyOf({ resources: ["file:///pub/*"] }, { scopes: ["admin"], resources: ["*"] });
  expect(refusalOf(policy, who(), "resources", `file:///pub/${path}`)).toEqual(["policy_denied", undefined]);
});

test.each(["a..b", ".hidden", "...", "a.", "100%", "a%20b", "%zz", "naïve", "{name}{?q}", "a?v=1.2#top"])(
  "the ordinary path %j is allowed",
  (path) => {
    const policy = policyOf({ resources: ["file:///pub/*"] }, deny({ resources: ["*.key", "file:///pub/b/*"] }));
    expect(reads(policy, `file:///pub/${path}`)).toBe(true);
  },
);

test("a query or fragment cannot supply the ending that an allow rule asks for", () => {
  const policy = policyOf({ resources: ["file:///*.md"] });
  const uris = ["file:///a.md", "file:///a.key?.md", "file:///a.key#.md"];
  expect(uris.map((uri) => reads(policy, uri))).toEqual([true, false, false]);
});

test.each([
  ["file:///pub/key", ["file:///pub/%6bey", "file:///pub/%256Bey", "file:///pub%2Fkey", "file:///pub\\key"]],
  ["file:///pub/key", ["FILE:///pub/key", "file:///pub//key", "file:/pub/key", "file://localhost/pub/key"]],
  ["file:///pub/key", ["file:///pub/key?a", "file:///pub/key#a", "file:///pub/key/", "file:///pub/key%3Fa"]],
  [
    "file:///pub/key",
    [" file:///pub/key ", "file:///pub/k\ney", "file:///pub/KEY", "file:///pub/key.", "file:pub/key"],
  ],
  ["https://db.example/a/*", ["https://DB.example:443/a/1", "https://u:p@db.example/a/1", "https://db.example./a/1"]],
  ["https://db.example:443/a", ["https://db.example/a"]],
  ["notes://Team/a%20b/*", ["notes://team/a b/1", "notes://Team/a%20b/1"]],
  ["notes://team/café", ["notes://team/caf%C3%A9", "notes://team/cafe\u0301"]],
  ["notes://team/a?v=1", ["notes://team/a?v=%31#top"]],
  ["notes://team/dir/", ["notes://team/dir"]],
])("a deny of %s holds for %j", (pattern, uris) => {
  const policy = policyOf({ resources: ["*"] }, deny({ resources: [pattern] }));
  const neighbours = ["file:///pub/key2", "https://db.example/ab", "notes://team/a?v=2"];
  expect([...uris, ...neighbours].filter((uri) => reads(policy, uri))).toEqual(neighbours);
});

test("a deny rule ignores the case and padding of a name, and an allow rule does not", () => {
  const policy = policyOf({ tools: ["*"], prompts: ["greet"] }, deny({ tools: ["*_Delete", "ΟΣ*"] }));
  for (const name of ["a_delete", "A_DELETE", " a_delete\n", "ΟΣΑ"]) {
    expect(policy.allows(who(), "a", "tools", name), name).toBe(false);
  }
  expect(policy.allows(who(), "a", "tools", "a_deleted")).toBe(true);
  expect(policy.allows(who(), "a", "prompts", "Greet")).toBe(false);
});
