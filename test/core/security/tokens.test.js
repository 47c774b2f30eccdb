import { beforeAll, describe, expect, test } from "vitest";
import { ERAS, fixture, get, modernClient, newSecret, runGatehouse, startGateway } from "../../support/index.js";
import { challengeOf, loopbackIssuer, openStream, reload, verdict } from "./setup.js";

const METADATA = "/.well-known/oauth-protected-resource";

describe("with two issuers", () => {
  let first;
  let second;
  let server;
  let gateway;

  beforeAll(async () => {
    [first, second] = await Promise.all([loopbackIssuer(), loopbackIssuer({ path: "/realms/b" })]);
    server = fixture();
    gateway = await startGateway({
      publicUrl: "https://gw.example",
      config: {
        issuer: [first.url, second.url],
        audience: "api://all",
        workers: 1,
        mcpServers: { a: { ...server, audience: "api://a" }, b: { ...fixture(), lazy: true } },
        policy: [
          { issuer: first.url, servers: ["a"], tools: ["*"] },
          { issuer: first.url, servers: ["a"], scopes: ["a:write"], prompts: ["*"] },
          { issuer: second.url, servers: ["b"], scopes: ["b:read"], tools: ["*"] },
        ],
      },
    });
  });

  const discover = async (token, options) =>
    modernClient(gateway.url, { token: await token }).request("server/discover", {}, options);

  test("a token opens the endpoint that it is for, and no other", async () => {
    const opened = async (aud) => {
      const urls = [gateway.url, gateway.urlOf("a"), gateway.urlOf("b")];
      return (await Promise.all(urls.map((url) => discover(first.token({ aud }), { url })))).map(verdict);
    };
    const refused = "401 token_audience";
    expect(await opened("https://gw.example/mcp")).toEqual(["200", refused, refused]);
    expect(await opened("api://all")).toEqual(["200", refused, refused]);
    expect(await opened("https://gw.example/servers/a/mcp")).toEqual([refused, "200", refused]);
    expect(await opened(["api://a", "other"])).toEqual([refused, "200", refused]);
    expect(await opened(undefined)).toEqual([refused, refused, refused]);
  });

  test("no header of a request changes the audience or the metadata's address", async () => {
    const headers = { Host: "localhost", "X-Forwarded-Host": "localhost", "X-Forwarded-Proto": "http" };
    const reply = await discover(first.token({ aud: "http://localhost/mcp" }), { headers });
    expect(verdict(reply)).toBe("401 token_audience");
    expect(challengeOf(reply).resource_metadata).toBe(`https://gw.example${METADATA}/mcp`);
  });

  test("the 401 and the metadata name the issuers and the endpoint's own scopes", async () => {
    for (const [route, scopes] of [
      ["/mcp", ["a:write", "b:read"]],
      ["/servers/b/mcp", ["b:read"]],
    ]) {
      const challenge = challengeOf(await discover(undefined, { url: gateway.origin + route }));
      expect(challenge).toMatchObject({
        resource_metadata: `https://gw.example${METADATA}${route}`,
        scope: scopes.join(" "),
      });
      expect((await get(gateway.origin + METADATA + route)).json).toMatchObject({
        resource: `https://gw.example${route}`,
        authorization_servers: [first.url, second.url],
        scopes_supported: scopes,
      });
    }
  });

  test("one subject at two issuers is two callers, and neither issuer can sign for the other", async () => {
    const echo = async (token) => verdict(await modernClient(gateway.url, { token: await token }).call("a__echo"));
    expect(await echo(first.token({ aud: "api://all" }))).toBe("200");
    expect(await echo(second.token({ aud: "api://all" }))).toBe("403 policy_denied");
    expect(await echo(second.token({ aud: "api://all", iss: first.url }))).toBe("401 token_invalid");
    expect(await echo(gateway.token())).toBe("401 token_issuer");
  });

  test("a token in the URL or in a second header is refused, even beside a good one", async () => {
    const token = await first.token({ aud: "api://all" });
    for (const options of [
      { url: `${gateway.url}?access_token=${token}` },
      { url: `${gateway.url}?a=1&ACCESS_TOKEN=${token}` },
      { headers: { Authorization: [`Bearer ${token}`, "Bearer other"] } },
    ]) {
      expect(verdict(await discover(token, options))).toBe("400 token_misplaced");
    }
  });

  test("a request with no token is refused before its body arrives", async () => {
    const options = { partial: true, body: "{", headers: { "Content-Length": 1000 } };
    expect((await modernClient(gateway.url).open("tools/list", {}, options).started).status).toBe(401);
  });
});

describe("with the embedded issuer", () => {
  let server;
  let config;
  let gateway;

  beforeAll(async () => {
    server = fixture();
    config = { workers: 1, mcpServers: { a: server } };
    gateway = await startGateway({ config });
  });

  async function revoke(flags, input) {
    expect((await runGatehouse(["revoke", ...flags], { home: gateway.home, input })).code).toBe(0);
  }

  const endOf = async (stream) => /"reason":"(\w+)"/.exec((await stream.finished).text)?.[1];

  test("streams of both eras end when their token expires, and others go on", async () => {
    const lasting = await openStream(await gateway.client());
    const clients = await Promise.all(ERAS.map((era) => gateway.client(era)));
    const token = await gateway.token({ ttlMs: 4000 });
    const streams = await Promise.all(clients.map((client) => openStream(Object.assign(client, { token }))));

    expect(await Promise.all(streams.map(endOf))).toEqual(["token_expired", "token_expired"]);
    await (await gateway.client()).call("a__change_list");
    await lasting.messages.waitFor({ method: "notifications/tools/list_changed" });
  });

  test("revoking a token ends its streams and cancels its streaming call in the worker", async () => {
    const token = await gateway.token({ subject: "bob" });
    const clients = await Promise.all(ERAS.map((era) => gateway.client(era, { token })));
    const streams = await Promise.all(clients.map((client) => openStream(client)));
    const call = clients[0].openCall("a__progress", { gates: ["", "never"] }, { meta: { progressToken: 1 } });
    await call.messages.waitFor({ method: "notifications/progress" });

    await revoke([], token);

    expect(await Promise.all([...streams, call].map(endOf))).toEqual(Array(3).fill("token_revoked"));
    await server.journal.waitFor({ event: "cancelled", params: { name: "progress" } });
    expect(verdict(await clients[0].call("a__echo"))).toBe("401 token_revoked");
    expect(verdict(await (await gateway.client("modern", { subject: "bob" })).call("a__echo"))).toBe("200");
  });

  test("a subject that a reload revokes loses its streams", async () => {
    const client = await gateway.client("modern", { subject: "carol" });
    const stream = await openStream(client);
    await reload(gateway, { ...config, revoked: { subjects: ["carol"] } });
    expect(await endOf(stream)).toBe("token_revoked");
    expect(verdict(await client.call("a__echo"))).toBe("401 token_revoked");
  });

  test("a token that is revoked while its body arrives runs nothing", async () => {
    const client = await gateway.client("modern", { subject: "dave" });
    let rest;
    const firstByte = (json) => {
      rest = json.slice(1);
      return json[0];
    };
    const call = client.openCall("a__counter", {}, { partial: true, body: firstByte });

    await revoke(["--subject", "dave"]);
    call.request.end(rest);

    expect(verdict(await call.finished)).toBe("401 token_revoked");
    expect(server.calls("counter")).toEqual([]);
  });
});

test("during a rotation old tokens and sessions work, and afterwards only new ones do", async () => {
  const before = await startGateway({ server: fixture(), flags: ["--workers", "1"] });
  const old = await before.client("legacy");

  const during = await before.restart({ secret: newSecret(), env: { GATEHOUSE_PREVIOUS_SECRET: before.secret } });
  const fresh = await during.client("legacy");
  expect(verdict(await old.call("echo"))).toBe("200");

  await during.restart({ env: {} });
  expect(verdict(await fresh.call("echo"))).toBe("200");
  expect(verdict(await old.call("echo"))).toBe("401 token_invalid");
  expect(verdict(await old.call("echo", {}, { token: fresh.token }))).toBe("404 session_unknown");
});
