// The gateway as an OAuth client. oauth4webapi makes the requests and checks the browser's answer. The issuer's
// answers are read here, since that library refuses what many hosted issuers send: a null, a status of 200 with an
// error or a registration, or an ID token of which nothing is used.

import * as oauth from "oauth4webapi";
import * as z from "zod";
import { basicAuthorization } from "../../../auth/issuers/issuer-client.js";
import { messageOf, quote, SetupError } from "../../../protocol/errors.js";
import { IssuerRefusal } from "../errors.js";
import { validScopes } from "../http/challenge.js";
import type { Authority } from "./discovery.js";
import { fetchNamed, requireAllowed, type Sending } from "./guarded-fetch.js";

/** Those with which issuers refuse. Under another, such as 404, the error comes from whatever stands in front. */
const REFUSING_STATUSES = [200, 400, 401, 403];
/** Errors after which the same request may succeed. */
const PASSING_ERRORS = ["server_error", "temporarily_unavailable", "slow_down"];
/** In the order of preference. Python's SDK offers the last, and then looks for the client in the body all the same. */
const AUTH_METHODS = ["none", "client_secret_post", "client_secret_basic"] as const;
/** A token is renewed this long before it expires, or after half of a shorter life. */
const MARGIN_MS = 30_000;

const optionalText = z.string().min(1).optional().catch(undefined);
const registrationSchema = z.object({
  client_id: z.string().min(1),
  client_secret: optionalText,
  token_endpoint_auth_method: z.enum(AUTH_METHODS).optional().catch(undefined),
});
const tokensSchema = z.object({
  access_token: z.string().regex(/^[!-~]+$/),
  refresh_token: optionalText,
  scope: optionalText,
  expires_in: z.coerce.number().positive().optional().catch(undefined),
});

export interface Client {
  readonly id: string;
  readonly secret?: string | undefined;
  /** How the secret is sent, if the issuer has said. */
  readonly method?: (typeof AUTH_METHODS)[number] | undefined;
}

export interface Tokens {
  readonly access: string;
  readonly refresh?: string | undefined;
  /** In milliseconds since 1970, if the issuer has said how long the access token lasts. */
  readonly renewAt?: number | undefined;
  readonly expiresAt?: number | undefined;
}

/** What is needed again when the browser comes back. */
export interface Authorization {
  readonly redirectUri: string;
  readonly state: string;
  readonly verifier: string;
}

/** Registers the gateway as a client (RFC 7591). */
export async function register(authority: Authority, redirectUri: string, scopes: readonly string[]): Promise<Client> {
  const { metadata } = authority;
  if (!metadata.registration_endpoint)
    throw new SetupError(
      `the issuer ${quote(metadata.issuer)} does not register clients by itself. Register one there, with the redirect URI ${redirectUri}, and name it as oauth.clientId in the server's entry.`,
    );
  const offered = metadata.token_endpoint_auth_methods_supported;
  const method = AUTH_METHODS.find((each) => offered?.includes(each)) ?? "none";
  const asked = {
    client_name: "Gatehouse",
    application_type: "native",
    redirect_uris: [redirectUri],
    grant_types: ["authorization_code", "refresh_token"],
    response_types: ["code"],
    token_endpoint_auth_method: method,
    ...(scopes.length > 0 && { scope: scopes.join(" ") }),
  };
  const response = await oauth.dynamicClientRegistrationRequest(serverOf(authority), asked, optionsFor(authority));
  const given = await read(response, registrationSchema, "to register the gateway", []);
  const { client_id: id, client_secret: secret, token_endpoint_auth_method: granted } = given;
  return { id, secret, method: granted ?? (method === "none" ? undefined : method) };
}

/** Gives the URL at which the owner signs in. */
export async function authorize(
  { metadata, allowPrivate, resource }: Authority,
  client: Client,
  redirectUri: string,
  scopes: readonly string[],
): Promise<{ url: string; authorization: Authorization }> {
  for (const url of [metadata.authorization_endpoint, metadata.token_endpoint])
    await requireAllowed({ url, allowPrivate });
  const [state, verifier] = [oauth.generateRandomState(), oauth.generateRandomCodeVerifier()];
  const url = new URL(metadata.authorization_endpoint);
  const parameters = {
    response_type: "code",
    client_id: client.id,
    redirect_uri: redirectUri,
    state,
    code_challenge: await oauth.calculatePKCECodeChallenge(verifier),
    code_challenge_method: "S256",
    resource,
    ...(scopes.length > 0 && { scope: scopes.join(" ") }),
    // Without it, OpenID Connect has the issuer ignore that scope.
    ...(scopes.includes("offline_access") && { prompt: "consent" }),
  };
  for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, value);
  return { url: url.href, authorization: { redirectUri, state, verifier } };
}

/** Checks the query that the browser came back with, and spends its code. It gives the scopes that the issuer names too. */
export async function redeem(
  authority: Authority,
  client: Client,
  { redirectUri, state, verifier }: Authorization,
  query: string,
): Promise<{ tokens: Tokens; granted: string[] }> {
  let answer: URLSearchParams;
  try {
    answer = oauth.validateAuthResponse(
      serverOf(authority),
      { client_id: client.id },
      new URLSearchParams(query),
      state,
    );
    if (!answer.get("code")) throw new Error("it holds no code");
  } catch (error) {
    if (error instanceof oauth.AuthorizationResponseError)
      throw new SetupError(`the issuer refused the sign-in: ${wordsOf(error.error, error.error_description, [])}.`);
    throw new SetupError(`the browser's answer cannot be trusted, so nobody was signed in: ${messageOf(error)}.`);
  }
  const options = optionsFor(authority, { resource: authority.resource });
  const parties = partiesOf(authority, client);
  const response = await oauth.authorizationCodeGrantRequest(...parties, answer, redirectUri, verifier, options);
  const given = await read(response, tokensSchema, "to give a token", [client.secret]);
  return { tokens: tokensIn(given), granted: validScopes(given.scope?.split(" ") ?? []) };
}

export async function refresh(authority: Authority, client: Client, refreshToken: string): Promise<Tokens> {
  const options = optionsFor(authority, { resource: authority.resource });
  const response = await oauth.refreshTokenGrantRequest(...partiesOf(authority, client), refreshToken, options);
  const tokens = tokensIn(await read(response, tokensSchema, "to renew the token", [client.secret, refreshToken]));
  return { ...tokens, refresh: tokens.refresh ?? refreshToken };
}

/** Revokes both tokens (RFC 7009), since some issuers end only the one that they are shown. */
export async function revoke(authority: Authority, client: Client, tokens: Tokens): Promise<void> {
  if (!authority.metadata.revocation_endpoint) throw new SetupError("the issuer offers no way to revoke a token.");
  const ask = async (token: string, parameters: Record<string, string>): Promise<void> => {
    const options = optionsFor(authority, parameters);
    const response = await oauth.revocationRequest(...partiesOf(authority, client), token, options);
    await read(response, z.unknown(), "to revoke the token", [client.secret, token]);
  };
  const end = (token: string, hint: string): Promise<void> =>
    ask(token, { token_type_hint: hint }).catch((error: unknown) => {
      if (!(error instanceof IssuerRefusal) || error.code !== "invalid_request") throw error;
      // Python's SDK wants this member even of a client that has no secret, or sends it in a header.
      return ask(token, { token_type_hint: hint, client_id: client.id, client_secret: "" });
    });
  if (tokens.refresh === undefined) return end(tokens.access, "access_token");
  await end(tokens.refresh, "refresh_token");
  // Many issuers cannot revoke an access token, which soon expires.
  await end(tokens.access, "access_token").catch(() => {});
}

function serverOf({ metadata }: Authority): oauth.AuthorizationServer {
  return metadata as oauth.AuthorizationServer;
}

function partiesOf(authority: Authority, client: Client): [oauth.AuthorizationServer, oauth.Client, oauth.ClientAuth] {
  return [serverOf(authority), { client_id: client.id }, authenticationOf(authority, client)];
}

function authenticationOf({ metadata }: Authority, { id, secret, method }: Client): oauth.ClientAuth {
  if (secret === undefined || method === "none") return oauth.None();
  const offered = method ? [method] : (metadata.token_endpoint_auth_methods_supported ?? ["client_secret_basic"]);
  if (!offered.includes("client_secret_basic")) return oauth.ClientSecretPost(secret);
  // The library's own encodes "-" and "_" too, which many issuers do not decode.
  return (_server, _client, _body, headers) => headers.set("authorization", basicAuthorization(id, secret));
}

function optionsFor({ allowPrivate }: Authority, additionalParameters: Record<string, string> = {}) {
  return {
    additionalParameters,
    // `fetchNamed` allows plain HTTP on loopback alone.
    [oauth.allowInsecureRequests]: true,
    async [oauth.customFetch](url: string, sending: Sending): Promise<Response> {
      const { status, json = {} } = await fetchNamed({ url, allowPrivate }, sending);
      // A Response cannot have a body under some statuses, such as 204.
      return Response.json({ status, json });
    },
  };
}

async function read<T>(
  response: Response,
  schema: z.ZodType<T>,
  purpose: string,
  secrets: readonly (string | undefined)[],
): Promise<T> {
  const { status, json } = (await response.json()) as { status: number; json: Record<string, unknown> };
  const { error, error_description: description } = json;
  if (typeof error === "string") {
    const message = `the issuer refused ${purpose}: ${wordsOf(error, description, secrets)}.`;
    const lasting = REFUSING_STATUSES.includes(status) && !PASSING_ERRORS.includes(error);
    throw lasting ? new IssuerRefusal(message, error) : new SetupError(message);
  }
  const checked = schema.safeParse(json);
  if (status < 300 && checked.success) return checked.data;
  throw new SetupError(`the issuer was asked ${purpose}, and gave no usable answer (status ${status}).`);
}

function wordsOf(error: string, description: unknown, secrets: readonly (string | undefined)[]): string {
  const words = typeof description === "string" ? `${error}: ${description}` : error;
  return quote(secrets.reduce<string>((text, secret) => (secret ? text.replaceAll(secret, "[hidden]") : text), words));
}

function tokensIn({ access_token, refresh_token, expires_in }: z.infer<typeof tokensSchema>): Tokens {
  const tokens = { access: access_token, refresh: refresh_token };
  if (expires_in === undefined) return tokens;
  const lifeMs = expires_in * 1000;
  const expiresAt = Date.now() + lifeMs;
  return { ...tokens, expiresAt, renewAt: expiresAt - Math.min(MARGIN_MS, lifeMs / 2) };
}
