// Whatever a token holds, or an issuer answers, the outcome is a caller, a token or an error of the gateway's own.
import fc from "fast-check";
import { expect, test } from "vitest";
import { Introspector } from "../../../src/auth/issuers/introspector.ts";
import { RESPONSE_BYTES, UnusableReply } from "../../../src/auth/issuers/issuer-client.ts";
import { readJwt } from "../../../src/auth/tokens/bearer.ts";
import { verifiedTokenOf } from "../../../src/auth/tokens/verified-token.ts";
import { TokenExchange } from "../../../src/features/remote/token-exchange.ts";
import { encode } from "../../../src/json/json-text.ts";
import { parseObject } from "../../../src/json/parse-object.ts";
import { SILENT_LOG } from "../../../src/protocol/log.ts";
import { holds, toText } from "./holds.js";
import { unlessRefused } from "./messages.js";
import { BULK_BYTES, mutationOf, textOf, withinBounds } from "./mutations.js";

const ISSUER = "https://issuer.example";
const SETTINGS = {
  issuer: ISSUER,
  endpoint: ISSUER,
  clientId: "gateway",
  clientSecret: "secret",
  grant: "token-exchange",
};
const RULES = { requiredClaims: ["org.id"], audienceClaim: "aud" };
const CLAIMS = {
  ...{ iss: ISSUER, sub: "ann", aud: ["https://gateway.example/mcp"], exp: 4e9, nbf: 1, iat: 1, jti: "one" },
  ...{ typ: "Bearer", scope: "read write", scp: ["read"], org: { id: "one" } },
};
const SAMPLES = {
  jwt: CLAIMS,
  introspection: { active: true, ...CLAIMS },
  exchange: { access_token: "issued", token_type: "Bearer", expires_in: 60 },
};

const answering = (text) => ({
  post: async () => parseObject(toText(text)) ?? Promise.reject(new UnusableReply("No JSON object.", 200)),
});
const base64 = (bytes) => Buffer.from(bytes, "latin1").toString("base64url");

/** Each gives a subject or a token. */
const READERS = {
  jwt: async (text) =>
    verifiedTokenOf(ISSUER, "token", readJwt(`${base64('{"alg":"ES256"}')}.${base64(text)}.c2ln`).claims, RULES).caller
      .subject,
  introspection: async (text) =>
    (await new Introspector(SETTINGS, RULES, answering(text), SILENT_LOG).verify("opaque")).caller.subject,
  exchange: (text) =>
    new TokenExchange("a", SETTINGS, { issuers: answering(text), tokenOf: () => "token" }, SILENT_LOG).tokenFor({}),
};

test.each(Object.keys(SAMPLES))("the sample %s is accepted", async (name) => {
  expect(await READERS[name](encode(SAMPLES[name]))).toBe(name === "exchange" ? "issued" : "ann");
});

holds(
  "a token's claims, an introspection or a token exchange gives a text or is refused",
  fc.asyncProperty(mutationOf(SAMPLES), async (mutation) => {
    const bytes = Math.min(BULK_BYTES, RESPONSE_BYTES);
    const text = textOf(SAMPLES[mutation.name], mutation, bytes);
    const outcome = await withinBounds(text, () => READERS[mutation.name](text)).catch(unlessRefused);
    if (outcome !== undefined) expect(outcome).toMatch(/./s);
  }),
  { numRuns: 400 },
);
