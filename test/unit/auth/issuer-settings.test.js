import { once } from "node:events";
import { createServer } from "node:http";
import { SignJWT } from "jose";
import { expect, onTestFinished, test, vi } from "vitest";
import { challengeFor } from "../../../src/auth/tokens/challenge.ts";
import { GatewayError } from "../../../src/protocol/errors.ts";
import { makeKey } from "../../support/issuer.js";
import { aud, authenticatorForTest, issuerForTest, mint, seconds, takeClock } from "./setup.js";

test("a JWT that its header or a claim marks as another kind is refused", async () => {
  const issuer = await issuerForTest();
  const { outcome } = authenticatorForTest({ issuers: [issuer] });
  const [{ alg, kid, privateKey }] = issuer.keys;
  const typed = (typ) =>
    outcome(
      new SignJWT({ iss: issuer.url, sub: "ann", aud, exp: seconds(60) })
        .setProtectedHeader({ alg, kid, typ })
        .sign(privateKey),
    );
  for (const typ of [undefined, "JWT", "application/at+JWT", "application/okta-internal-at+jwt"])
    expect(await typed(typ), typ).toBe("accepted");
  for (const typ of ["id_token+jwt", "logout+jwt", "application/secevent+jwt", "dpop+jwt", "ID"])
    expect(await typed(typ), typ).toBe("token_invalid");
  for (const claims of [{ typ: "ID" }, { typ: "Offline" }, { token_use: "id" }, { tokenName: "refresh_token" }])
    expect(await outcome(issuer.token({ aud, ...claims }))).toBe("token_invalid");
  expect(await outcome(issuer.token({ aud, typ: "Bearer", token_use: "access" }))).toBe("accepted");
});

test("jwksUri skips the metadata, and audienceClaim and requiredClaims hold for both kinds of token", async () => {
  const issuer = await issuerForTest();
  const settings = { jwksUri: issuer.metadata.jwks_uri, audienceClaim: "client_id", requiredClaims: ["realm.roles"] };
  const { outcome } = authenticatorForTest({
    issuers: [{ url: issuer.url, ...settings }],
    introspection: issuer.introspection,
  });
  const good = { client_id: aud, realm: { roles: [] } };
  for (const make of [issuer.token, issuer.opaqueToken]) {
    const changes = [{}, { client_id: "other", aud }, { realm: {} }, { realm: { roles: null } }];
    const outcomes = await Promise.all(changes.map((change) => outcome(make({ ...good, ...change }))));
    expect(outcomes).toEqual(["accepted", "token_audience", "token_invalid", "token_invalid"]);
  }
  expect(new Set(issuer.requests.map(({ path }) => path))).toEqual(new Set(["/keys", "/introspect"]));
});

test("introspection.jwt asks about that issuer's JWTs once their signature holds, and about no others", async () => {
  const advance = takeClock();
  const [issuer, other] = [await issuerForTest(), await issuerForTest()];
  let active = true;
  issuer.intercept = ({ url }, response) => url === "/introspect" && response.end(JSON.stringify({ active }));
  const { outcome } = authenticatorForTest({
    issuers: [issuer, other],
    introspection: { ...issuer.introspection, jwt: true },
  });
  const forged = issuer.token({ aud }, await makeKey());
  expect([await outcome(other.token({ aud })), await outcome(forged)]).toEqual(["accepted", "token_invalid"]);
  expect(issuer.hits("/introspect")).toBe(0);
  const token = await issuer.token({ aud });
  expect(await outcome(token)).toBe("accepted");
  active = false;
  advance(30_000);
  expect(await outcome(token)).toBe("token_invalid");
});

test("an issuer is reached through HTTPS_PROXY, but not on loopback", async () => {
  const tunnels = [];
  const proxy = createServer().on("connect", ({ url, headers }, socket) => {
    tunnels.push([url, headers["proxy-authorization"]]);
    socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    vi.unstubAllEnvs();
    proxy.close();
  });
  for (const name of ["no_proxy", "NO_PROXY"]) vi.stubEnv(name, "");
  vi.stubEnv("https_proxy", `user:swordfish@127.0.0.1:${proxy.address().port}`);
  const local = await issuerForTest();
  const { outcome, logged } = authenticatorForTest({ issuers: [local, { url: "https://id.example" }] });
  expect(await outcome(local.token({ aud }))).toBe("accepted");
  expect(await outcome(local.token({ aud, iss: "https://id.example" }))).toBe("issuer_unavailable");
  expect(tunnels).toEqual([["id.example:443", `Basic ${btoa("user:swordfish")}`]]);
  expect(JSON.stringify(logged)).not.toContain("swordfish");
});

test("a call outlives its token's expiry, and ends when the token is revoked even then", async () => {
  const advance = takeClock("setTimeout", "clearTimeout");
  const { auth, grants, grant } = authenticatorForTest();
  const verified = await grant(mint({ ttlMs: 1000 }));
  const ended = [];
  auth.watch(verified, ({ reason }) => ended.push(reason), "call");
  advance(120_000);
  expect(ended).toEqual([]);
  await grants.revoke({ id: verified.caller.grant.id });
  auth.sweep();
  expect(ended).toEqual(["token_revoked"]);
});

test("a challenge leaves out a list of scopes that a proxy would refuse", () => {
  const scopes = Array.from({ length: 1000 }, (_, index) => `team${index}`);
  const challenge = challengeFor(new GatewayError("token_missing", "No."), { metadataUrl: aud, scopes });
  expect(challenge).not.toContain("scope=");
});
