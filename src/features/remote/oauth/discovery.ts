// Finds who issues the tokens of a server (RFC 9728), and that issuer's endpoints (RFC 8414 and OpenID Connect).

import * as z from "zod";
import { issuerMetadataUrls } from "../../../auth/issuers/discovery.js";
import { sameIssuer } from "../../../config/addresses.js";
import { requestText } from "../../../protocol/envelope.js";
import { quote, SetupError } from "../../../protocol/errors.js";
import { MODERN_VERSION } from "../../../protocol/versions.js";
import { frameModern, ownPayload } from "../../../upstream/dialects/modern-framing.js";
import { type Challenge, readChallenge, validScopes } from "../http/challenge.js";
import { type Answer, fetchHead, fetchNamed, type Named, type Sending } from "./guarded-fetch.js";

const MOST_REDIRECTS = 3;

/** Servers write null, or something else, for members that they do not fill. */
const optionalText = z.string().optional().catch(undefined);
const optionalList = z.array(z.string()).optional().catch(undefined);

const resourceSchema = z.object({
  resource: z.string(),
  authorization_servers: optionalList,
  scopes_supported: optionalList,
});

const issuerSchema = z.object({
  issuer: z.string(),
  authorization_endpoint: z.string(),
  token_endpoint: z.string(),
  registration_endpoint: optionalText,
  revocation_endpoint: optionalText,
  scopes_supported: optionalList,
  code_challenge_methods_supported: optionalList,
  token_endpoint_auth_methods_supported: optionalList,
  authorization_response_iss_parameter_supported: z.boolean().optional().catch(undefined),
});

export type IssuerMetadata = z.infer<typeof issuerSchema>;

/** Where a token for one server comes from. */
export interface Authority {
  readonly metadata: IssuerMetadata;
  /** Whether the endpoints in `metadata` may be at private addresses. */
  readonly allowPrivate: boolean;
  /** The server, as its tokens must name it. */
  readonly resource: string;
}

export interface Wanted {
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  /** The only issuer that the owner accepts. */
  readonly issuer: string | undefined;
  /** Where an earlier challenge said that the server's metadata is. Some servers challenge only a tool's call. */
  readonly resourceMetadata: string | undefined;
}

/** Also gives the scopes that the server asks for. */
export async function discover(wanted: Wanted): Promise<{ authority: Authority; scopes: readonly string[] }> {
  const { origin, pathname } = new URL(wanted.url);
  const { challenge, fromPrivate } = await probe(wanted);
  const pointer = challenge.resourceMetadata ?? wanted.resourceMetadata;
  const wellKnown = `${origin}/.well-known/oauth-protected-resource`;
  const places = pointer ? [pointer] : new Set([wellKnown + pathname.replace(/\/$/, ""), wellKnown]);
  const described = await firstDocument(places, fromPrivate, resourceSchema);
  if (pointer && !described)
    throw new SetupError(`the server says that its metadata is at ${quote(pointer)}, but none is.`);
  const { resource = origin + pathname, authorization_servers: issuers, scopes_supported } = described?.document ?? {};
  if (!covers(resource, wanted.url))
    throw new SetupError(`the server's metadata is for ${quote(resource)}, which is not the URL of its entry.`);
  if (wanted.issuer && issuers && !issuers.some((issuer) => sameIssuer(issuer, wanted.issuer as string)))
    throw new SetupError(`the server's issuer is ${quote(issuers.join(" or "))}, which is not its oauth.issuer.`);
  // A server of revision 2025-03-26 has no metadata, and is its own issuer.
  const issuer = wanted.issuer ?? issuers?.[0] ?? origin;
  const allowPrivate = wanted.issuer !== undefined || (described?.fromPrivate ?? fromPrivate);
  return {
    authority: { ...(await describeIssuer({ url: issuer, allowPrivate })), resource },
    scopes: challenge.scopes.length > 0 ? challenge.scopes : validScopes(scopes_supported ?? []),
  };
}

/** Asks with no token, and in a way that opens no session. */
async function probe({ url, headers }: Wanted): Promise<{ challenge: Challenge; fromPrivate: boolean }> {
  const method = "server/discover";
  const sending: Sending = {
    method: "POST",
    headers: {
      ...headers,
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
      "mcp-protocol-version": MODERN_VERSION,
      "mcp-method": method,
    },
    body: requestText(1, method, ownPayload(frameModern)),
  };
  let answer = await fetchHead(url, sending);
  const target = redirectOf(answer, url);
  if (target?.origin === new URL(url).origin) answer = await fetchHead(target.href, sending);
  return { challenge: readChallenge(answer.headers["www-authenticate"]), fromPrivate: answer.fromPrivate };
}

/** A server that could name any resource would be given the owner's token for another server. */
function covers(resource: string, url: string): boolean {
  const folderOf = ({ origin, pathname }: URL): string => `${origin}${pathname.replace(/\/$/, "")}/`;
  return URL.canParse(resource) && folderOf(new URL(url)).startsWith(folderOf(new URL(resource)));
}

async function describeIssuer({ url, allowPrivate }: Named): Promise<Omit<Authority, "resource">> {
  const found = URL.canParse(url) && (await firstDocument(issuerMetadataUrls(url), allowPrivate, issuerSchema));
  if (!found)
    throw new SetupError(
      `the server offers no OAuth sign-in: there is no issuer's metadata at ${quote(url)}. If it takes a key, give its entry "headers".`,
    );
  const metadata = found.document;
  if (!sameIssuer(metadata.issuer, url))
    throw new SetupError(`the metadata of ${quote(url)} describes another issuer, ${quote(metadata.issuer)}.`);
  if (!metadata.code_challenge_methods_supported?.includes("S256"))
    throw new SetupError(`the issuer ${quote(url)} does not offer PKCE with S256, which MCP requires.`);
  return { metadata, allowPrivate: found.fromPrivate };
}

async function firstDocument<Document>(
  urls: Iterable<string>,
  allowPrivate: boolean,
  schema: z.ZodType<Document>,
): Promise<{ document: Document; fromPrivate: boolean } | undefined> {
  for (const url of urls) {
    const { status, json, fromPrivate } = await get({ url, allowPrivate }, MOST_REDIRECTS);
    if (status >= 500) throw new SetupError(`${quote(url)} answered with status ${status}. Try again later.`);
    const document = status === 200 ? schema.safeParse(json).data : undefined;
    if (document) return { document, fromPrivate };
  }
  return undefined;
}

async function get(named: Named, redirects: number): Promise<Answer> {
  const answer = await fetchNamed(named, { method: "GET" });
  const target = redirects > 0 && redirectOf(answer, named.url);
  return target ? get({ url: target.href, allowPrivate: answer.fromPrivate }, redirects - 1) : answer;
}

function redirectOf({ status, headers: { location } }: Answer, base: string): URL | undefined {
  const redirects = status >= 300 && status < 400 && typeof location === "string" && URL.canParse(location, base);
  return redirects ? new URL(location, base) : undefined;
}
