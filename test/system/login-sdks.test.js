import { beforeAll, expect, test } from "vitest";
import { desktopLogin, SDKS } from "../core/security/desktop-login.js";
import { ERAS, fixture, officialClient, runGatehouse } from "../support/index.js";
import { claimsOf, codeFor } from "../support/invitations.js";
import { openConsent, startLoginGateway } from "../support/login.js";

let gateway;

beforeAll(async () => {
  gateway = await startLoginGateway({ server: fixture() });
});

test.each(ERAS)(
  "the official %s client signs in, refreshes five times at once, and starts over when revoked",
  async (era) => {
    const { StreamableHTTPClientTransport, UnauthorizedError } = SDKS[era];
    const authProvider = desktopLogin();
    authProvider.invalidateCredentials = () => authProvider.saveTokens(undefined);
    const transport = new StreamableHTTPClientTransport(new URL(gateway.url), { authProvider });
    await expect(officialClient(era, transport)).rejects.toThrow(UnauthorizedError);
    const first = String(authProvider.authorizationUrl);
    const { returned } = await (await openConsent(first)).submit({ code: await codeFor(gateway) });
    await transport.finishAuth(returned.code, returned.iss);

    const client = await officialClient(era, gateway.url, { transportOptions: { authProvider } });
    const echo = () => client.callTool({ name: "echo", arguments: { text: "hello" } });
    for (let round = 0; round < 3; round++) {
      authProvider.saveTokens({ ...authProvider.tokens(), access_token: "expired" });
      for (const { content } of await Promise.all(Array.from({ length: 5 }, echo)))
        expect(content[0].text).toContain("hello");
    }

    await runGatehouse(["revoke", "--id", claimsOf(authProvider.tokens()).sid], gateway);
    await expect(echo()).rejects.toThrow(UnauthorizedError);
    expect(String(authProvider.authorizationUrl)).not.toBe(first);
  },
);
