import { expect, test } from "vitest";
import { authenticatorForTest, mint, takeClock } from "./setup.js";

async function watching(ttlMs, ageMs = 0) {
  const advance = takeClock("setTimeout", "clearTimeout");
  const setup = authenticatorForTest();
  const granted = await setup.grant(mint({ ttlMs }));
  advance(ageMs);
  const ended = [];
  const stop = setup.auth.watch(granted, ({ reason }) => ended.push(reason));
  return { ...setup, advance, granted, ended, stop };
}

test.each([
  ["at its token's expiry", 10_000, 123, 9_877],
  ["at an expiry that is moments away", 10_000, 9_990, 10],
  ["after the allowance for skew if its token had already expired", 10_000, 15_000, 25_000],
])("a stream ends once, %s", async (_name, ttlMs, ageMs, leftMs) => {
  const { advance, ended } = await watching(ttlMs, ageMs);
  advance(leftMs - 1);
  expect(ended).toEqual([]);
  advance(1);
  expect(ended).toEqual(["token_expired"]);
  advance(60_000);
  expect(ended).toHaveLength(1);
});

test("a token that outlasts the longest timer does not end its stream early", async () => {
  const { advance, ended } = await watching(365 * 86_400_000);
  advance(60_000);
  expect(ended).toEqual([]);
});

test("a watch that was stopped or closed stays silent", async () => {
  const { auth, advance, granted, ended, stop } = await watching(1_000);
  stop();
  advance(2_000);
  auth.watch(granted, ({ reason }) => ended.push(reason));
  await auth.close();
  advance(60_000);
  expect(ended).toEqual([]);
});

test("a listener that throws does not keep other streams open", async () => {
  const { auth, grants, granted, ended, logged } = await watching(60_000);
  auth.watch(granted, () => JSON.parse("{"));
  auth.watch(granted, ({ reason }) => ended.push(reason));
  grants.configure({ tokens: [granted.caller.grant.id], subjects: [] });
  auth.sweep();
  expect(ended).toEqual(["token_revoked", "token_revoked"]);
  expect(logged).toMatchObject([{ level: "error" }]);
});
