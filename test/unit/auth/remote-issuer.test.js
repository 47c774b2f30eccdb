import { expect, test, vi } from "vitest";
import { readTrustedUrl } from "../../../src/config/addresses.ts";
import { makeKey } from "../../support/issuer.js";
import { aud, authenticatorForTest, issuerForTest, seconds, takeClock, times } from "./setup.js";

async function trusting(options) {
  const issuer = await issuerForTest(options);
  return { issuer, ...authenticatorForTest({ issuers: [{ url: issuer.url.replace(/\/$/, "") }] }) };
}

const oidc = (path) => ({ path, metadataPath: `${path.replace(/\/$/, "")}/.well-known/openid-configuration` });

test.each([
  ["Entra v1", oidc("/tenant/"), { aud: "api://app-id", scp: "read write", jti: undefined, uti: "id" }],
  ["Entra v2", oidc("/tenant/v2.0"), { aud: "app-id", scp: "read write", jti: undefined, uti: "id" }],
  ["Okta", oidc("/oauth2/default"), { aud, scp: ["read", "write"], jti: "id" }],
  ["Auth0", oidc("/"), { aud: [`${aud}/`, "https://tenant.example/userinfo"], scope: "read write", jti: "id" }],
  ["Keycloak", { path: "/realms/a" }, { aud: ["account", aud], scope: "read write", typ: "Bearer", jti: "id" }],
])("a token shaped like %s's is accepted", async (_name, options, claims) => {
  const { issuer, auth, grant } = await trusting({ ...options, alg: "RS256" });
  const resource = { url: aud, audiences: ["api://app-id", "app-id"] };
  expect(await grant(issuer.token(claims), resource)).toMatchObject({
    caller: { subject: "ann", scopes: ["read", "write"], grant: { tokenId: "id" } },
  });
  expect(auth.issuerNames).toEqual([issuer.url]);
});

test("each claim that a token needs is checked", async () => {
  const { issuer, outcome } = await trusting();
  const cases = [
    [{ aud: "HTTPS://Gateway.Example/mcp" }, "accepted"],
    [{ exp: seconds(-10), nbf: seconds(10) }, "accepted"],
    [{ aud: "https://gateway.example/MCP" }, "token_audience"],
    [{ aud: "https://gateway.example" }, "token_audience"],
    [{ aud: `${aud}-other` }, "token_audience"],
    [{ aud: [[aud]] }, "token_audience"],
    [{ exp: seconds(-31) }, "token_expired"],
    [{ exp: undefined }, "token_invalid"],
    [{ exp: String(seconds(60)) }, "token_invalid"],
    [{ nbf: seconds(120) }, "token_invalid"],
    [{ sub: undefined }, "token_invalid"],
    [{ sub: "" }, "token_invalid"],
    [{ sub: 7 }, "token_invalid"],
    [{ cnf: { jkt: "thumbprint" } }, "token_invalid"],
    [{ iss: undefined }, "token_issuer"],
    [{ iss: `${issuer.url}/other` }, "token_issuer"],
  ];
  for (const [claims, expected] of cases) {
    expect(await outcome(issuer.token({ aud, ...claims })), JSON.stringify(claims)).toBe(expected);
  }
});

test("a token with no audience is told what to set at the issuer", async () => {
  const { issuer, refusal } = await trusting();
  expect((await refusal(issuer.token())).message).toContain(`Set the issuer to put ${aud} in the aud claim`);
});

test("with several issuers, each has its own keys and its own principals", async () => {
  const [one, two] = [await issuerForTest(), await issuerForTest()];
  const { grant, outcome } = authenticatorForTest({ issuers: [one, two] });
  const [first, second] = [await grant(one.token({ aud })), await grant(two.token({ aud }))];
  expect(first.caller.principal).not.toBe(second.caller.principal);
  expect(await outcome(two.token({ aud, iss: one.url }))).toBe("token_invalid");
});

test("an untrusted issuer is never contacted, and is named only when it is a plain URL", async () => {
  const { refusal } = await trusting();
  const stranger = await issuerForTest();
  expect((await refusal(stranger.token({ aud }))).message).toContain(stranger.url);
  expect((await refusal(stranger.token({ aud, iss: "<b>call us</b>" }))).message).not.toContain("call us");
  expect(stranger.requests).toEqual([]);
});

test("only pinned algorithms are accepted, and never a shared-key one", async () => {
  const issuer = await issuerForTest();
  issuer.keys.push(await makeKey("RS256"));
  const pinned = authenticatorForTest({ issuers: [{ url: issuer.url, algorithms: ["ES256"] }] });
  const open = authenticatorForTest({ issuers: [issuer] });
  expect(await pinned.outcome(issuer.token({ aud }, issuer.keys[0]))).toBe("accepted");
  expect(await pinned.outcome(issuer.token({ aud }))).toBe("token_invalid");
  expect(await open.outcome(issuer.token({ aud }))).toBe("accepted");
  const { kid, jwk } = issuer.keys[1];
  const publicAsSecret = { alg: "HS256", kid, privateKey: Buffer.from(JSON.stringify(jwk)) };
  expect(await open.outcome(issuer.token({ aud }, publicAsSecret))).toBe("token_invalid");
});

test("unknown key ids fetch the keys once in five seconds, and a rotated key then works", async () => {
  const advance = takeClock();
  const { issuer, outcome } = await trusting();
  await outcome(issuer.token({ aud }));
  const stray = await makeKey();
  const flood = () => times(30, (kid) => outcome(issuer.token({ aud }, { ...stray, kid: `${kid}` })));
  advance(4_999);
  expect(new Set(await flood())).toEqual(new Set(["token_invalid"]));
  expect(issuer.hits("/keys")).toBe(1);
  await issuer.rotate();
  advance(1);
  await flood();
  expect(await outcome(issuer.token({ aud }))).toBe("accepted");
  expect(issuer.hits("/keys")).toBe(2);
});

test("a new key is found under an old id, with no id or algorithm, and beside keys that cannot be used", async () => {
  const advance = takeClock();
  const { issuer, outcome } = await trusting();
  const old = await issuer.token({ aud });
  expect(await outcome(old)).toBe("accepted");
  const key = await makeKey("ES256", issuer.keys[0].kid);
  delete key.jwk.alg;
  issuer.keys = [{ jwk: null }, { jwk: { kty: "EC", crv: "P-256", x: "?", kid: key.kid } }, key];
  advance(5_000);
  expect(await outcome(issuer.token({ aud }))).toBe("accepted");
  expect(await outcome(issuer.token({ aud }, { ...key, kid: undefined }))).toBe("accepted");
  expect(await outcome(old)).toBe("token_invalid");
});

test("a withdrawn key ends its streams and cached tokens at the next refresh, and other keys stay", async () => {
  const advance = takeClock();
  const issuer = await issuerForTest();
  await issuer.rotate();
  const { auth, grant, outcome } = authenticatorForTest({ issuers: [issuer] });
  const [lost, kept] = await Promise.all(issuer.keys.map((key) => issuer.token({ aud }, key)));
  const ended = [];
  for (const token of [lost, kept]) auth.watch(await grant(token), ({ reason }) => ended.push([token, reason]));
  issuer.keys.shift();
  advance(180_000);
  await vi.waitFor(async () => expect(await outcome(lost)).toBe("token_invalid"), 30_000);
  advance(500);
  expect(ended).toEqual([[lost, "token_invalid"]]);
  expect(await outcome(kept)).toBe("accepted");
});

test("while the issuer is down known keys keep working, and a token with another gets 503", async () => {
  const advance = takeClock();
  const { issuer, outcome } = await trusting();
  await outcome(issuer.token({ aud }));
  await issuer.stop();
  advance(180_000);
  expect(await outcome(issuer.token({ aud }, await makeKey()))).toBe("issuer_unavailable");
  expect(await outcome(issuer.token({ aud }, await makeKey("ES256", issuer.keys[0].kid)))).toBe("token_invalid");
  expect(await outcome(issuer.token({ aud }))).toBe("accepted");
});

test("an issuer that is down at start gives 503 until it is back", async () => {
  const advance = takeClock();
  const { issuer, refusal, outcome, logged } = await trusting();
  issuer.down = true;
  const token = await issuer.token({ aud });
  expect(await refusal(token)).toMatchObject({ status: 503, details: { retryAfterSeconds: 5 } });
  expect(logged).toMatchObject([{ level: "warn", message: expect.stringContaining("answered 503") }]);
  issuer.down = false;
  advance(5_000);
  expect(await outcome(token)).toBe("accepted");
});

const onKeys = (reply) => (issuer) => {
  issuer.intercept = ({ url }, response) => url === "/keys" && reply(response, issuer);
};
const padded = ({ keys }) => JSON.stringify({ keys: [keys[0].jwk], padding: "x".repeat(2 ** 21) });

test.each([
  ["names another issuer", (issuer) => Object.assign(issuer.metadata, { issuer: `${issuer.url}/b` }), /another issuer/],
  ["names keys without TLS", (issuer) => Object.assign(issuer.metadata, { jwks_uri: "ftp://127.0.0.1/" }), /HTTPS/],
  ["redirects", onKeys((response) => response.writeHead(302, { location: "/keys?moved" }).end()), /answered 302/],
  ["sends a page", onKeys((response) => response.end("<html>")), /no JSON object/],
  ["sends too much", onKeys((response, issuer) => response.end(padded(issuer))), /max size/],
  ["never finishes", onKeys((response) => response.write("{") || true), /timeout/],
])("an issuer that %s is not used, and the log says why", async (_name, spoil, cause) => {
  const { issuer, outcome, logged } = await trusting();
  spoil(issuer);
  expect(await outcome(issuer.token({ aud }))).toBe("issuer_unavailable");
  expect(logged[0].message).toMatch(cause);
});

test("plain HTTP counts as safe on loopback only", () => {
  const safe = ["https://id.example", "http://localhost:1", "http://127.0.0.2", "http://[::1]:1"];
  const unsafe = ["http://id.example", "http://127.0.0.1.example", "http://localhost@id.example", "keys"];
  expect([...safe, ...unsafe].filter(readTrustedUrl)).toEqual(safe);
});
