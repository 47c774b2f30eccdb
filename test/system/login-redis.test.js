import { expect, test } from "vitest";
import { fixture, startReplicas } from "../support/index.js";
import { expectSignedOut, refusal } from "../support/invitations.js";
import { invite, OAuthClient, statusWith } from "../support/login.js";
import { eventually, run, startRedis } from "./programs.js";

async function startCluster() {
  const redis = await startRedis();
  const flags = ["--login", "--workers", "1", "--redis-url", redis.url];
  const [a, b] = await startReplicas(2, { server: fixture(), flags });
  return { redis, a, b, client: await OAuthClient.register(a) };
}

test("each step of a sign-in may land on another replica, and each code still works once", async () => {
  const { a, b, client } = await startCluster();
  const [code, page] = [await invite(a), await client.at(b).open()];
  const consents = await Promise.all([a, b, a, b].map(({ origin }) => page.submit({ code }, { origin })));
  const exchanges = await Promise.all([a, b, a, b].map((at, n) => client.at(at).exchange(consents[n].returned.code)));
  expect(exchanges.map(({ status }) => status).sort()).toEqual([200, 400, 400, 400]);

  const first = await client.signIn(await invite(b));
  const seconds = await Promise.all([a, b, a, b].map((at) => client.at(at).refresh(first)));
  for (const { json } of seconds) expect(await statusWith(b, json)).toBe(200);
  const third = (await client.refresh(seconds[1].json)).json;
  expect(await client.at(b).refresh(first)).toMatchObject(refusal("invalid_grant"));
  for (const at of [a, b]) await expectSignedOut(client.at(at), third);
});

test("while Redis is away calls go on and the login says 503, and a restart or an emptying voids only codes", async () => {
  const { redis, a, b, client } = await startCluster();
  const tokens = await client.signIn(await invite(a));
  const [authorized, code, page] = [await client.authorize(await invite(a)), await invite(a), await client.open()];

  await redis.saveAndStop();
  for (const reply of [await client.refresh(tokens), await client.exchange(authorized)])
    expect(reply).toMatchObject(refusal("temporarily_unavailable", 503));
  expect((await page.submit({ code })).status).toBe(503);
  expect([await statusWith(a, tokens), await statusWith(b, tokens)]).toEqual([200, 200]);

  const late = await b.restart();
  expect(await client.at(late).refresh(tokens)).toMatchObject(refusal("temporarily_unavailable", 503));

  await redis.start();
  await eventually(async () => expect((await client.refresh(tokens)).status).toBe(200));
  expect(await client.exchange(authorized)).toMatchObject(refusal("invalid_grant"));
  expect((await page.submit({ code })).returned).toBeUndefined();

  const ended = await client.signIn(await invite(a));
  await client.post("/revoke", { token: ended.refresh_token });
  await run("redis-cli", ["-h", "127.0.0.1", "-p", redis.port, "flushall"]);
  const newcomer = await late.restart();
  await eventually(async () => expect((await client.at(newcomer).refresh(tokens)).status).toBe(200));
  for (const at of [a, newcomer]) await expectSignedOut(client.at(at), ended);
});
