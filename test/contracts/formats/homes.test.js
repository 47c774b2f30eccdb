// Homes as releases wrote them, each with the credentials that it gave out. Never remake one.
import { createHash } from "node:crypto";
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { mintToken } from "../../../src/auth/issuers/embedded-issuer.ts";
import { Secrets } from "../../../src/secrets/secret.ts";
import { ADMIN_FLAGS, adminGet } from "../../support/admin.js";
import { shiftedClock } from "../../support/clock.js";
import { fixture, projectPath, runGatehouse, startGateway, tempDir } from "../../support/index.js";
import { openLedger } from "../../support/ledger.js";
import { OAuthClient } from "../../support/login.js";

const sample = (name) => projectPath(`test/fixtures/formats/${name}`);
const read = (path) => JSON.parse(readFileSync(path, "utf8"));
const claimsOf = (token) => JSON.parse(Buffer.from(token.split(".")[1], "base64url"));

/** Starts a gateway on a copy of the home, with its clock a minute after the home was written. */
async function upgrade(release, { keepSecretInHome = true, flags = [] } = {}) {
  const [home, held] = [tempDir(), read(sample(`home-${release}.json`))];
  const { secret } = read(sample(`home-${release}/secret.json`));
  cpSync(sample(`home-${release}`), home, {
    recursive: true,
    filter: (path) => keepSecretInHome || !/secret.json$/.test(path),
  });
  const { env } = shiftedClock(held.writtenAt + 60_000 - Date.now());
  const config = { mcpServers: { notes: { ...fixture("modern", { tool: ["echo", "pid"] }), pinTools: true } } };
  const options = { home, env, secret: keepSecretInHome ? null : secret };
  const gateway = await startGateway({ ...options, config, flags, publicUrl: held.publicUrl });
  const list = async (token) => (await gateway.client("modern", { token })).request("tools/list");
  const outcomeOf = async (token) => (await list(token)).error?.data.reason ?? "accepted";
  const run = async (...args) => (await runGatehouse(args, options)).stdout;
  return { gateway, held, secrets: new Secrets(secret), list, outcomeOf, run };
}

test("a home of 0.1 keeps its secret and revocations, and its tokens are refused with the remedy", async () => {
  const { gateway, held, list, outcomeOf, run } = await upgrade("0.1");
  expect(await list(held.token)).toMatchObject({ status: 401, text: expect.stringMatching(/0\.1.*gatehouse token/) });
  for (const token of [held.revokedById, held.revokedBySubject]) expect(await outcomeOf(token)).toBe("token_revoked");
  expect(await outcomeOf((await run("token", "--subject", "eve")).trim())).toBe("accepted");
  expect(readFileSync(join(gateway.home, "secret.json"))).toEqual(readFileSync(sample("home-0.1/secret.json")));
  expect(existsSync(join(gateway.home, "revoked.jsonl"))).toBe(false);
});

test("with its secret kept elsewhere, the tokens of 0.1 work unless they were revoked", async () => {
  const { held, outcomeOf } = await upgrade("0.1", { keepSecretInHome: false });
  const outcomes = await Promise.all([held.token, held.revokedById, held.revokedBySubject].map(outcomeOf));
  expect(outcomes).toEqual(["accepted", "token_revoked", "token_revoked"]);
});

test("a home of 0.2 opens whole, and each credential is bound to its hash at first use", async () => {
  const { gateway, held, secrets, list, outcomeOf, run } = await upgrade("0.2", { flags: ["--login", ...ADMIN_FLAGS] });
  const unbound = async () =>
    JSON.parse(await run("access", "--json")).flatMap((row) => (row.unbound ? row.subject : []));
  const forge = (token, changes) => {
    const { jti: id, sub: subject, scope, aud: audience, sid } = claimsOf(token);
    return mintToken(secrets, {
      id,
      subject,
      scopes: scope.split(" "),
      audience,
      ttlMs: 60_000,
      claims: { sid },
      ...changes,
    });
  };
  expect(await unbound()).toEqual(["ann", "dan", "rae", "olive"]);
  expect(await run("access")).toMatch(/ dan .* unbound\n/);

  for (const token of [held.token, held.signIn.access_token]) {
    for (const changes of [
      { subject: "root" },
      { scopes: ["admin"] },
      { audience: `${held.publicUrl}/servers/notes/mcp` },
    ])
      expect(await outcomeOf(await forge(token, changes))).toBe("token_invalid");
    expect((await list(token)).result.tools.map(({ name }) => name)).toEqual(["notes__echo"]);
    expect(await outcomeOf(await forge(token))).toBe("token_invalid");
  }
  expect((await list(held.readOnlyToken)).result.tools).toEqual([]);
  const access = await adminGet(gateway, "/api/access", held.ownerToken);
  expect(access.json.flatMap((row) => (row.readOnly ? row.subject : []))).toEqual(["rae"]);
  expect((await adminGet(gateway, "/api/status", held.adminToken)).status).toBe(401);
  for (const token of [held.revokedById, held.revokedBySubject, held.signedOut.access_token])
    expect(await outcomeOf(token)).toBe("token_revoked");

  const client = new OAuthClient(gateway, held.client);
  expect(await unbound()).toEqual(["ann"]);
  const { access_token } = (await client.refresh(held.signIn)).json;
  expect([await outcomeOf(access_token), await unbound()]).toEqual(["accepted", []]);
  expect(claimsOf((await client.signIn(held.code)).access_token).sub).toBe("cat");
  await client.refresh({ refresh_token: held.spentRefreshToken });
  expect(await outcomeOf(access_token)).toBe("token_revoked");
  expect(readdirSync(gateway.home)).not.toContain("ledger.json");
});

test("the samples of format 1 are taken in once, even with a BOM and CRLF, by a command that leaves them in place", async () => {
  const home = tempDir();
  for (const [name, file] of [
    ["ledger-v1.json", "ledger.json"],
    ["revoked-v1.jsonl", "revoked.jsonl"],
  ])
    writeFileSync(join(home, file), `\uFEFF${readFileSync(sample(name), "utf8").replaceAll("\n", "\r\n")}`);
  const { grants } = await openLedger({ home });
  const asked = [
    { id: "5f0c7a52" },
    { id: "lost-laptop" },
    { subject: "eve", issuedAt: 1798287331000 },
    { subject: "eve", issuedAt: 1798287331001 },
  ];
  expect(asked.map((grant) => grants.hasEnded(grant))).toEqual([true, true, true, false]);
  const [[id, token]] = grants.peekAll();
  expect(token).toMatchObject({ value: { subject: "ann", scopes: ["read"] }, expires: Date.UTC(2100, 0) });
  await grants.revoke({ id });
  expect((await openLedger({ home })).grants.peekAll().size).toBe(0);
  expect(readdirSync(home).sort()).toEqual(["ledger", "ledger.json", "revoked.jsonl"]);
});

test("pins are taken as the gateway of 0.2 left them, though a command opened the home while it ran", async () => {
  const home = tempDir();
  const savePins = (value) => {
    const records = [{ kind: "pins", key: "server:notes", value }];
    const sha256 = createHash("sha256")
      .update(JSON.stringify(["id", records]))
      .digest("hex");
    writeFileSync(join(home, "ledger.json"), JSON.stringify({ version: 1, id: "id", sha256, records }));
  };
  savePins("earlier");
  await openLedger({ home });
  savePins("accepted since");
  const { ledger } = await openLedger({ home }, { serving: true });
  expect(ledger.peek({ name: "pins" }, "server:notes").value).toBe("accepted since");
});

test.each([
  ["revoked.jsonl", '{"version":1,"id":"1', /revoked\.jsonl.*line 1 is damaged/],
  ["revoked.jsonl", '\n{"version":1,"subject":"eve"}', /line 2 is damaged/],
  [
    "ledger.json",
    readFileSync(sample("ledger-v1.json"), "utf8").replace("5f0c7a52", "5f0c7a53"),
    /ledger\.json.*damaged/,
  ],
])("a damaged %s is named and kept, and every token is refused until it is repaired", async (name, text, cause) => {
  const home = tempDir();
  writeFileSync(join(home, name), text);
  const { grants } = await openLedger({ home });
  expect([grants.problem, grants.refusalOf({}).status]).toEqual([expect.stringMatching(cause), 503]);
  expect(readFileSync(join(home, name), "utf8")).toBe(text);
});
