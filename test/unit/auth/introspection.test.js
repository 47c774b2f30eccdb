import { inspect } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { aud, authenticatorForTest, issuerForTest, seconds, takeClock, times } from "./setup.js";

async function introspecting(changes) {
  const issuer = await issuerForTest();
  const introspection = { ...issuer.introspection, ...changes };
  return { issuer, ...authenticatorForTest({ issuers: [issuer], introspection }) };
}

test("an opaque token is asked about once in 30 seconds, and stops working once inactive", async () => {
  const advance = takeClock();
  const { issuer, grant, outcome } = await introspecting();
  const token = issuer.opaqueToken({ aud, scope: "read" });
  const [{ caller }] = await times(10, () => grant(token));
  expect(caller).toMatchObject({ scopes: ["read"], principal: (await grant(issuer.token({ aud }))).caller.principal });
  issuer.deactivate(token);
  advance(29_999);
  expect([await outcome(token), issuer.hits("/introspect")]).toEqual(["accepted", 1]);
  advance(1);
  expect([await outcome(token), await outcome(token)]).toEqual(["token_invalid", "token_invalid"]);
  expect(issuer.hits("/introspect")).toBe(2);
});

test("an active token still needs its audience, expiry, subject and issuer", async () => {
  const { issuer, outcome } = await introspecting();
  const cases = [
    [{ iss: undefined }, "accepted"],
    [{ aud: undefined }, "token_audience"],
    [{ aud: "https://other.example" }, "token_audience"],
    [{ exp: undefined }, "token_invalid"],
    [{ exp: seconds(-60) }, "token_expired"],
    [{ sub: undefined }, "token_invalid"],
    [{ iss: "https://other.example" }, "token_issuer"],
    [{ active: "true" }, "token_invalid"],
    [{ token_type: "refresh_token" }, "token_invalid"],
  ];
  for (const [claims, expected] of cases) {
    expect(await outcome(issuer.opaqueToken({ aud, ...claims })), inspect(claims)).toBe(expected);
  }
});

test("another issuer's JWT is never sent to the endpoint, whole or damaged", async () => {
  const [issuer, trusted, stranger] = await times(3, () => issuerForTest());
  const { outcome } = authenticatorForTest({ issuers: [issuer, trusted], introspection: issuer.introspection });
  const [good, foreign] = [await trusted.token({ aud }), await stranger.token({ aud })];
  expect([await outcome(good), await outcome(foreign)]).toEqual(["accepted", "token_issuer"]);
  for (const damaged of [`"${good}"`, `${good}.`, good.slice(1), `${good}.a.b`, good.replace(".", ".!")]) {
    expect(await outcome(damaged)).toBe("token_invalid");
  }
  expect(issuer.hits("/introspect")).toBe(0);
});

test("junk tokens cannot flood the endpoint, or lock out a token that was active", async () => {
  const advance = takeClock();
  const { issuer, outcome } = await introspecting();
  const token = issuer.opaqueToken({ aud });
  await outcome(token);
  advance(30_000);
  const outcomes = await times(300, (index) => outcome(`junk-${index}`));
  expect(new Set(outcomes)).toEqual(new Set(["token_invalid", "issuer_unavailable"]));
  expect(issuer.hits("/introspect")).toBe(51);
  expect(await outcome(token)).toBe("accepted");
  advance(100);
  expect(await outcome(issuer.opaqueToken({ aud }))).toBe("accepted");
});

test("good tokens are not rationed, however long the issuer takes over them all", async () => {
  const advance = takeClock();
  const { issuer, outcome } = await introspecting();
  // Only that clock counts, so no request and no idle connection runs out in real time.
  const timeout = vi.spyOn(AbortSignal, "timeout").mockImplementation(() => new AbortController().signal);
  onTestFinished(() => timeout.mockRestore());
  issuer.intercept = (_request, response) => {
    response.setHeader("connection", "close");
    advance(20);
  };
  expect(new Set(await times(1000, () => outcome(issuer.opaqueToken({ aud }))))).toEqual(new Set(["accepted"]));
});

test("an endpoint that refuses the gateway gives 503, and the log holds no secret", async () => {
  const { issuer, refusal, logged } = await introspecting({ clientSecret: "wrong-client-secret" });
  const token = issuer.opaqueToken({ aud });
  expect(await refusal(token)).toMatchObject({ reason: "issuer_unavailable", details: { retryAfterSeconds: 2 } });
  expect(inspect(logged)).toContain("answered 401");
  expect(inspect(logged)).not.toMatch(new RegExp(`${token}|wrong-client-secret`));
});

test("a token that the endpoint echoes stays out of the grant", async () => {
  const { issuer, grant } = await introspecting();
  const reply = { active: true, aud, sub: "ann", exp: seconds(60), access_token: "echoed-token" };
  issuer.intercept = ({ url }, response) => url === "/introspect" && response.end(JSON.stringify(reply));
  expect(inspect(await grant("echoed-token"), { depth: null })).not.toContain("echoed-token");
});

test("a stream outlasts an outage of the endpoint, and ends when its token turns inactive", async () => {
  const advance = takeClock("setTimeout", "clearTimeout");
  const { issuer, auth, grant, outcome } = await introspecting();
  const token = issuer.opaqueToken({ aud });
  const granted = await grant(token);
  const ended = times(20, () => new Promise((resolve) => auth.watch(granted, ({ reason }) => resolve(reason))));
  issuer.down = true;
  advance(30_000);
  expect(await outcome(token)).toBe("issuer_unavailable");
  issuer.down = false;
  issuer.deactivate(token);
  await vi.advanceTimersByTimeAsync(2_000);
  expect(await ended).toEqual(Array(20).fill("token_invalid"));
  expect(issuer.hits("/introspect")).toBe(3);
});

test.each([{ scope: "read" }, { aud: "https://other.example/mcp" }])(
  "a stream ends when the issuer narrows its token to %j",
  async (narrowed) => {
    const advance = takeClock("setTimeout", "clearTimeout");
    const { issuer, auth, grant } = await introspecting();
    const reply = { active: true, aud, sub: "ann", exp: seconds(3600), scope: "read write" };
    issuer.intercept = ({ url }, response) => url === "/introspect" && response.end(JSON.stringify(reply));
    const granted = await grant("an-opaque-token");
    const ended = new Promise((resolve) => auth.watch(granted, resolve));
    Object.assign(reply, narrowed);
    advance(30_000);
    expect((await ended).message).toContain("narrowed");
  },
);
