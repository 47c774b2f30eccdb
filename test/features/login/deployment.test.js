import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  fixture,
  get,
  newSecret,
  projectPath,
  runGatehouse,
  serverArgs,
  startGateway,
  tempDir,
} from "../../support/index.js";
import { claimsOf, codeFor, refusal } from "../../support/invitations.js";
import { invite, OAuthClient, startLoginGateway, statusWith } from "../../support/login.js";

const config = () => ({ mcpServers: { one: { ...fixture(), lazy: true } } });

test.each([
  [["--issuer", "http://127.0.0.1:1"], /Remove --login or --issuer/],
  [["--no-auth"], /Remove --login or --no-auth/],
  [["--advertise-url", "http://127.0.0.1:1"], /--redis-url/],
])("--login is refused beside %j", async (flags, remedy) => {
  const result = await runGatehouse(["--login", "--port", "0", ...flags, ...serverArgs(fixture())], {
    secret: newSecret(),
  });
  expect(result).toMatchObject({ code: 2, stderr: expect.stringMatching(remedy) });
});

test("with a path in the public URL, the metadata, the form and its cookie use it", async () => {
  const publicUrl = "https://gateway.example/team";
  const gateway = await startLoginGateway({
    config: config(),
    publicUrl,
    flags: ["--limit", "accessTokenLifetime=5m"],
  });
  const metadataAt = (path) => get(`${gateway.origin}/.well-known/oauth-authorization-server${path}`);
  for (const path of ["", "/team"])
    expect((await metadataAt(path)).json).toMatchObject({ issuer: publicUrl, token_endpoint: `${publicUrl}/token` });
  expect((await metadataAt("/other")).status).toBe(404);

  const client = await OAuthClient.register(gateway);
  const page = await client.open();
  expect(page.text).toContain('action="/team/authorize"');
  expect(page.headers["set-cookie"][0]).toMatch(/; Path=\/team\/authorize; HttpOnly; SameSite=Lax; Secure$/);
  const tokens = await client.signIn(await codeFor(gateway), { resource: "https://gateway.example" });
  expect([claimsOf(tokens).aud, tokens.expires_in]).toEqual([`${publicUrl}/mcp`, 300]);
});

test("a new secret ends only the sign-ins that were not refreshed during the overlap", async () => {
  const before = await startLoginGateway({ config: config() });
  const client = await OAuthClient.register(before, { token_endpoint_auth_method: "client_secret_post" });
  const [active, idle] = [await client.signIn(await codeFor(before)), await client.signIn(await codeFor(before))];
  const waiting = await codeFor(before);
  const absent = await OAuthClient.register(before);

  const during = await before.restart({ secret: newSecret(), env: { GATEHOUSE_PREVIOUS_SECRET: before.secret } });
  const refreshed = (await client.refresh(active)).json;
  expect(await statusWith(during, await client.signIn(waiting))).toBe(200);

  const after = await during.restart({ env: {} });
  expect(await statusWith(after, (await client.refresh(refreshed)).json)).toBe(200);
  expect(await client.refresh(idle)).toMatchObject(refusal("invalid_grant"));
  expect(await statusWith(after, await client.signIn(await codeFor(after)))).toBe(200);
  expect(await absent.open()).toMatchObject({ status: 400, text: expect.stringContaining("add it again") });
});

test("a version 1 client id, refresh token and code still work, and a use keeps the sign-in for 30 days", async () => {
  const stored = JSON.parse(readFileSync(projectPath("test/fixtures/formats/login-v1.json"), "utf8"));
  const home = tempDir();
  writeFileSync(join(home, "ledger.json"), JSON.stringify(stored.ledger));
  const gateway = await startLoginGateway({
    config: config(),
    home,
    secret: stored.secret,
    publicUrl: stored.publicUrl,
  });
  const client = new OAuthClient(gateway, stored.client);
  expect(claimsOf((await client.refresh(stored)).json)).toMatchObject({ sub: "ann", scope: "read" });
  expect(claimsOf(await client.signIn(stored.code)).sub).toBe("bob");

  const rows = JSON.parse((await runGatehouse(["access", "--json"], gateway)).stdout);
  const days = rows.map(({ expires }) => Math.round((Date.parse(expires) - Date.now()) / 86_400_000));
  expect(days).toEqual([30, 30]);
});

test("with no control socket, invite works by --public-url", async () => {
  const gateway = await startLoginGateway({ config: config() });
  rmSync(join(gateway.home, "run"), { recursive: true });
  await expect(invite(gateway)).rejects.toThrow(/no running gateway/);
  const { stdout } = await runGatehouse(["invite", "--public-url", gateway.publicUrl], gateway);
  expect(await statusWith(gateway, await (await OAuthClient.register(gateway)).signIn(stdout))).toBe(200);
});

test("invite says so when the gateway has no login", async () => {
  await expect(invite(await startGateway({ config: config() }))).rejects.toThrow(/Start it with --login/);
});

test("the login does not start where its ledger cannot be written", async () => {
  const options = { home: "/dev/null/home", secret: newSecret() };
  const result = await runGatehouse(["--login", "--port", "0", ...serverArgs(fixture())], options);
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining("writable folder") });
});
