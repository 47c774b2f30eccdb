import { randomUUID } from "node:crypto";
import { SignJWT } from "jose/jwt/sign";
import type { Grant } from "../../protocol/caller.js";
import { type Claims, isText } from "../../protocol/claims.js";
import { GatewayError } from "../../protocol/errors.js";
import type { Secrets } from "../../secrets/secret.js";
import { type GrantRecord, grantOf } from "../grant-records.js";
import type { Grants } from "../grants.js";
import { isSignedBy, type Jwt } from "../tokens/bearer.js";
import { CLOCK_SKEW_MS, canonicalAudience, type VerifiedToken, verifiedTokenOf } from "../tokens/verified-token.js";
import type { TokenVerifier } from "./token-verifier.js";

/** The same on every replica and port, so that a principal is too. */
export const EMBEDDED_ISSUER = "urn:gatehouse:embedded";

/** Version 2 added the claim `read_only`, and version 3 `only`. */
const FORMAT_VERSION = 3;
const KEY_PURPOSE = "token";
const ALGORITHM = "HS256";

export interface MintRequest {
  readonly id?: string;
  readonly subject: string;
  readonly scopes: readonly string[];
  readonly ttlMs: number;
  readonly audience: string;
  /** Limits it to the tools that declare `readOnlyHint`. */
  readonly readOnly?: boolean | undefined;
  /** Limits it to these servers. */
  readonly only?: readonly string[] | undefined;
  /** More claims. They cannot replace the standard ones. */
  readonly claims?: Claims | undefined;
}

export async function mintToken(secrets: Secrets, request: MintRequest): Promise<string> {
  const { id = randomUUID(), subject, scopes, ttlMs, audience, readOnly, only, claims } = request;
  const now = Date.now();
  const iat = Math.floor(now / 1000);
  return new SignJWT({
    ...claims,
    ver: FORMAT_VERSION,
    read_only: readOnly || undefined,
    only,
    iss: EMBEDDED_ISSUER,
    sub: subject,
    aud: audience,
    ...(scopes.length > 0 && { scope: scopes.join(" ") }),
    jti: id,
    iat,
    // A token made just after its subject was revoked must work, even within the same second.
    iat_ms: now,
    exp: iat + Math.ceil(ttlMs / 1000),
  })
    .setProtectedHeader({ alg: ALGORITHM, typ: "at+jwt" })
    .sign(secrets.keysFor(KEY_PURPOSE)[0]);
}

/** Verifies the tokens of `gatehouse token`, and those of sign-ins, which name theirs in the claim `sid`. */
export class EmbeddedIssuer implements TokenVerifier {
  readonly issuer = EMBEDDED_ISSUER;
  readonly #keys: readonly Buffer[];
  readonly #keysOutsideHome: readonly Buffer[];
  readonly #grants: Grants;

  constructor(secrets: Secrets, grants: Grants) {
    this.#keys = secrets.keysFor(KEY_PURPOSE);
    this.#keysOutsideHome = secrets.outsideHome?.keysFor(KEY_PURPOSE) ?? [];
    this.#grants = grants;
  }

  async verify(jwt: Jwt): Promise<VerifiedToken> {
    const { text, claims } = jwt;
    const key = await this.#signerOf(jwt);
    if (!(Number(claims.ver) <= FORMAT_VERSION))
      throw new GatewayError("token_invalid", "The token was made by a later release of Gatehouse.");
    const verified = verifiedTokenOf(EMBEDDED_ISSUER, text, claims);
    const signIn = isText(claims.sid);
    const id = String(signIn ? claims.sid : claims.jti);
    const { subject, tokenId, tokenHash } = verified.caller.grant;
    const ofToken = {
      tokenId,
      tokenHash,
      ...(signIn ? { recorded: true } : { expires: verified.expiresAt + CLOCK_SKEW_MS }),
    };
    let grant: Grant = { id, subject, client: null, issuedAt: Number(claims.iat_ms), ...ofToken };

    // Whoever has read the home can sign with a secret that is kept there, so then only the ledger's word counts.
    const forgeable = !this.#keysOutsideHome.some((each) => each.equals(key));
    const unsure = forgeable || (signIn && !this.#grants.peek(id));
    const readOnly = claims.read_only === true;
    const holder = unsure ? await this.#grants.holderOf(id, text, (old) => fits(old, verified), readOnly) : undefined;
    const record = forgeable ? holder : this.#grants.peek(id)?.value;
    if (record) grant = { ...grantOf(id, record), recorded: false, ...ofToken };
    else if (forgeable) throw this.#unknown(grant, verified);
    const limits = {
      readOnly: readOnly || record?.readOnly === true,
      only: claims.only as string[] | undefined,
    };
    return { ...verified, caller: { ...verified.caller, ...limits, grant } };
  }

  async #signerOf({ text }: Jwt): Promise<Buffer> {
    for (const key of this.#keys) if (await isSignedBy(text, () => key, ALGORITHM)) return key;
    throw new GatewayError("token_invalid", "The token was changed, or made with another secret than this gateway's.");
  }

  #unknown(grant: Grant, { expiresAt }: VerifiedToken): GatewayError {
    if (Date.now() >= expiresAt) return new GatewayError("token_expired", "The token has expired.");
    const problem = "The gateway has no record of this token. It was made with another home, or by release 0.1.";
    return this.#grants.refusalOf(grant) ?? new GatewayError("token_invalid", problem);
  }

  /** There is no login to discover, so a refusal says where a token comes from. */
  explain(error: GatewayError): GatewayError {
    if (error.status !== 401) return error;
    const flags = error.reason === "token_audience" ? " and this endpoint's --public-url and --server" : "";
    return new GatewayError(error.reason, error.problem, {
      remedy: `Make one on the gateway's machine with \`gatehouse token --subject NAME\`${flags}, and send it as Authorization: Bearer <token>.`,
    });
  }
}

/** Whether a token may be the one that release 0.2 recorded. A sign-in's client may have asked for fewer scopes. */
function fits({ kind, subject, scopes, resource }: GrantRecord, { caller, audiences }: VerifiedToken): boolean {
  const signIn = isText(caller.claims.sid);
  return (
    kind === (signIn ? "sign-in" : "token") &&
    subject === caller.subject &&
    caller.scopes.every((scope) => scopes.includes(scope)) &&
    (signIn || scopes.every((scope) => caller.scopes.includes(scope))) &&
    (resource === null || audiences.join(" ") === canonicalAudience(resource))
  );
}
