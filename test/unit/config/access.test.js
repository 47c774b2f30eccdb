import { expect, test } from "vitest";
import { load, oneServer, ref, refusal } from "../../support/config-files.js";

const ONE = "https://one.example/";
const TWO = "https://two.example";
const tools = ["*"];
const client = { endpoint: "https://one.example/introspect", clientId: "id" };

test("an empty policy is kept apart from no policy", () => {
  expect(load({ file: oneServer({}, { policy: [] }) })).toMatchObject({
    settings: { policy: [] },
    notices: [expect.stringContaining("allows nothing")],
  });
});

test("a rule may name a disabled or remote server, and an issuer without its trailing slash", () => {
  const mcpServers = { off: { command: "x", disabled: true }, far: { url: TWO } };
  const policy = [{ issuer: "https://one.example", servers: ["off", "far"], claims: { admin: true }, tools }];
  expect(load({ file: { mcpServers, policy, issuer: [ONE, TWO] } }).settings.policy).toEqual([
    { effect: "allow", issuer: ONE, servers: ["off", "far"], claims: { admin: [true] }, tools },
  ]);
});

test.each([
  [{ policy: null }, "list of rules"],
  [{ policy: { tools } }, "list of rules"],
  [{ policy: ["*"] }, "object in braces"],
  [{ policy: [{ scopes: ["a"] }] }, "matches nothing"],
  [{ policy: [{ tools: [] }] }, "empty list"],
  [{ policy: [{ tools, subjects: [] }] }, "empty list"],
  [{ policy: [{ tools, subjects: null }] }, "subjects: "],
  [{ policy: [{ tools, subjects: ["ci "] }] }, "no space at either end"],
  [{ policy: [{ tools, subjects: [ref("WHO")] }] }, "WHO is not set"],
  [{ policy: [{ tools, claims: {} }] }, "Name a claim"],
  [{ policy: [{ tools, claims: { groups: [] } }] }, "empty list"],
  [{ policy: [{ tools, claims: { groups: {} } }] }, "claims.groups: Write text, a number"],
  [{ policy: [{ tools, scopes: "read write" }] }, "each scope by itself"],
  [{ policy: [{ tools, scope: ["a"] }] }, 'Did you mean "scopes"?'],
  [{ policy: [{ tools, effect: "Deny" }] }, "allow, deny"],
  [{ policy: [{ tools, servers: ["A"] }] }, 'Did you mean "a"?'],
  [{ policy: [{ tools, servers: ["*"] }] }, "whole names"],
  [{ policy: [{ tools }], issuer: [ONE, TWO] }, "Several issuers"],
  [{ policy: [{ tools, issuer: TWO }], issuer: ONE }, "not a trusted issuer"],
  [{ introspection: client, issuer: ONE }, "no client secret"],
  [{ introspection: { ...client, clientSecret: "s" } }, "needs an issuer"],
  [{ introspection: { ...client, clientSecret: "s" }, issuer: [ONE, TWO] }, "Several issuers"],
  [{ introspection: { ...client, clientSecret: "s", endpoint: "http://one.example" }, issuer: ONE }, "loopback only"],
])("%j is refused with one error", (top, cause) => {
  const message = refusal({ file: oneServer({}, top) });
  expect(message).toContain(cause);
  expect(message).not.toContain("\n");
});

test("introspection takes the only issuer, and its secret from the variable before the file", () => {
  const file = oneServer({}, { issuer: ONE, introspection: { ...client, clientSecret: ref("UNSET") } });
  const { settings } = load({ file, env: { GATEHOUSE_INTROSPECTION_SECRET: "s" } });
  expect(settings.introspection).toEqual({ ...client, issuer: ONE, clientSecret: "s" });
});

test("a rule finds its server however the accent in its name was typed", () => {
  const name = "Cafe\u0301";
  const file = { mcpServers: { [name]: { command: "server" } }, policy: [{ tools, servers: ["Caf\u00e9"] }] };
  expect(load({ file }).settings.policy[0].servers).toEqual([name]);
});

const RULES = [{ scopes: ["admin"], tools }];

test.each([
  ["accessPolicy", { accessPolicy: RULES }],
  ["gateway.security.rules", { gateway: { security: { rules: RULES } } }],
  ["mcpServers.a.permissions", oneServer({ permissions: RULES })],
])("rules under %s are refused, not skipped", (place, top) => {
  expect(refusal({ file: oneServer({}, top) })).toContain(`${place}: This would be skipped`);
});

test("another program's lists that mention tools are still skipped", () => {
  const top = { agents: [{ name: "coder", tools: ["read"] }], permissions: { allow: ["Bash"] } };
  expect(load({ file: oneServer({}, top) }).settings.policy).toBeUndefined();
});

const noticesFor = (rule) =>
  load({ file: { mcpServers: { "Café notes": { command: "x" } }, policy: [{ tools }, { effect: "deny", ...rule }] } })
    .notices;

test.each([
  [{ tools: ["{delete,move}_*"] }, "Only * is a wildcard"],
  [{ tools: ["^delete"] }, "Only * is a wildcard"],
  [{ tools, subjects: ["ci-*"] }, "no wildcard"],
  [{ tools, claims: { email: ["*@example.com"] } }, "no wildcard"],
])("the deny rule %j, which would deny nothing, gets a notice", (rule, remedy) => {
  expect(noticesFor(rule)).toEqual([expect.stringContaining(remedy)]);
});

test("ordinary patterns get no notice", () => {
  expect(noticesFor({ tools: ["git__push", "a.b/*"], resources: ["x://{id}?q=*"], claims: { n: 1 } })).toEqual([]);
});

test("a server's name that no URL can hold is refused", () => {
  expect(refusal({ file: { mcpServers: { "\ud800": { command: "x" } } } })).toContain("cannot stand in a URL");
});

test("a policy with no allow rule gets a notice", () => {
  for (const policy of [
    [],
    [
      { effect: "deny", tools },
      { effect: "ask", tools },
    ],
  ])
    expect(load({ file: oneServer({}, { policy }) }).notices).toEqual([expect.stringContaining("allows nothing")]);
});

test.each([
  [{ policy: [{ tools, prompts: tools, hints: { readOnly: true } }] }, "about tools only"],
  [{ policy: [{ resources: tools, effect: "ask" }] }, "about tools only"],
  [{ policy: [{ tools, hints: { readOnlyHint: true } }] }, "no such key"],
  [{ policy: [{ tools, arguments: {} }] }, "Name an argument"],
  [{ policy: [{ tools, effect: "deny", scopes: "guest" }] }, "ask for fewer scopes"],
  [{ policy: [{ tools, effect: "ask", scopes: "guest" }] }, "ask for fewer scopes"],
  [{ audit: { arguments: true } }, "has no file"],
  [{ issuer: { url: ONE, jwksUri: "http://keys.example/" } }, "loopback only"],
])("%j is refused", (more, remedy) => {
  expect(refusal({ file: oneServer({}, more) })).toContain(remedy);
});
