import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { ERAS, fixture, freePort, get, newSecret, runGatehouse, tempDir, writeConfig } from "../../support/index.js";
import { ledgerFile } from "../../support/ledger.js";
import { consent, logIn, protectedServer, sendJson, startAuthority } from "./authority.js";
import { gatewayFor, reasonOf, serving, textOf } from "./setup.js";

const LOGIN_REQUIRED = [503, "remote_login_required"];
const soon = (probe) => vi.waitFor(probe, { timeout: 30_000, interval: 50 });
const verdictOf = async (gateway) => JSON.parse((await runGatehouse(["status", "--json"], gateway)).stdout).verdict;
const echoes = async (client) => expect(textOf(await client.call("far__echo", { text: "hi" }))).toBe("hi");

async function setUp(era, entry, options) {
  const authority = await startAuthority();
  const remote = await protectedServer(era, authority);
  const gateway = await gatewayFor({ far: { url: remote.url, ...entry } }, options);
  return { authority, remote, gateway, client: await gateway.client() };
}

// Each of these tests goes on from where the last has left the sign-in.
describe.each(ERAS)("a sign-in to a %s server", (era) => {
  const auditFile = join(tempDir(), "audit.jsonl");
  let authority;
  let remote;
  let gateway;
  let client;

  beforeAll(async () => {
    const config = { auditFile, logLevel: "debug", policy: [{ subjects: ["alice", "bob"], tools: ["*"] }] };
    ({ authority, remote, gateway, client } = await setUp(era, {}, { config }));
  });

  test("is asked for by calls and by the verdict, until login has said who gets the account", async () => {
    expect(reasonOf(await client.call("far__echo"))).toEqual(LOGIN_REQUIRED);
    expect((await verdictOf(gateway)).text).toContain("gatehouse login far");
    const stream = await client.listen({ toolsListChanged: true });
    const { code, url, stderr } = await logIn(gateway);
    await stream.messages.waitFor({ method: "notifications/tools/list_changed" });
    expect([code, stderr]).toEqual([0, expect.stringContaining("alice, bob")]);
    expect(Object.fromEntries(url.searchParams)).toMatchObject({ resource: remote.url, scope: "read" });
    await echoes(client);
    expect((await verdictOf(gateway)).text).not.toContain("gatehouse login");
  });

  test("is refreshed once for all the calls that meet its expiry, each of which runs once", async () => {
    const clients = [client, await gateway.client("legacy", { subject: "bob" })];
    await echoes(clients[1]);
    const ran = [];
    remote.admitted = ({ message }) => void (message?.method === "tools/call" && ran.push(message.id));
    authority.access.clear();
    await Promise.all([...clients, ...clients, ...clients].map(echoes));
    expect([authority.refreshes().length, ran.length]).toEqual([1, 6]);
  });

  test("outlasts an issuer that is down, or whose proxy answers for it", async () => {
    for (const fail of [
      (response) => response.destroy(),
      (response) => response.writeHead(403).end("<p>No"),
      (response) => sendJson(response, 404, { error: "Not Found" }),
    ]) {
      authority.intercept = ({ response }) => fail(response);
      authority.access.clear();
      expect(reasonOf(await client.call("far__echo"))).toEqual([503, "server_unavailable"]);
      authority.intercept = undefined;
      await soon(() => echoes(client));
    }
  });

  test("gets more scopes at the next login, while other calls go on", async () => {
    const challenge = { "www-authenticate": 'Bearer error="insufficient_scope", scope="write"' };
    remote.admitted = ({ message, response }) =>
      message?.params?.name === "announce" && response.writeHead(403, challenge).end();
    expect(reasonOf(await client.call("far__announce"))).toEqual(LOGIN_REQUIRED);
    await echoes(client);
    expect((await verdictOf(gateway)).text).toContain("gatehouse login far");
    expect((await logIn(gateway)).url.searchParams.get("scope")).toBe("read write");
  });

  test("is in no reply, log or file", async () => {
    remote.admitted = ({ message, headers, response }) =>
      message?.method === "tools/call" &&
      sendJson(response, 200, { jsonrpc: "2.0", id: message.id, result: { content: [], said: headers.authorization } });
    const reply = await client.call("far__echo");
    expect(reply.result.said).toBe("Bearer [hidden:Authorization]");
    remote.admitted = undefined;
    const log = gateway.process.stderr;
    const files = readdirSync(gateway.home, { recursive: true, withFileTypes: true }).filter((each) => each.isFile());
    const kept = [auditFile, ...files.map(({ parentPath, name }) => join(parentPath, name))];
    const shown = log + kept.map((file) => readFileSync(file, "latin1")).join();
    expect(authority.issued.filter((token) => shown.includes(token))).toEqual([]);
  });

  test("ends when the issuer refuses its refresh, which is not tried again", async () => {
    const before = authority.refreshes().length;
    for (const tokens of [authority.access, authority.refresh]) tokens.clear();
    for (let turn = 0; turn < 3; turn++) expect(reasonOf(await client.call("far__echo"))).toEqual(LOGIN_REQUIRED);
    expect(authority.refreshes()).toHaveLength(before + 1);
  });

  test("is revoked by logout, or forgotten all the same, and both are audited", async () => {
    for (const revokes of [true, false]) {
      await logIn(gateway);
      await echoes(client);
      expect(await client.list("tools")).not.toEqual([]);
      authority.intercept = ({ response }) => !revokes && response.writeHead(500).end();
      const { code, stdout } = await runGatehouse(["logout", "far"], gateway);
      expect([code, stdout.includes("could not revoke"), authority.refresh.size]).toEqual([
        0,
        !revokes,
        revokes ? 0 : 1,
      ]);
      expect(readFileSync(ledgerFile(gateway.home), "utf8")).not.toMatch(/"remote-sign-in\/far",\{"value"/);
      expect((await client.request("tools/list")).text).not.toContain("far__echo");
      expect(reasonOf(await client.call("far__echo"))).toEqual(LOGIN_REQUIRED);
    }
    await gateway.stop();
    const events = readFileSync(auditFile, "utf8").match(/"remote-log\w+"/g);
    expect(events.slice(-2)).toEqual(['"remote-login"', '"remote-logout"']);
  });
});

test("a token is renewed before it expires, and a refresh token that is not replaced is kept", async () => {
  const { authority, remote, gateway, client } = await setUp("modern");
  const kept = "the-only-refresh-token";
  authority.intercept = ({ form }) => {
    authority.refresh.add(kept);
    authority.extra = {
      expires_in: "0.001",
      scope: null,
      id_token: "unreadable",
      refresh_token: form.code ? kept : null,
    };
  };
  await logIn(gateway);
  const refused = () => remote.requests.all().filter(({ response }) => response.statusCode === 401).length;
  const before = refused();
  for (let turn = 0; turn < 2; turn++) await echoes(client);
  expect(new Set(authority.refreshes().map(({ form }) => form.refresh_token))).toEqual(new Set([kept]));
  expect([authority.refreshes().length > 1, refused()]).toEqual([true, before]);
});

test("a refusal that is not about the grant asks for a login, but keeps the tokens, which work once it ends", async () => {
  const { authority, gateway, client } = await setUp("modern");
  await logIn(gateway);
  await echoes(client);
  authority.intercept = ({ response }) => sendJson(response, 200, { ok: false, error: "internal_error" });
  authority.access.clear();
  expect(reasonOf(await client.call("far__announce"))).toEqual(LOGIN_REQUIRED);
  expect((await verdictOf(gateway)).text).toContain("gatehouse login far");
  authority.intercept = undefined;
  await soon(() => echoes(client));
  expect((await verdictOf(gateway)).text).not.toContain("gatehouse login");
});

test("login asks for the entry's scopes, though the server's first challenge named more", async () => {
  const authority = await startAuthority();
  const remote = Object.assign(await protectedServer("modern", authority), { challenged: "read admin" });
  const gateway = await gatewayFor({ far: { url: remote.url, oauth: { scopes: ["read"] } } });
  expect(reasonOf(await (await gateway.client()).call("far__echo"))).toEqual(LOGIN_REQUIRED);
  expect((await logIn(gateway)).url.searchParams.get("scope")).toBe("read");
});

test("a login for one more scope keeps those that the issuer gave by default", async () => {
  const { authority, remote, gateway, client } = await setUp("modern");
  remote.scopes = undefined;
  authority.extra = { scope: "basic" };
  expect((await logIn(gateway)).url.searchParams.has("scope")).toBe(false);
  const challenge = { "www-authenticate": 'Bearer error="insufficient_scope", scope="write"' };
  remote.admitted = ({ message, response }) =>
    message?.method === "tools/call" && response.writeHead(403, challenge).end();
  expect(reasonOf(await client.call("far__echo"))).toEqual(LOGIN_REQUIRED);
  expect((await logIn(gateway)).url.searchParams.get("scope")).toBe("basic write");
});

test("a server that refuses even a fresh token gets one refresh and one new session, and the call fails", async () => {
  const { authority, remote, gateway, client } = await setUp("legacy");
  await logIn(gateway);
  await echoes(client);
  remote.admitted = ({ message, response }) => message?.params?.name === "announce" && response.writeHead(401).end();
  expect(reasonOf(await client.call("far__announce"))).toEqual([200, "remote_refused"]);
  const sessions = remote.calls("announce").map(({ headers }) => headers["mcp-session-id"]);
  expect([authority.refreshes().length, sessions.length, new Set(sessions).size]).toEqual([1, 3, 2]);
});

test("two gateways on one home refresh once between them, and the new token survives their crash", async () => {
  const { authority, remote, gateway, client } = await setUp("modern");
  await logIn(gateway);
  const other = await gatewayFor({ far: { url: remote.url } }, { home: gateway.home, secret: gateway.secret });
  const clients = [client, await other.client()];
  await Promise.all(clients.map(echoes));
  const refusedCalls = () => remote.calls("echo").filter(({ response }) => response.statusCode === 401);
  authority.intercept = ({ serve }) => soon(() => expect(refusedCalls()).toHaveLength(2)).then(serve);
  authority.access.clear();
  await Promise.all(clients.map(echoes));
  expect(authority.refreshes()).toHaveLength(1);

  authority.intercept = undefined;
  await Promise.all([gateway, other].map((each) => each.stop("SIGKILL")));
  authority.access.clear();
  await echoes(await (await gateway.restart()).client());
});

test("add signs in when it is challenged, and a running gateway serves the entry with no flag", async () => {
  const remote = await protectedServer("legacy", await startAuthority());
  const gateway = await gatewayFor({ near: fixture() }, { config: { remoteServers: false } });
  // Only the gateway knows its secret, so the tokens must be sealed there.
  const args = ["add", "far", remote.url, "--config", gateway.configFile];
  const { code, stderr } = await logIn({ home: gateway.home }, { args });
  expect([code, stderr]).toEqual([0, expect.stringContaining("will use your account")]);
  await echoes(await gateway.client());
});

describe("login with no gateway running", () => {
  const owner = { home: tempDir(), secret: newSecret() };
  let authority;
  let remote;

  beforeAll(async () => {
    authority = await startAuthority();
    remote = await protectedServer("modern", authority);
  });

  const attempt = (entry, visit) =>
    logIn(owner, {
      visit,
      args: ["login", "far", "--config", writeConfig(serving({ far: { url: remote.url, ...entry } }).config)],
    });

  test("takes a pasted address, turns other answers away, and a gateway then serves that URL alone", async () => {
    const { code, stderr } = await attempt({}, async (url, { child }) => {
      const back = await consent(url);
      const forged = new URL(back);
      forged.searchParams.set("state", "another");
      expect((await get(forged.href, { agent: false })).status).toBe(400);
      child.stdin.write(`${url}\n  "${back}"\r\n`);
    });
    expect([code, stderr]).toEqual([0, expect.stringContaining("That is not the address")]);
    const gateway = await gatewayFor({ far: { url: remote.url } }, owner);
    await echoes(await gateway.client());
    await gateway.stop();
    const moved = await gatewayFor({ far: { url: `${remote.url}?moved` } }, owner);
    expect(reasonOf(await (await moved.client()).call("far__echo"))).toEqual(LOGIN_REQUIRED);
    expect(remote.requests.all({ url: /moved/, headers: { authorization: /./ } })).toEqual([]);
    await moved.stop();
  });

  test("uses the entry's client, scopes and port, and never shows that client to another issuer", async () => {
    const oauth = { clientId: "my-client", clientSecret: "my_secret", scopes: "a b", callbackPort: await freePort() };
    const { url } = await attempt({ oauth });
    const redirect_uri = `http://localhost:${oauth.callbackPort}/callback`;
    expect(Object.fromEntries(url.searchParams)).toMatchObject({ client_id: "my-client", scope: "a b", redirect_uri });
    expect(authority.requests.all().at(-1).headers.authorization).toBe(`Basic ${btoa("my-client:my_secret")}`);
    remote.authority = await startAuthority();
    expect(await attempt({ oauth })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("gatehouse logout far"),
    });
    expect(await attempt({ oauth: { issuer: authority.url } })).toMatchObject({
      stderr: expect.stringContaining("not its oauth.issuer"),
    });
    remote.authority = authority;
  });

  test.each([
    ["no PKCE", { code_challenge_methods_supported: undefined }, "PKCE"],
    ["another issuer's name", { issuer: "https://other.example" }, "another issuer"],
    ["a page that is no web page", { authorization_endpoint: "javascript:alert(1)" }, "neither HTTPS nor on loopback"],
    ["no registration", { registration_endpoint: null }, "oauth.clientId"],
  ])("refuses an issuer with %s", async (_, changes, cause) => {
    const good = authority.metadata;
    authority.metadata = { ...good, ...changes };
    const outcome = await attempt();
    authority.metadata = good;
    expect(outcome).toMatchObject({ code: 2, url: undefined, stderr: expect.stringContaining(cause) });
  });

  test("refuses a server that asks for another server's token", async () => {
    remote.resource = `${remote.url}-other`;
    expect((await attempt()).stderr).toContain("not the URL of its entry");
    remote.resource = remote.url;
  });

  test("spends no code that comes in another issuer's name", async () => {
    const before = authority.requests.all({ path: "/token" }).length;
    const { code } = await attempt({}, async (url) => {
      const back = await consent(url);
      back.searchParams.set("iss", `${authority.url}/`);
      expect((await get(back.href, { agent: false })).text).toContain("failed");
    });
    expect([code, authority.requests.all({ path: "/token" }).length]).toEqual([2, before]);
  });
});
