import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";
import { get, onCleanUp } from "../../support/index.js";

export const ROBOT = { clientId: "robot", clientSecret: "the secret of the robot" };
export const INSPECTOR = { clientId: "gateway", clientSecret: "the secret of the gateway" };

const machine = ({ clientId, clientSecret }) => ({
  client_id: clientId,
  client_secret: clientSecret,
  grant_types: ["client_credentials"],
  response_types: [],
  redirect_uris: [],
});

/** oidc-provider on loopback, with open registration. "ann" logs in and consents to whatever is asked. */
export async function startProvider() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const state = { url, tokenFormat: "jwt", grants: [] };
  const provider = new Provider(url, {
    clients: [machine(ROBOT), machine(INSPECTOR)],
    jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
    cookies: { keys: ["the key of the test's cookies"] },
    scopes: ["openid", "offline_access", "read", "admin"],
    pkce: { required: () => true },
    ttl: { AccessToken: 600, ClientCredentials: 600, Grant: 600, Interaction: 600, Session: 600 },
    findAccount: (_context, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      revocation: { enabled: true },
      clientCredentials: { enabled: true },
      introspection: { enabled: true, allowedPolicy: (_context, client) => client.clientId === INSPECTOR.clientId },
      resourceIndicators: {
        getResourceServerInfo: (_context, audience) => ({
          audience,
          scope: "read admin",
          accessTokenFormat: state.tokenFormat,
        }),
      },
    },
  });
  provider.on("grant.success", ({ oidc }) => state.grants.push({ ...oidc.params }));

  async function logInAndConsent(request, response) {
    const { params } = await provider.interactionDetails(request, response);
    const grant = new provider.Grant({ accountId: "ann", clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    grant.addResourceScope(params.resource, params.scope);
    const result = { login: { accountId: "ann" }, consent: { grantId: await grant.save() } };
    await provider.interactionFinished(request, response, result);
  }

  const serve = provider.callback();
  server.on("request", (request, response) =>
    (request.url.startsWith("/interaction/") ? logInAndConsent : serve)(request, response),
  );
  return Object.assign(state, { provider });
}

/** Follows the issuer's redirects as a browser would, and gives the query of the one that leaves it. */
export async function visit(start) {
  const cookies = new Map();
  let url = new URL(start);
  const { origin } = url;
  while (url.origin === origin) {
    const { headers, status, text } = await get(url.href, { headers: { Cookie: [...cookies.values()].join("; ") } });
    if (!headers.location) throw new Error(`${url.pathname} answered ${status}: ${text}`);
    for (const cookie of headers["set-cookie"] ?? []) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    url = new URL(headers.location, url);
  }
  return url.searchParams;
}
