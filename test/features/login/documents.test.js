import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { beforeAll, expect, test } from "vitest";
import { fixture, onCleanUp, projectPath } from "../../support/index.js";
import { codeFor } from "../../support/invitations.js";
import { OAuthClient, REDIRECT_URI, startLoginGateway, statusWith } from "../../support/login.js";

const CERT = projectPath("test/fixtures/tls/localhost-cert.pem");
const KEY = projectPath("test/fixtures/tls/localhost-key.pem");

const documentOf = (client_id, changes) =>
  JSON.stringify({ client_id, client_name: "Paper Agent", redirect_uris: [REDIRECT_URI], ...changes });

const ANSWERS = {
  good: (id, response) => response.end(`\ufeff${documentOf(id)}`),
  uncached: (id, response) => response.setHeader("cache-control", "no-store").end(documentOf(id)),
  redirect: (_id, response) => response.writeHead(302, { location: "/good?redirected" }).end(),
  endless: (id, response) => response.write(documentOf(id).padEnd(20_000)),
  stalled: (_id, response) => response.write("{"),
  borrowed: (_id, response) => response.end(documentOf("https://app.example/client.json")),
  keyed: (id, response) => response.end(documentOf(id, { token_endpoint_auth_method: "private_key_jwt" })),
  scripted: (id, response) => response.end(documentOf(id, { redirect_uris: ["javascript:alert(1)"] })),
  html: (_id, response) => response.end("<html>"),
};

const fetched = [];
let connections = 0;
let port;
let gateway;

const start = (flags) =>
  startLoginGateway({
    config: { mcpServers: { one: { ...fixture(), lazy: true } } },
    flags,
    env: { NODE_EXTRA_CA_CERTS: CERT },
  });
const clientAt = (path) => new OAuthClient(gateway, { client_id: `https://localhost:${port}/${path}` });

beforeAll(async () => {
  const host = createServer({ cert: readFileSync(CERT), key: readFileSync(KEY) }, ({ url, headers }, response) => {
    fetched.push(url);
    ANSWERS[/\w+/.exec(url)[0]](`https://${headers.host}${url}`, response);
  });
  host.on("connection", () => connections++);
  await once(host.listen(0, "127.0.0.1"), "listening");
  onCleanUp(() => void host.close().closeAllConnections());
  port = host.address().port;
  gateway = await start(["--allow-client-host", "localhost"]);
});

test("a client is known by its document, which is fetched once", async () => {
  const client = clientAt("good");
  const [page] = await Promise.all([client.open(), client.open()]);
  expect(page.text).toMatch(/Paper Agent.*as described by localhost/);
  const tokens = (await client.refresh(await client.signIn(await codeFor(gateway)))).json;
  expect([await statusWith(gateway, tokens), fetched]).toEqual([200, ["/good"]]);
});

test("a document that redirects, is too large, too slow or wrong gives an error page", async () => {
  const paths = ["redirect", "endless", "stalled", "borrowed", "keyed", "scripted", "html"];
  for (const page of await Promise.all(paths.map((path) => clientAt(path).open())))
    expect(page).toMatchObject({ status: 400, returned: undefined });
  expect(fetched).not.toContain("/good?redirected");
  await gateway.log.waitFor(({ cause }) => /larger than/.test(cause));
});

test("GO-2026-6522: no connection is made to an inside address, however it is spelt", async () => {
  const strict = await start([]);
  const before = connections;
  for (const host of ["localhost", "127.0.0.1", "[::ffff:7f00:1]", "2130706433", "127.1"]) {
    const page = await new OAuthClient(strict, { client_id: `https://${host}:${port}/good` }).open();
    expect(page.status).toBe(400);
  }
  await strict.log.waitForCount(3, ({ cause }) => /no public address/.test(cause));
  // --allow-client-host lifts the rule for that name, and lifts no other rule.
  for (const base of ["https://127.0.0.1", "http://localhost", "https://user@localhost"])
    expect((await new OAuthClient(gateway, { client_id: `${base}:${port}/good` }).open()).status).toBe(400);
  expect(connections).toBe(before);
});

test("fetches from one host are rationed, but not those of a client that has signed in, and a cached document is still served", async () => {
  await clientAt("good").open();
  await clientAt("uncached?known").signIn(await codeFor(gateway));
  const statuses = [];
  for (let count = 0; count < 31; count++) statuses.push((await clientAt("uncached").open()).status);
  expect([statuses[0], statuses[1], statuses.at(-1)]).toEqual([200, 200, 429]);
  expect(fetched.length).toBeLessThanOrEqual(30);
  expect((await clientAt("good").open()).status).toBe(200);

  fetched.length = 0;
  for (let count = 0; count < 35; count++) expect((await clientAt("uncached?known").open()).status).toBe(200);
  expect(fetched).toHaveLength(30);
});
