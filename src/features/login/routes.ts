import { randomBytes } from "node:crypto";
import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { noteError } from "../../http/outcome.js";
import { GatewayError } from "../../protocol/errors.js";
import { LedgerError } from "../../storage/ledger/ledger.js";
import type { Consent, Redirect, SignedIn } from "./authorizer.js";
import { type ClientCredentials, credentialsOf } from "./clients.js";
import { consentPage, errorPage, PAGE_HEADERS, signedInPage } from "./consent-page.js";
import type { Login } from "./login.js";
import { OAuthError, OAuthParams } from "./oauth.js";

const METADATA_PATH = "/.well-known/oauth-authorization-server";
const REGISTRATION_BYTES = 16 * 1024;
const COOKIE = "gatehouse_browser";
const COOKIE_VALUE = new RegExp(`(?:^|; *)${COOKIE}=([\\w-]{43})(?:;|$)`);

/** The routes of the built-in login. Anybody may call them. */
export async function loginRoutes(app: FastifyInstance, login: Login): Promise<void> {
  const { address } = login.parts;
  // The login parses bodies itself: it must see a repeated parameter, and answer bad JSON in OAuth's terms.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", { parseAs: "string" }, (_request, text, done) => done(null, text));
  app.addHook("onRequest", (_request, reply, done) => {
    reply.header("cache-control", "no-store");
    done();
  });
  app.setErrorHandler((cause: FastifyError, request, reply) => {
    const error = asOAuthError(cause);
    const route = request.routeOptions.url;
    // Clients rarely show the cause, so the owner gets it in the log and on the status page.
    noteError(request.record, new GatewayError("login_refused", `${route} answered ${error.code}: ${cause.message}`));
    reply.code(error.status);
    if (error.code === "temporarily_unavailable") reply.header("retry-after", error.status === 429 ? 60 : 2);
    if (error.status === 401) reply.header("www-authenticate", 'Basic realm="gatehouse"');
    if (route === "/authorize") reply.headers(PAGE_HEADERS).send(errorPage(error.message));
    else reply.send(error.fields);
  });

  app.get(METADATA_PATH, async () => login.metadata());
  // RFC 8414 puts an issuer's path after the well-known part.
  app.get(`${METADATA_PATH}/*`, async ({ url }) => {
    if (url.replace(/\/?(\?.*)?$/, "") === METADATA_PATH + address.basePath) return login.metadata();
    throw new GatewayError("route_unknown", "No issuer has its metadata there.");
  });

  app.post("/register", { bodyLimit: REGISTRATION_BYTES }, async ({ body }, reply) =>
    reply.code(201).send(login.clients.register(String(body))),
  );

  app.get("/authorize", async (request, reply) => {
    // A cookie that is there stays, so that two open pages both work.
    const browser = browserOf(request) ?? randomBytes(32).toString("base64url");
    const query = new OAuthParams(request.url.replace(/^[^?]*/, ""));
    const step = await login.authorizer.begin(query, browser);
    const secure = login.issuer.startsWith("https:") ? "; Secure" : "";
    reply.header(
      "set-cookie",
      `${COOKIE}=${browser}; Path=${address.basePath}/authorize; HttpOnly; SameSite=Lax${secure}`,
    );
    return show(step, reply);
  });

  app.post("/authorize", async (request, reply) => {
    // Pages on other ports and sibling hosts can set our cookie, so the browser's own word counts too.
    const foreign = /^(same|cross)-site$/.test(String(request.headers["sec-fetch-site"]));
    return show(await login.authorizer.decide(formOf(request), foreign ? undefined : browserOf(request)), reply);
  });

  app.post("/token", async (request) => login.signIns.grant(...clientRequestOf(request)));

  app.post("/revoke", async (request) => {
    await login.signIns.revoke(...clientRequestOf(request));
    return {};
  });

  function show(step: Consent | Redirect | SignedIn, reply: FastifyReply): FastifyReply {
    // With 303 the browser follows with a GET, and does not post the code on to the client.
    if ("location" in step) return reply.redirect(step.location, 303);
    const page = "signedIn" in step ? signedInPage(step) : consentPage(step, `${address.basePath}/authorize`);
    return reply.headers(PAGE_HEADERS).send(page);
  }
}

function browserOf({ headers }: FastifyRequest): string | undefined {
  return COOKIE_VALUE.exec(headers.cookie ?? "")?.[1];
}

function formOf({ headers, body }: FastifyRequest): OAuthParams {
  if (/^application\/x-www-form-urlencoded\b/i.test(headers["content-type"] ?? ""))
    return new OAuthParams(String(body));
  throw new OAuthError("invalid_request", "Send the parameters as application/x-www-form-urlencoded.");
}

function clientRequestOf(request: FastifyRequest): [OAuthParams, ClientCredentials] {
  const form = formOf(request);
  return [form, credentialsOf(form, request.headers.authorization)];
}

/** Any other error is left to the listener's own handler. */
function asOAuthError(cause: FastifyError): OAuthError {
  if (cause instanceof OAuthError) return cause;
  // Its own message is for the owner, and may name a path.
  if (cause instanceof LedgerError) {
    return new OAuthError("temporarily_unavailable", "The gateway cannot reach its ledger. Try again shortly.");
  }
  if (cause.statusCode === 413) return new OAuthError("invalid_request", "The body is too large.", 413);
  if (cause.statusCode === 400 || cause.statusCode === 415)
    return new OAuthError("invalid_request", "The body is malformed.");
  throw cause;
}
