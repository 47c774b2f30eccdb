import { beforeAll, expect, test } from "vitest";
import { ERAS, fixture, officialClient, startGateway } from "../../support/index.js";
import { desktopLogin, SDKS } from "./desktop-login.js";
import { INSPECTOR, ROBOT, startProvider, visit } from "./oidc-provider.js";

let provider;
let gateway;

beforeAll(async () => {
  provider = await startProvider();
  gateway = await startGateway({
    server: fixture(),
    config: {
      issuer: provider.url,
      introspection: { endpoint: `${provider.url}/token/introspection`, ...INSPECTOR },
      policy: [{ scopes: ["read"], tools: ["inspect"] }],
    },
    flags: ["--workers", "1", "--forward-caller"],
  });
});

async function callerSeenByServer(era, authProvider) {
  const client = await officialClient(era, gateway.url, { transportOptions: { authProvider } });
  const { structuredContent } = await client.callTool({ name: "inspect", arguments: {} });
  return structuredContent.meta["gatehouse/caller"];
}

test.each(ERAS)("the official %s client goes from a bare 401 to a call by client credentials", async (era) => {
  provider.tokenFormat = "jwt";
  const login = new SDKS[era].ClientCredentialsProvider({ ...ROBOT, scope: "read", expectedIssuer: provider.url });

  expect(await callerSeenByServer(era, login)).toEqual({ issuer: provider.url, subject: "robot", scopes: ["read"] });
  expect(provider.grants.at(-1)).toMatchObject({ grant_type: "client_credentials", resource: gateway.url });
});

test.each([
  ["modern", "jwt"],
  ["legacy", "jwt"],
  ["modern", "opaque"],
])("the official %s client goes from a bare 401 to a call by a code with PKCE (%s token)", async (era, format) => {
  provider.tokenFormat = format;
  const authProvider = desktopLogin();
  const transport = new SDKS[era].StreamableHTTPClientTransport(new URL(gateway.url), { authProvider });
  await expect(officialClient(era, transport)).rejects.toThrow(SDKS[era].UnauthorizedError);
  expect(Object.fromEntries(authProvider.authorizationUrl.searchParams)).toMatchObject({
    code_challenge_method: "S256",
    resource: gateway.url,
    scope: "read",
  });

  const callback = await visit(authProvider.authorizationUrl);
  await transport.finishAuth(callback.get("code"), callback.get("iss"));

  expect(await callerSeenByServer(era, authProvider)).toEqual({
    issuer: provider.url,
    subject: "ann",
    scopes: ["read"],
  });
  expect(authProvider.tokens().access_token.includes(".")).toBe(format === "jwt");
  expect(provider.grants.at(-1).code_verifier).toBe(authProvider.codeVerifier());
});
