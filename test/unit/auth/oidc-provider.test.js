import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";
import { expect, onTestFinished, test } from "vitest";
import { aud, authenticatorForTest, takeClock } from "./setup.js";

// Basic authentication must form-encode these characters.
const clientSecret = "a secret: with +, % and &";

async function startProvider() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const client = { client_id: "gateway", client_secret: clientSecret, redirect_uris: [`${url}/done`] };
  const provider = new Provider(url, {
    clients: [client],
    ttl: { AccessToken: 600, Grant: 600 },
    features: { devInteractions: { enabled: false }, introspection: { enabled: true, allowedPolicy: () => true } },
  });
  server.on("request", provider.callback());

  async function accessToken(accessTokenFormat) {
    const grantId = await new provider.Grant({ accountId: "ann", clientId: "gateway" }).save();
    const token = new provider.AccessToken({
      accountId: "ann",
      client: await provider.Client.find("gateway"),
      grantId,
      scope: "read write",
      resourceServer: new provider.ResourceServer(aud, { audience: aud, scope: "read write", accessTokenFormat }),
    });
    return { text: await token.save(), destroy: () => token.destroy() };
  }

  const introspection = { issuer: url, endpoint: `${url}/token/introspection`, clientId: "gateway", clientSecret };
  return { url, accessToken, ...authenticatorForTest({ issuers: [{ url }], introspection }) };
}

test("oidc-provider's JWTs and opaque tokens name one caller, and its revocation is noticed", async () => {
  const advance = takeClock();
  const { url, accessToken, grant, outcome } = await startProvider();
  const [jwt, opaque] = [await accessToken("jwt"), await accessToken("opaque")];
  for (const { text } of [jwt, opaque]) {
    expect((await grant(text)).caller).toMatchObject({ issuer: url, subject: "ann", scopes: ["read", "write"] });
  }
  await opaque.destroy();
  advance(30_000);
  expect(await outcome(opaque.text)).toBe("token_invalid");
});
