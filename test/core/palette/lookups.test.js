import { beforeAll, describe, expect, test } from "vitest";
import { challengeOf, verdict } from "../security/setup.js";
import { named, startPalette } from "./setup.js";

const PER_MINUTE = 3;

describe("a name that only the servers' lists can explain", () => {
  const servers = {};
  let closed;
  let clientOf;
  let alias;

  beforeAll(async () => {
    servers.open = named("open", "modern", { tool: ["grüße"] });
    closed = [named("lazy"), named("own")];
    servers.lazy = { ...closed[0], lazy: true };
    servers.own = { ...closed[1], isolation: "principal", env: { WHO: ["$", "{caller.subject}"].join("") } };
    const policy = [
      { servers: ["open"], subjects: ["reader", "guesser"], resources: ["*"], prompts: ["*"], tools: ["*"] },
      { servers: ["open"], scopes: ["greet"], tools: ["grüße"] },
      { servers: ["lazy"], scopes: ["archive"], resources: ["lazy://*"] },
    ];
    const { gateway } = await startPalette(servers, { policy, limits: { requestsPerMinute: PER_MINUTE } });
    clientOf = (subject) => gateway.client("modern", { subject });
    [{ name: alias }] = await (await clientOf("reader")).list("tools");
  });

  test("makes no server list anything once its caller's quota is spent", async () => {
    const client = await clientOf("guesser");
    const lists = () => servers.open.received(({ method }) => method?.endsWith("/list")).length;
    const argument = { name: "id", value: "" };
    const guesses = [
      () => client.request("resources/read", { uri: "nosuch://x" }),
      () => client.request("completion/complete", { ref: { type: "ref/resource", uri: "nosuch://{id}" }, argument }),
      () => client.call("open__x--0123456789"),
      () => client.request("prompts/get", { name: "open__x--0123456789" }),
    ];
    const before = lists();
    for (const guess of guesses.slice(0, PER_MINUTE)) expect((await guess()).status).not.toBe(429);
    const spent = lists();

    for (const guess of guesses) expect(verdict(await guess())).toBe("429 quota_exceeded");
    expect(spent).toBeGreaterThan(before);
    expect(lists()).toBe(spent);
  });

  test("is refused by policy if it may belong to a server that the caller may not start", async () => {
    const client = await clientOf("reader");
    const archived = await client.request("resources/read", { uri: "lazy://notes/one" });

    expect([verdict(archived), challengeOf(archived).scope]).toEqual(["403 scope_missing", "archive"]);
    expect(verdict(await client.request("resources/read", { uri: "own://notes/one" }))).toBe("403 policy_denied");
    expect(closed.flatMap((server) => server.starts())).toEqual([]);
  });

  test("meets the policy under the server's own name, so the challenge names the right scope", async () => {
    const client = await clientOf("stranger");
    const reply = await client.call(alias);

    expect([verdict(reply), challengeOf(reply).scope]).toEqual(["403 scope_missing", "greet"]);
    expect(verdict(await client.call("open__x--0123456789"))).toBe("403 policy_denied");
  });
});
