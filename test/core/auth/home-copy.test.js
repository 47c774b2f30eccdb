// A copy of the home yields no credential that the gateway accepts.
import { cpSync, lstatSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { decodeJwt } from "jose";
import { beforeAll, describe, expect, test } from "vitest";
import { ADMIN_FLAGS, adminGet } from "../../support/admin.js";
import { forgeToken, sealerOf } from "../../support/forgery.js";
import { fixture, newSecret, runGatehouse, serverArgs, startGateway, tempDir } from "../../support/index.js";
import { invite, OAuthClient, startLoginGateway, statusWith } from "../../support/login.js";

const publicUrl = "https://gateway.example";
const options = () => ({ config: { mcpServers: { a: fixture("modern") } }, publicUrl });
const status = async (gateway, token) => statusWith(gateway, { access_token: await token });
const mint = (source, more) => forgeToken(source, { audience: `${publicUrl}/mcp`, ...more });
const tokenFrom = async (home, ...flags) =>
  (await runGatehouse(["token", "--public-url", publicUrl, ...flags], { home })).stdout.trim();

function copyOf({ home }) {
  const copy = tempDir();
  cpSync(home, copy, { recursive: true, filter: (path) => !lstatSync(path).isSocket() });
  return copy;
}

describe("with the home's own secret", () => {
  let gateway;
  beforeAll(async () => {
    gateway = await startLoginGateway({ ...options(), secret: null, flags: ADMIN_FLAGS });
  });

  test("a token works at once, and none from a copy does, even under the id of a real one", async () => {
    const own = await tokenFrom(gateway.home, "--subject", "ann");
    const forged = [
      tokenFrom(copyOf(gateway), "--subject", "ann"),
      mint({ home: gateway.home }, { id: decodeJwt(own).jti }),
    ];
    expect(await Promise.all([...forged, own].map((token) => status(gateway, token)))).toEqual([401, 401, 200]);
  });

  test.each(["--owner", "--admin"])(
    "the token of %s opens the page until it is revoked, and a copy's does not",
    async (flag) => {
      const page = async (token) => (await adminGet(gateway, "/api/status", token)).status;
      const own = await tokenFrom(gateway.home, flag);
      expect([await page(own), await page(await tokenFrom(copyOf(gateway), flag))]).toEqual([200, 401]);
      await runGatehouse(["revoke"], { home: gateway.home, input: own });
      expect(await page(own)).toBe(401);
    },
  );

  test("a forged code or token of a sign-in neither works nor ends it, and the home holds no real one", async () => {
    const client = await OAuthClient.register(gateway);
    const invitation = await invite(gateway, "--subject", "ann");
    const code = await client.authorize(invitation);
    const sealer = sealerOf({ home: gateway.home }, "sign-in");
    const reseal = (kind, text, changes) =>
      sealer.seal({ ...sealer.open(text, [kind, publicUrl]), ...changes }, [kind, publicUrl], 60_000);
    expect((await client.exchange(reseal("code", code))).status).toBe(400);
    const first = (await client.exchange(code)).json;
    const tokens = (await client.refresh((await client.refresh(first)).json)).json;

    const access = await mint({ home: gateway.home }, { claims: { sid: decodeJwt(tokens.access_token).sid } });
    const outdated = reseal("refresh", tokens.refresh_token, { generation: 1, family: "guessed" });
    for (const refresh_token of [reseal("refresh", tokens.refresh_token), outdated])
      expect((await client.refresh({ refresh_token })).status).toBe(400);
    for (const token of [access, outdated]) await client.post("/revoke", { token });
    expect([await status(gateway, access), await status(gateway, tokens.access_token)]).toEqual([401, 200]);

    const files = readdirSync(gateway.home, { recursive: true }).map((name) => join(gateway.home, name));
    const stored = files
      .filter((path) => lstatSync(path).isFile())
      .map((path) => readFileSync(path, "utf8"))
      .join();
    for (const credential of [invitation, code, tokens.refresh_token, tokens.access_token])
      expect(stored).not.toContain(credential);
  });
});

test.each([
  ["GATEHOUSE_SECRET repeats it", (old) => ({ secret: old })],
  ["GATEHOUSE_PREVIOUS_SECRET repeats it", (old) => ({ secret: newSecret(), env: { GATEHOUSE_PREVIOUS_SECRET: old } })],
])("the home's secret makes only recorded tokens when %s", async (_how, given) => {
  const home = tempDir();
  const recorded = await tokenFrom(home, "--subject", "ann");
  const old = JSON.parse(readFileSync(join(home, "secret.json"), "utf8")).secret;
  const gateway = await startGateway({ ...options(), home, ...given(old) });
  const statuses = await Promise.all(
    [recorded, mint({ secret: old }), mint({ secret: gateway.secret })].map((token) => status(gateway, token)),
  );
  expect(statuses).toEqual([200, 401, gateway.secret === old ? 401 : 200]);
});

test("a secret's file counts as kept in the home if it lies there", async () => {
  const [home, secret] = [tempDir(), newSecret()];
  writeFileSync(join(home, "key"), secret);
  const gateway = await startGateway({
    ...options(),
    home,
    secret: null,
    env: { GATEHOUSE_SECRET_FILE: join(home, "key") },
  });
  expect(await status(gateway, mint({ secret }))).toBe(401);
});

test("a replica does not start with a secret that its home holds", async () => {
  const home = tempDir();
  await tokenFrom(home, "--subject", "ann");
  const { secret } = JSON.parse(readFileSync(join(home, "secret.json"), "utf8"));
  const flags = [
    "--port",
    "0",
    "--isolation",
    "shared",
    "--advertise-url",
    "http://127.0.0.1:1",
    ...serverArgs(fixture()),
  ];
  expect(await runGatehouse(flags, { home, secret })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("not kept in"),
  });
});
