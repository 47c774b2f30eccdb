import type { IssuerSettings } from "../../config/settings.js";
import { type Caller, type Grant, principalOf } from "../../protocol/caller.js";
import { type Claims, claimsNamed, clientIdOf, isText, tokenIdOf } from "../../protocol/claims.js";
import { GatewayError, quote } from "../../protocol/errors.js";
import { hashOf } from "../grant-records.js";

export const CLOCK_SKEW_MS = 30_000;

/** The claims in which issuers say what kind of token it is: Keycloak's, Cognito's, RFC 7662's and ForgeRock's. */
const KIND_CLAIMS = ["typ", "token_use", "token_type", "tokenName"];
const OTHER_KIND = /(?:^|:)(?:id|refresh|offline|logout|serialized)[^:]*$/i;
/** RFC 8725 gives each kind of JWT a type of its own. That of an access token is `at+jwt`. */
const OTHER_TYPE = /(?<!\bat|access[_-]?token)\+jwt$/i;

/** What an issuer's settings ask of its tokens' claims. */
export type ClaimRules = Partial<Pick<IssuerSettings, "requiredClaims" | "audienceClaim">>;

/** What a verified token says, and what its validity rests on. Times are in milliseconds since the epoch. */
export interface VerifiedToken {
  readonly caller: Caller & { readonly grant: Grant };
  readonly expiresAt: number;
  /** In canonical form. */
  readonly audiences: readonly string[];
  /** The published key that signed the token. */
  readonly key?: { readonly withdrawn: boolean };
  /** The issuer's word on an introspected token holds until `dueAt`. */
  readonly renewal?: { readonly dueAt: number; renew(): Promise<VerifiedToken> };
}

/** Reads claims that `issuer` has vouched for, by signature or introspection. */
export function verifiedTokenOf(issuer: string, token: string, claims: Claims, rules: ClaimRules = {}): VerifiedToken {
  for (const name of KIND_CLAIMS) requireAccessToken(claims[name]);
  const { sub: subject, exp, nbf = 0, iat } = claims;
  if (!isTime(exp)) throw incomplete("expiry", "exp");
  if (!isTime(nbf) || nbf * 1000 > Date.now() + CLOCK_SKEW_MS) {
    throw new GatewayError("token_invalid", "The token is not valid yet.", {
      remedy: "Wait until its nbf time, or correct the clock of the issuer or the gateway.",
    });
  }
  if (typeof subject !== "string" || subject === "") throw incomplete("subject", "sub");
  if (claims.cnf !== undefined) {
    throw new GatewayError("token_invalid", "The token is bound to a client's key, which this gateway cannot check.", {
      remedy: "Ask the issuer for a plain bearer token, without DPoP or certificate binding.",
    });
  }
  const missing = rules.requiredClaims?.find((name) => claimsNamed(claims, name).length === 0);
  if (missing !== undefined) throw incomplete(`${missing} claim, which this gateway requires`, missing);
  const audience = rules.audienceClaim === undefined ? claims.aud : claimsNamed(claims, rules.audienceClaim).flat();
  const [principal, client = null] = [principalOf(issuer, subject), clientIdOf(claims)];
  const grant = {
    id: hashOf(JSON.stringify([principal, client])),
    subject,
    client,
    issuedAt: isTime(iat) ? iat * 1000 : undefined,
    tokenId: tokenIdOf(claims),
    // Anyone can turn an ECDSA signature into another that is valid too.
    tokenHash: hashOf(/^eyJ[\w-]*\.[\w-]+\./.exec(token)?.[0] ?? token),
  };
  return {
    caller: { principal, issuer, subject, scopes: scopesOf(claims), claims, grant },
    expiresAt: exp * 1000,
    audiences: stringsOf(audience).map(canonicalAudience),
  };
}

/** Refuses a token whose type, in its header or a claim, marks it as another kind. */
export function requireAccessToken(type: unknown): void {
  if (typeof type !== "string" || !(OTHER_KIND.test(type) || OTHER_TYPE.test(type))) return;
  throw new GatewayError("token_invalid", `The token is not an access token: it is marked as ${quote(type)}.`, {
    remedy: "Send the access token that the issuer gave, and not an ID or refresh token.",
  });
}

/** Spellings of an audience differ only in a trailing slash, and in the case of scheme and host. */
export function canonicalAudience(audience: string): string {
  return audience.replace(/^[a-z][a-z\d+.-]*:\/\/[^/?#]*/i, (origin) => origin.toLowerCase()).replace(/\/$/, "");
}

function scopesOf(claims: Claims): string[] {
  const lists = [...stringsOf(claims.scope), ...stringsOf(claims.scp)];
  return [...new Set(lists.flatMap((list) => list.split(" ")).filter(isText))];
}

function stringsOf(claim: unknown): string[] {
  return [claim].flat().filter(isText);
}

function isTime(claim: unknown): claim is number {
  return Number.isFinite(claim);
}

function incomplete(what: string, claim: string): GatewayError {
  return new GatewayError("token_invalid", `The token has no ${what}.`, {
    remedy: `Set the issuer to put the ${claim} claim in its access tokens.`,
  });
}
