import { beforeAll, describe, expect, test } from "vitest";
import { fixture, startGateway, tempDir, waitUntilGone } from "../../support/index.js";
import { startIssuer } from "../../support/issuer.js";
import { configOf, named, startPalette, toolNames, unavailableIn } from "./setup.js";

const caller = (path) => `\${caller.${path}}`;

test("a lazy server starts on first use, and an idle one ends and comes back", async () => {
  const lazy = named("lazy");
  const brief = named("brief");
  const { client } = await startPalette({
    eager: named("eager"),
    lazy: { ...lazy, lazy: true },
    brief: { ...brief, idle: "300ms" },
  });
  await client.request("server/discover");
  await client.call("eager__links");
  expect(lazy.starts()).toEqual([]);

  await Promise.all(brief.starts().map(({ pid }) => waitUntilGone(pid)));
  const starts = brief.starts().length;
  await client.call("eager__links");
  expect(brief.starts()).toHaveLength(starts);

  const held = client.openCall("brief__hold");
  const { pid } = await brief.reached("hold");
  expect(await toolNames(client)).toContain("lazy__echo");
  brief.open("hold");
  expect((await held.finished).value.pid).toBe(pid);
  await waitUntilGone(pid);
});

test("workers, timeout, dialect and cwd hold for their own server alone", async () => {
  const cwd = tempDir();
  const [pair, single] = [named("pair"), named("single", "legacy")];
  const { gateway, client } = await startPalette({
    pair: { ...pair, workers: 2, timeout: "1s" },
    single: { ...single, dialect: "legacy", cwd },
  });
  await gateway.log.waitForCount(3, { msg: "worker ready" });
  const patient = client.openCall("single__hold");
  await single.reached("hold");

  expect((await client.call("pair__hold")).error.data.reason).toBe("timeout");
  single.open("hold");
  expect((await patient.finished).value.gate).toBe("hold");
  expect(pair.starts()).toHaveLength(2);
  expect(single.starts()).toMatchObject([{ cwd }]);
  expect(single.received()[0].method).toBe("initialize");
});

describe("a process for each caller", () => {
  let own;
  let clientOf;

  beforeAll(async () => {
    const issuer = await startIssuer();
    own = named("own", "legacy", { tool: ["inspect", "counter", "change_list"] });
    const env = { WHO: caller("subject"), DIR: `/teams/${caller("claims.team")}/\${BASE}` };
    const gateway = await startGateway({
      config: configOf({
        own: { ...own, isolation: "principal", env },
        common: named("common", "modern", { tool: ["pid"] }),
      }),
      flags: ["--issuer", issuer.url],
      env: { BASE: "files" },
    });
    clientOf = async (claims) =>
      gateway.client("modern", { token: await issuer.token({ aud: gateway.url, ...claims }) });
    return () => issuer.stop();
  });

  const inspect = async (claims) =>
    (await (await clientOf(claims)).call("own__inspect", { env: ["WHO", "DIR"] })).value;

  test("has that caller's identity, state and tools", async () => {
    const [ann, bob] = await Promise.all(["ann", "bob"].map((sub) => clientOf({ sub, team: 7 })));
    const counts = [];
    for (const client of [ann, ann, bob, ann]) counts.push((await client.call("own__counter")).value.count);
    await ann.call("own__change_list", { add: "secret" });

    expect(counts).toEqual([1, 2, 1, 3]);
    expect((await inspect({ sub: "bob", team: 7 })).env).toEqual({ WHO: "bob", DIR: "/teams/7/files" });
    expect(await toolNames(ann)).toContain("own__secret");
    expect(await toolNames(bob)).not.toContain("own__secret");
    expect((await bob.call("own__secret")).error.data.reason).toBe("name_unknown");
    expect((await ann.call("common__pid")).value).toEqual((await bob.call("common__pid")).value);
  });

  test("is a new one when a claim changes, and the same one for a new token", async () => {
    const first = await inspect({ sub: "cyd", team: "red" });
    const moved = await inspect({ sub: "cyd", team: "blue" });

    expect(moved.env.DIR).toBe("/teams/blue/files");
    expect(moved.pid).not.toBe(first.pid);
    expect((await inspect({ sub: "cyd", team: "blue" })).pid).toBe(moved.pid);
  });

  test("gets a claim as text, with no second pass and no shell", async () => {
    const sub = `\${GATEHOUSE_SECRET} ${caller("claims.team")} $(echo x) $&`;
    expect((await inspect({ sub, team: "red" })).env.WHO).toBe(sub);
  });

  test.each([
    ["missing", undefined],
    ["empty", ""],
    ["a list", ["red"]],
    ["broken by a line feed", "a\nb"],
    ["broken by a NUL", "a\0b"],
    ["a dot segment", ".."],
    ["a path that climbs", "a/../b"],
    ["a Windows path that climbs", "..\\b"],
  ])("is not started when the claim is %s", async (_, team) => {
    const starts = own.starts().length;
    const client = await clientOf({ sub: "dee", team });
    const { status, error } = await client.call("own__inspect");

    expect([status, error.data.reason]).toEqual([403, "identity_unusable"]);
    expect(error.message).toContain('"team"');
    expect(unavailableIn(await client.request("tools/list"))).toEqual(["own"]);
    expect(own.starts()).toHaveLength(starts);
  });
});

test("a list that only the caller's token keeps every server from is refused, not unavailable", async () => {
  const env = { TEAM: caller("claims.team") };
  const { client } = await startPalette({ own: { ...fixture(), isolation: "principal", env } });
  const { status, error } = await client.request("tools/list");

  expect([status, error.data.reason]).toEqual([403, "identity_unusable"]);
});
