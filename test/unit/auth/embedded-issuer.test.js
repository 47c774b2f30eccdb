import { expect, test } from "vitest";
import { Secrets } from "../../../src/secrets/secret.ts";
import { aud, authenticatorForTest, issuerForTest, mint, resource, takeClock, times } from "./setup.js";

test("a minted token names its caller, who is one principal on every replica", async () => {
  const one = await authenticatorForTest().grant(mint({ scopes: ["read", "write"] }));
  const other = await authenticatorForTest().grant(mint());
  expect(one.caller).toMatchObject({ subject: "ann", scopes: ["read", "write"], principal: other.caller.principal });
  expect(one.caller.grant.id).not.toBe(other.caller.grant.id);
});

test("a token seen before keeps its caller", async () => {
  const { auth, grant } = authenticatorForTest();
  const token = await mint();
  const callers = new Set((await times(5, () => grant(token))).map(({ caller }) => caller));
  expect(callers.add((await auth.authenticate(`Bearer ${token}`, resource)).caller).size).toBe(1);
});

test("a cached token is still held to each endpoint's audience, and to its expiry", async () => {
  const advance = takeClock();
  const { outcome } = authenticatorForTest();
  const token = await mint({ ttlMs: 10_000 });
  expect(await outcome(token)).toBe("accepted");
  expect(await outcome(token, { url: `${aud}2`, audiences: [] })).toBe("token_audience");
  advance(39_999);
  expect(await outcome(token)).toBe("accepted");
  advance(1);
  expect(await outcome(token)).toBe("token_expired");
});

test.each(["bearer ", "BEARER ", "Bearer   "])("the scheme may be written %j", async (scheme) => {
  const { caller } = await authenticatorForTest().auth.authenticate(scheme + (await mint()), resource);
  expect(caller.subject).toBe("ann");
});

test.each([
  [undefined, "token_missing"],
  ["", "token_missing"],
  ["Bearer", "token_missing"],
  ["Basic YTpi", "token_missing"],
  ["Bearer a b", "token_invalid"],
  ["Bearer junk", "token_invalid"],
  ["Bearer a.b.c", "token_invalid"],
])("the header %j is refused with the command that makes a token", async (header, reason) => {
  const { auth } = authenticatorForTest();
  const attempt = async () => auth.authenticate(header, resource);
  await expect(attempt).rejects.toMatchObject({ reason, message: expect.stringContaining("gatehouse token") });
});

test("a token with any one character changed is refused, and not repeated", async () => {
  const { refusal } = authenticatorForTest();
  const token = await mint();
  const changed = [...token].map((old, at) => token.slice(0, at) + (old === "A" ? "B" : "A") + token.slice(at + 1));
  const endings = [..."ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"].map(
    (c) => token.slice(0, -1) + c,
  );
  for (const text of [...changed, ...endings].filter((text) => text !== token)) {
    const error = await refusal(text);
    expect(error?.status).toBe(401);
    expect(error.message).not.toContain(text.slice(-20));
  }
});

test("an unsigned token is refused", async () => {
  const unsigned = `${Buffer.from('{"alg":"none"}').toString("base64url")}.${(await mint()).split(".")[1]}.`;
  expect(await authenticatorForTest().outcome(unsigned)).toBe("token_invalid");
});

test("the previous secret's tokens work only during the overlap", async () => {
  const [before, during, after] = [new Secrets("old"), new Secrets("new", "old"), new Secrets("new")];
  expect(await authenticatorForTest({ secrets: during }).outcome(mint({}, before))).toBe("accepted");
  expect(await authenticatorForTest({ secrets: after }).outcome(mint({}, before))).toBe("token_invalid");
  expect(await authenticatorForTest({ secrets: after }).outcome(mint({}, during))).toBe("accepted");
});

test("a real issuer turns the embedded one off", async () => {
  const { refusal } = authenticatorForTest({ issuers: [await issuerForTest()] });
  expect(await refusal(mint())).toMatchObject({ reason: "token_issuer", message: expect.stringMatching(/turns off/) });
});
