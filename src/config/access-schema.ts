import * as z from "zod";
import { readIssuerUrl, readTrustedUrl } from "./addresses.js";
import { choice, group, matching, oneOrMore, setting, text, textAs, toggle } from "./values.js";

const issuerUrl = textAs(
  readIssuerUrl,
  "Write an https:// URL with no user, password, query or fragment. Plain HTTP is allowed on loopback only.",
);
export const trustedUrl = textAs(
  readTrustedUrl,
  "Write an https:// URL with no user, password or fragment. Plain HTTP is allowed on loopback only.",
);
const scopeList = textAs(
  (given) => (/^ *[!#-[\]-~][ !#-[\]-~]*$/.test(given) ? given.trim().split(/ +/) : undefined),
  'Write scopes with spaces between them, such as "read write", and with no quote or backslash.',
);
/** No HMAC: whoever can read a published key could sign with it. */
export const ASYMMETRIC_ALGORITHMS = [
  ...(["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"] as const),
  ...(["ES256", "ES384", "ES512", "EdDSA", "Ed25519"] as const),
];

export const issuerSchema = group({
  url: setting(issuerUrl, "The issuer, exactly as its tokens name it."),
  algorithms: setting(
    oneOrMore(choice(...ASYMMETRIC_ALGORITHMS), "List an algorithm, or leave the key out.").optional(),
    "The only signature algorithms to accept from it. Shared-key algorithms such as HS256 are refused.",
    { otherwise: "any asymmetric one" },
  ),
  jwksUri: setting(trustedUrl.optional(), "Where the gateway fetches its keys. Its metadata is then not read.", {
    otherwise: "from its metadata",
  }),
  audienceClaim: setting(text.optional(), "The claim that holds the audience, such as Cognito's client_id.", {
    otherwise: "aud",
  }),
  requiredClaims: setting(oneOrMore(text).optional(), "A token that lacks one of these claims is refused."),
});

export const introspectionSchema = group({
  issuer: setting(text.optional(), "Which of the trusted issuers the endpoint speaks for.", {
    otherwise: "the only one",
  }),
  endpoint: setting(trustedUrl, "The RFC 7662 endpoint. Opaque tokens are sent there and nowhere else."),
  clientId: setting(text, "The gateway's client id at the issuer."),
  clientSecret: setting(text.optional(), "Its secret. Take it from a variable.", {
    otherwise: "GATEHOUSE_INTROSPECTION_SECRET",
  }),
  jwt: setting(toggle.optional(), "Ask about that issuer's JWTs too, after checking their signature.", {
    otherwise: "false",
  }),
});

const tokenId = matching(
  /^(?!\s|eyJ[\w-]*\.[\w-]+\.)\P{Cc}+(?<!\s)$/u,
  "Write the token's jti claim, with no space at either end, and not the token itself.",
);

const revokedSchema = group({
  tokens: setting(oneOrMore(tokenId).optional(), "The jti of each token to refuse."),
  subjects: setting(oneOrMore(text).optional(), "Subjects whose tokens are all refused."),
});

/** Top-level settings: who gets in. */
export const access = {
  issuer: setting(
    oneOrMore(z.union([issuerUrl.transform((url) => ({ url })), issuerSchema])).optional(),
    "Trust this OAuth issuer, in place of the embedded one.",
    { flag: "<url>", repeatable: true, otherwise: "the embedded issuer" },
  ),
  audience: setting(oneOrMore(text).optional(), "Accept this token audience on /mcp too.", {
    flag: "<audience>",
    repeatable: true,
  }),
  scopes: setting(
    oneOrMore(scopeList, "Name a scope, or remove the key.")
      .transform((lists) => [...new Set(lists.flat())])
      .optional(),
    "The scopes that clients are told to ask for, with spaces between them.",
    { flag: "<scopes>", otherwise: "those of the policy", reload: true },
  ),
  noAuth: setting(toggle.prefault(false), "Ask for no token. Only on loopback, with no public URL and no issuer.", {
    flag: true,
  }),
  introspection: setting(introspectionSchema.optional(), "How to check opaque tokens."),
  revoked: setting(revokedSchema.optional(), "Tokens and subjects to refuse.", { reload: true }),
};
