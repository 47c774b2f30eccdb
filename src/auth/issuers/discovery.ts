import { canonicalIssuer } from "../../config/addresses.js";
import { quote } from "../../protocol/errors.js";
import { type IssuerClient, UnusableReply } from "./issuer-client.js";

export interface IssuerMetadata {
  /** As the issuer spells it, which is how clients must be told it. */
  readonly name: string;
  readonly keysUrl: string;
}

/** Finds an issuer's keys through RFC 8414 or OpenID Connect metadata. */
export async function discoverIssuer(issuer: string, client: IssuerClient): Promise<IssuerMetadata> {
  const problems: string[] = [];
  for (const url of issuerMetadataUrls(issuer)) {
    try {
      const { issuer: name, jwks_uri: keysUrl } = await client.get(url);
      if (typeof name !== "string" || canonicalIssuer(name) !== issuer) {
        problems.push(`${url} describes another issuer, ${quote(String(name))}.`);
      } else if (typeof keysUrl !== "string") {
        problems.push(`${url} has no jwks_uri.`);
      } else {
        return { name, keysUrl };
      }
    } catch (error) {
      // All these URLs are on one host, so a host that does not answer is tried only once.
      if (!(error instanceof UnusableReply)) throw error;
      problems.push(error.message);
    }
  }
  throw new Error(problems.join(" "));
}

/** In the order in which they are tried. */
export function issuerMetadataUrls(issuer: string): Set<string> {
  const { origin, pathname } = new URL(issuer);
  const path = pathname.replace(/\/$/, "");
  return new Set([
    `${origin}/.well-known/oauth-authorization-server${path}`,
    `${origin}/.well-known/openid-configuration${path}`,
    `${origin}${path}/.well-known/openid-configuration`,
    `${origin}${path}/.well-known/oauth-authorization-server`,
  ]);
}
