import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { fixture, get, runGatehouse, sendHttp } from "../../support/index.js";
import { claimsOf, codeFor, expectSignedOut, refusal } from "../../support/invitations.js";
import {
  invite,
  OAuthClient,
  openConsent,
  REDIRECT_URI,
  register,
  startLoginGateway,
  statusWith,
} from "../../support/login.js";

let gateway;
let client;

beforeAll(async () => {
  const lazy = () => ({ ...fixture(), workers: 1, lazy: true });
  const policy = [{ tools: ["*"] }, { scopes: ["read"], prompts: ["*"] }];
  gateway = await startLoginGateway({ config: { mcpServers: { notes: lazy(), diary: lazy() }, policy } });
  client = await OAuthClient.register(gateway);
});

const signIn = async (terms, params) => client.signIn(await codeFor(gateway, terms), params);
const authorize = async (terms, params) => client.authorize(await codeFor(gateway, terms), params);
const basic = (id, secret) => ({ authorization: `Basic ${btoa(`${id}:${secret}`)}` });

test("a 401 leads to the login, and one code leads to a token of the embedded issuer", async () => {
  const challenge = (await sendHttp(gateway.url)).headers["www-authenticate"];
  const resource = (await get(/resource_metadata="([^"]+)"/.exec(challenge)[1])).json;
  expect(resource).toMatchObject({ authorization_servers: [gateway.origin], scopes_supported: ["read"] });
  const metadata = (await get(`${gateway.origin}/.well-known/oauth-authorization-server`)).json;
  expect(metadata).toMatchObject({ issuer: gateway.origin, scopes_supported: ["read", "offline_access"] });

  const code = await invite(gateway, "--subject", "ann", "--scope", "read write");
  expect(code).toMatch(/^(\w{4}-){3}\w{4}$/);
  const back = await (await client.open({ state: "a b&c" })).submit({
    code: ` ${code.toLowerCase().replaceAll("-", " ")}`,
  });
  expect(back).toMatchObject({ status: 303, returned: { state: "a b&c", iss: gateway.origin } });
  const tokens = (await client.exchange(back.returned.code)).json;
  expect(tokens).toMatchObject({ token_type: "Bearer", expires_in: 3600, scope: "read write" });
  const claims = claimsOf(tokens);
  expect(claims).toMatchObject({ iss: "urn:gatehouse:embedded", sub: "ann", client_id: client.credentials.client_id });
  expect(await statusWith(gateway, tokens)).toBe(200);
  await gateway.log.waitFor(
    ({ msg }) => /app\.example/.test(msg) && msg.endsWith(`gatehouse revoke --id ${claims.sid}`),
  );

  const files = readdirSync(gateway.home, { recursive: true, withFileTypes: true }).filter((file) => file.isFile());
  const kept = files.map((file) => readFileSync(join(file.parentPath, file.name), "utf8")) + gateway.process.stderr;
  expect(kept).toContain(claims.sid);
  for (const secret of [code, code.replaceAll("-", ""), back.returned.code, tokens.access_token, tokens.refresh_token])
    expect(kept).not.toContain(secret);
});

test("the log says why a client was refused", async () => {
  await client.open({ client_id: "unknown" });
  const { msg } = await gateway.log.waitFor({ reason: "login_refused", outcome: "refused" });
  expect(msg).toContain("/authorize answered invalid_client");
});

describe("a code", () => {
  test("works once, however many send it at the same time and however many wrong ones came first", async () => {
    const [code, page] = [await codeFor(gateway), await client.open()];
    for (let guess = 0; guess < 50; guess++)
      expect((await page.submit({ code: String(guess).padStart(16, "0") })).text).toContain("wrong, used or expired");
    const pages = await Promise.all(Array.from({ length: 5 }, () => client.open()));
    const replies = await Promise.all(pages.map((each) => each.submit({ code })));
    expect(replies.filter(({ returned }) => returned)).toHaveLength(1);
  });

  test("that one page sends twice gives one sign-in, which outlasts the client's use of both answers", async () => {
    const [code, page] = [await codeFor(gateway, { subject: "hasty" }), await client.open()];
    const [first, second] = await Promise.all([page.submit({ code }), page.submit({ code })]);
    const tokens = (await client.exchange(second.returned.code)).json;
    expect(await client.exchange(first.returned.code)).toMatchObject(refusal("invalid_grant"));
    expect((await page.submit({ code })).text).toContain("Signed in");
    expect(await statusWith(gateway, tokens)).toBe(200);
    // The log is in order, so it is whole up to a later sign-in's line.
    await signIn({ subject: "later" });
    await gateway.log.waitFor({ subject: "later", msg: /has signed in/ });
    expect(gateway.log.all({ subject: "hasty", msg: /has signed in/ })).toHaveLength(1);

    await client.post("/revoke", { token: tokens.refresh_token });
    expect((await page.submit({ code })).returned).toBeUndefined();
  });

  test.each([
    ["after its time", { ttlMs: -1 }],
    ["at another public URL", { publicUrl: "https://other.example" }],
  ])("does not work %s", async (_when, terms) => {
    const reply = await (await client.open()).submit({ code: await codeFor(gateway, terms) });
    expect(reply.text).toContain("wrong, used or expired");
  });

  test("for one server opens only that one, and is not spent on a request for another", async () => {
    const code = await invite(gateway, "--server", "notes");
    const refused = await (await client.open({ resource: gateway.url })).submit({ code });
    expect(refused.text).toContain(`only for ${gateway.urlOf("notes")}`);
    expect(claimsOf(await client.signIn(code)).aud).toBe(gateway.urlOf("notes"));
  });

  test("that is read-only stays so after a refresh", async () => {
    const tokens = await client.signIn(await invite(gateway, "--read-only"));
    const caller = await gateway.client("modern", { token: (await client.refresh(tokens)).json.access_token });
    expect((await caller.call("notes__crash")).status).toBe(403);
  });

  test.each([
    [undefined, "read write"],
    ["read admin", "read"],
    ["offline_access admin", "read write"],
  ])("for read and write, asked for %s, gives %s", async (scope, given) => {
    const tokens = await signIn({ scopes: ["read", "write"] }, { scope });
    expect(claimsOf(tokens).scope).toBe(given);
    expect(claimsOf((await client.refresh(tokens, { scope: "admin" })).json).scope).toBe(given);
  });

  test("with no subject makes one that the client cannot choose", async () => {
    const named = await OAuthClient.register(gateway, { client_name: "Zoë's\n\u202eAgent!" });
    const subjectOf = async () => claimsOf(await named.signIn(await codeFor(gateway))).sub;
    const [one, other] = [await subjectOf(), await subjectOf()];
    expect(one).toMatch(/^zoe-[\da-z]{6}$/);
    expect(other).not.toBe(one);
  });

  test("is refused by invite for a server that is not there", async () => {
    await expect(invite(gateway, "--server", "nots")).rejects.toThrow(/no server "nots".*"notes"/);
  });
});

describe("a sign-in", () => {
  test("may name its resource twice, and with a query, at every step", async () => {
    const url = gateway.urlOf("notes");
    const naming = (...all) => String(new URLSearchParams(all.map((resource) => ["resource", resource])));
    const [same, other] = [naming(`${url}?team=blue`, url), naming(url, gateway.urlOf("diary"))];
    const token = (fields, resources) =>
      sendHttp(`${gateway.origin}/token`, {
        method: "POST",
        headers: { "content-type": "application/x-www-form-urlencoded" },
        body: `${new URLSearchParams({ client_id: client.credentials.client_id, ...fields })}&${resources}`,
      });
    expect((await openConsent(`${client.authorizationUrl()}&${other}`)).status).toBe(400);
    const page = await openConsent(`${client.authorizationUrl()}&${same}`);
    const { code } = (await page.submit({ code: await codeFor(gateway) })).returned;
    const { json } = await token({ grant_type: "authorization_code", code, code_verifier: client.verifier }, same);
    const refresh = { grant_type: "refresh_token", refresh_token: json.refresh_token };
    expect(await token(refresh, other)).toMatchObject(refusal("invalid_target"));
    expect(claimsOf((await token(refresh, same)).json).aud).toBe(url);
  });

  test.each(["localhost", "[::1]"])("works for a client that was given %s", async (name) => {
    const headers = { host: `${name}:${gateway.port}` };
    const path = "/.well-known/oauth-protected-resource/mcp";
    const challenge = (await sendHttp(gateway.url, { headers })).headers["www-authenticate"];
    expect(challenge).toContain(`"http://${headers.host}${path}"`);
    const { resource } = (await sendHttp(gateway.origin + path, { method: "GET", headers })).json;
    expect(resource).toBe(`http://${headers.host}/mcp`);
    const tokens = (await client.exchange(await authorize({}, { resource }), { resource })).json;
    expect(await statusWith(gateway, tokens)).toBe(200);
    expect((await client.open({ resource: `http://${name}:1/mcp` })).status).toBe(400);
  });

  test("ends when its authorization code is used again, but not by someone who lacks the verifier", async () => {
    const code = await authorize();
    const tokens = (await client.exchange(code)).json;
    expect(await client.exchange(code, { code_verifier: "v".repeat(43) })).toMatchObject(refusal("invalid_grant"));
    expect((await client.refresh(tokens)).status).toBe(200);
    expect(await client.exchange(code)).toMatchObject(refusal("invalid_grant"));
    await expectSignedOut(client, tokens);
  });

  test("outlasts refreshes in parallel, and ends when an older refresh token comes back", async () => {
    const first = await signIn();
    const five = await Promise.all(Array.from({ length: 5 }, () => client.refresh(first)));
    const next = await Promise.all(five.map(({ json }) => client.refresh(json)));
    expect(next.map(({ status }) => status)).toEqual([200, 200, 200, 200, 200]);
    expect(await client.refresh(first)).toMatchObject(refusal("invalid_grant"));
    await expectSignedOut(client, next[0].json);
  });

  test.each(["access_token", "refresh_token"])("ends when its client revokes its %s", async (kind) => {
    const [tokens, stranger] = [await signIn(), await OAuthClient.register(gateway)];
    expect(await stranger.post("/revoke", { token: tokens[kind] })).toMatchObject(refusal("invalid_grant"));
    expect((await client.post("/revoke", { token: tokens[kind] })).status).toBe(200);
    await expectSignedOut(client, tokens);
  });

  test("ends when the owner pipes its access token to revoke", async () => {
    const tokens = await signIn();
    const { stdout } = await runGatehouse(["revoke"], { home: gateway.home, input: tokens.access_token });
    expect(stdout).toContain("matched 1 row");
    await expectSignedOut(client, tokens);
  });

  test("ends with its subject, as do the codes that were not used yet", async () => {
    const terms = { subject: "leaver" };
    const [tokens, authorized, code] = [await signIn(terms), await authorize(terms), await codeFor(gateway, terms)];
    await runGatehouse(["revoke", "--subject", "leaver"], gateway);
    await expectSignedOut(client, tokens);
    expect(await client.exchange(authorized)).toMatchObject(refusal("invalid_grant"));
    expect((await (await client.open()).submit({ code })).text).toContain("revoked");
    expect(await statusWith(gateway, await signIn(terms))).toBe(200);
  });

  test("gives nothing to another client, or for one kind of token sent as another", async () => {
    const [code, tokens] = [await authorize(), await signIn()];
    const stranger = Object.assign(await OAuthClient.register(gateway), { verifier: client.verifier });
    for (const reply of [
      await stranger.exchange(code),
      await stranger.refresh(tokens),
      await client.exchange(tokens.refresh_token),
      await client.refresh({ refresh_token: code }),
      await client.refresh({ refresh_token: tokens.access_token }),
    ])
      expect(reply).toMatchObject(refusal("invalid_grant"));
    expect(await statusWith(gateway, { access_token: tokens.refresh_token })).toBe(401);
  });
});

describe("mistakes of other authorization servers", () => {
  test("CVE-2025-4143: a redirect URI that was not registered is never redirected to", async () => {
    for (const redirect_uri of ["https://other.example/back", `${REDIRECT_URI}/`, `${REDIRECT_URI}?next=x`])
      for (const response_type of ["code", "token"])
        expect(await client.open({ redirect_uri, response_type })).toMatchObject({ status: 400, returned: undefined });
    const reply = await client.exchange(await authorize(), { redirect_uri: "https://other.example/back" });
    expect(reply).toMatchObject(refusal("invalid_grant"));
  });

  test("CVE-2025-4144: PKCE cannot be left out or downgraded", async () => {
    for (const params of [
      { code_challenge: undefined },
      { code_challenge_method: undefined },
      { code_challenge: client.verifier, code_challenge_method: "plain" },
    ]) {
      expect(await client.open(params)).toMatchObject({ status: 400, text: expect.stringContaining("code_challenge") });
    }
    const code = await authorize();
    const challenge = new URL(client.authorizationUrl()).searchParams.get("code_challenge");
    expect(await client.exchange(code, { code_verifier: undefined })).toMatchObject(refusal("invalid_request"));
    expect(await client.exchange(code, { code_verifier: challenge })).toMatchObject(refusal("invalid_grant"));
  });

  test("CVE-2025-69196: a token opens only the resource that was asked for, after a refresh too", async () => {
    const first = await signIn({}, { resource: `${gateway.urlOf("notes")}/` });
    expect(await client.refresh(first, { resource: gateway.url })).toMatchObject(refusal("invalid_target"));
    for (const tokens of [first, (await client.refresh(first)).json]) {
      const statuses = await Promise.all(["notes", "diary", undefined].map((at) => statusWith(gateway, tokens, at)));
      expect(statuses).toEqual([200, 401, 401]);
    }
  });

  test("CVE-2026-27124: consent counts only from the browser that opened the page", async () => {
    const [page, elsewhere, code] = [await client.open(), await client.open(), await codeFor(gateway)];
    for (const headers of [{ cookie: undefined }, { cookie: elsewhere.cookie }, { "sec-fetch-site": "same-site" }])
      expect(await page.submit({ code }, { headers })).toMatchObject({ status: 403, returned: undefined });
    expect((await page.submit({ code })).returned.code).toBeDefined();
  });

  test("CVE-2026-135300: a client's secret is checked, whichever way it comes", async () => {
    const secretive = await OAuthClient.register(gateway, { token_endpoint_auth_method: "client_secret_basic" });
    const { client_id, client_secret } = secretive.credentials;
    const code = await secretive.authorize(await codeFor(gateway));
    const bare = { client_id: undefined, client_secret: undefined };
    for (const reply of [
      await secretive.exchange(code, bare, basic(client_id, "wrong")),
      await secretive.exchange(code, bare, basic(client_id, "")),
      await secretive.exchange(code, { client_secret: "wrong" }),
      await secretive.exchange(code, { client_secret: undefined }),
    ])
      expect(reply).toMatchObject(refusal("invalid_client", 401));
    const tokens = (await secretive.exchange(code, bare, basic(client_id, client_secret))).json;
    expect(await secretive.refresh(tokens, { client_secret: undefined })).toMatchObject(refusal("invalid_client", 401));
    expect((await secretive.refresh(tokens)).status).toBe(200);
  });

  test("CVE-2026-101062: registering gives nothing, consent is asked each time, and no other audience is served", async () => {
    await signIn();
    const page = await client.open({ prompt: "none" });
    expect([page.returned, (await page.submit({})).returned]).toEqual([undefined, undefined]);
    expect(await client.post("/token", { grant_type: "client_credentials" })).toMatchObject(
      refusal("unsupported_grant_type"),
    );
    for (const resource of ["https://other.example/mcp", gateway.urlOf("absent")])
      expect(await client.open({ resource })).toMatchObject({ status: 400, text: expect.stringContaining("resource") });
  });
});

describe("bad input", () => {
  test.each([
    [{ redirect_uris: [] }, "invalid_redirect_uri"],
    [{ redirect_uris: [REDIRECT_URI, "javascript:alert(1)"] }, "invalid_redirect_uri"],
    [{ redirect_uris: [REDIRECT_URI + "x".repeat(3000)] }, "invalid_redirect_uri"],
    [{ client_name: 7 }, "invalid_client_metadata"],
    [{ token_endpoint_auth_method: "private_key_jwt" }, "invalid_client_metadata"],
  ])("registration %# is refused", async (metadata, error) => {
    expect(await register(gateway, metadata)).toMatchObject(refusal(error));
  });

  test("bodies that are too large, malformed or of another type get an OAuth error", async () => {
    expect(await register(gateway, { logo_uri: "x".repeat(20_000) })).toMatchObject(refusal("invalid_request", 413));
    expect(await client.post("/token", { code: "x".repeat(70_000) })).toMatchObject(refusal("invalid_request", 413));
    for (const body of [undefined, "{", "null"])
      expect(await sendHttp(`${gateway.origin}/register`, { body })).toMatchObject(refusal("invalid_client_metadata"));
    expect(await client.post("/token", {}, { "content-type": "application/json" })).toMatchObject(
      refusal("invalid_request"),
    );
  });

  test("a mistake sends the browser to no site or application, but a program on loopback hears of it", async () => {
    const redirect_uris = [REDIRECT_URI, "notes://back", "http://localhost:4000/back"];
    const stranger = await OAuthClient.register(gateway, { redirect_uris });
    const pages = redirect_uris.map((redirect_uri) => stranger.open({ redirect_uri, response_type: "x", state: "s" }));
    expect((await Promise.all(pages)).map(({ status, returned }) => [status, returned])).toEqual([
      [400, undefined],
      [400, undefined],
      [303, expect.objectContaining({ error: "unsupported_response_type", state: "s", iss: gateway.origin })],
    ]);
  });

  test("a repeated parameter is refused", async () => {
    const reply = await get(`${client.authorizationUrl()}&redirect_uri=https://other.example/`);
    expect([reply.status, reply.text]).toEqual([400, expect.stringContaining("repeated")]);
  });

  test("a client's name stays text on the page", async () => {
    const { text } = await (await OAuthClient.register(gateway, { client_name: '"><img src=x>\u202e' })).open();
    expect(text).toContain("<bdi>&#34;&#62;&#60;img src=x&#62;</bdi>");
  });
});
