import fc from "fast-check";
import { expect, test } from "vitest";
import { challengeFor, resourceMetadata } from "../../../src/auth/tokens/challenge.ts";
import { GatewayError } from "../../../src/protocol/errors.ts";
import { aud } from "./setup.js";

const metadataUrl = "https://gateway.example/.well-known/oauth-protected-resource/mcp";

function parametersOf(error, scopes = ["read", "write"]) {
  const challenge = challengeFor(error, { metadataUrl, scopes });
  expect(challenge).toMatch(/^Bearer \w+="[ !#-[\]-~]+"(, \w+="[ !#-[\]-~]+")*$/);
  return Object.fromEntries([...challenge.matchAll(/(\w+)="([^"]*)"/g)].map(([, name, value]) => [name, value]));
}

test.each([
  ["token_missing", {}, undefined, "read write"],
  ["token_expired", {}, "invalid_token", "read write"],
  ["token_misplaced", {}, "invalid_request", "read write"],
  ["scope_missing", { scopes: ["admin"] }, "insufficient_scope", "admin"],
])("%s is challenged with its code, its scopes and the way to the metadata", (reason, details, error, scope) => {
  const refusal = new GatewayError(reason, "No.", details);
  const expected = { error, scope, resource_metadata: metadataUrl, error_description: refusal.message };
  expect(parametersOf(refusal)).toEqual(expected);
});

test.each(["policy_denied", "issuer_unavailable", "host_refused"])("%s gets no challenge", (reason) => {
  expect(challengeFor(new GatewayError(reason, "No."), { metadataUrl, scopes: [] })).toBeUndefined();
});

test("no text can break the header, lengthen it much or add a parameter", () => {
  const holds = fc.property(fc.string({ unit: "binary" }), (text) => {
    const parameters = parametersOf(new GatewayError("token_invalid", text), []);
    expect(Object.keys(parameters)).toEqual(["error", "resource_metadata", "error_description"]);
    expect(parameters.error_description).toMatch(/^[^=]{1,600}$/);
  });
  fc.assert(holds, { seed: 20260728, examples: [['", scope="admin'], ["\r\nA: b\\"], ["x".repeat(9000)]] });
});

test("metadata names issuers and scopes only when there are some", () => {
  const bare = { resource: aud, bearer_methods_supported: ["header"] };
  expect(resourceMetadata({ resourceUrl: aud, issuers: [], scopes: [] })).toEqual(bare);
  expect(resourceMetadata({ resourceUrl: aud, issuers: ["https://id.example/"], scopes: ["read"] })).toEqual({
    ...bare,
    authorization_servers: ["https://id.example/"],
    scopes_supported: ["read"],
  });
});
