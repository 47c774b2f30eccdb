// An authorization server that a test can bend, a server that takes its tokens, and the owner who signs in.
import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Feed, get, onCleanUp, projectPath, startProcess } from "../../support/index.js";
import { remoteServer } from "./setup.js";

export const sendJson = (response, status, body, headers) =>
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));

/**
 * It consents to everything. A refresh token works once. `requests` is a feed of `{ path, form, headers }`, and a
 * function set as `intercept` sees each first. `metadata` and `extra`, which joins each token's answer, may be changed.
 */
export async function startAuthority() {
  const codes = new Map();
  const [access, refresh] = [new Set(), new Set()];
  const issue = (response) => {
    const tokens = { access_token: `access-${randomUUID()}`, refresh_token: `refresh-${randomUUID()}` };
    access.add(tokens.access_token);
    refresh.add(tokens.refresh_token);
    authority.issued.push(...Object.values(tokens));
    sendJson(response, 200, { ...tokens, token_type: "Bearer", expires_in: 3600, ...authority.extra });
  };
  const routes = {
    "/.well-known/oauth-authorization-server": (_, response) => sendJson(response, 200, authority.metadata),
    "/register": (_, response) => sendJson(response, 201, { client_id: randomUUID() }),
    "/authorize"(form, response) {
      const code = randomUUID();
      codes.set(code, form.code_challenge);
      const answer = new URLSearchParams({ code, state: form.state, iss: url });
      response.writeHead(302, { location: `${form.redirect_uri}?${answer}` }).end();
    },
    "/token"({ code, code_verifier = "", refresh_token }, response) {
      const proven = codes.get(code) === createHash("sha256").update(code_verifier).digest("base64url");
      if (proven ? codes.delete(code) : refresh.delete(refresh_token)) issue(response);
      else sendJson(response, 400, { error: "invalid_grant" });
    },
    "/revoke"({ token }, response) {
      for (const kind of [access, refresh]) kind.delete(token);
      response.writeHead(204).end();
    },
  };
  const server = createServer(async (request, response) => {
    const { pathname: path, search } = new URL(request.url, url);
    const form = Object.fromEntries(new URLSearchParams(search || (await text(request))));
    const serve = () => (routes[path] ?? (() => response.writeHead(404).end()))(form, response);
    authority.requests.push({ path, form, headers: request.headers });
    if (!authority.intercept?.({ path, form, response, serve })) serve();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const authority = {
    url,
    access,
    refresh,
    issued: [],
    requests: new Feed("The authorization server's requests"),
    refreshes: () => authority.requests.all({ form: { grant_type: "refresh_token" } }),
    metadata: {
      issuer: url,
      authorization_endpoint: `${url}/authorize`,
      token_endpoint: `${url}/token`,
      registration_endpoint: `${url}/register`,
      revocation_endpoint: `${url}/revoke`,
      code_challenge_methods_supported: ["S256"],
      authorization_response_iss_parameter_supported: true,
    },
  };
  return authority;
}

/**
 * A remote server for the tokens of its `authority`. A function set as `admitted` sees each request that has one.
 * Its metadata names its `scopes`, and its challenge what is set as `challenged`.
 */
export async function protectedServer(era, authority) {
  const remote = await remoteServer(era);
  const where = `${new URL(remote.url).origin}/metadata`;
  remote.intercept = (seen) => {
    const { url, headers, response } = seen;
    if (url === "/metadata") {
      const issuers = [remote.authority.url];
      return sendJson(response, 200, {
        resource: remote.resource,
        authorization_servers: issuers,
        scopes_supported: remote.scopes,
      });
    }
    if (remote.authority.access.has(headers.authorization?.slice("Bearer ".length))) return remote.admitted?.(seen);
    const scope = remote.challenged ? `, scope="${remote.challenged}"` : "";
    return response
      .writeHead(401, { "www-authenticate": `Basic realm="a, b", Bearer resource_metadata="${where}"${scope}` })
      .end();
  };
  return Object.assign(remote, { authority, resource: remote.url, scopes: ["read"] });
}

/** The address on which a browser that opens `url` ends. */
export const consent = async (url) => new URL((await get(url)).headers.location);

/** Runs `gatehouse login far`, or another command that signs in, beside a gateway. `visit` plays the owner, with the printed URL and the process. */
export async function logIn({ home, secret }, { args = ["login", "far"], visit = returnFrom } = {}) {
  const env = { GATEHOUSE_HOME: home, GATEHOUSE_SECRET: secret };
  const running = startProcess(process.execPath, [projectPath("dist/cli/main.js"), ...args], { env });
  const printed = once(running.child.stdout, "data").then(() => new URL(running.stdout.trim()));
  const url = await Promise.race([printed, running.exited.then(() => undefined)]);
  if (url) await visit(url.href, running);
  const { code } = await running.exited;
  return { code, url, stderr: running.stderr };
}

const returnFrom = async (url) => get((await consent(url)).href, { agent: false });
