import { readdirSync } from "node:fs";
import { decodeJwt } from "jose";
import { beforeAll, describe, expect, test } from "vitest";
import { shiftedClock } from "../../support/clock.js";
import { forgeToken } from "../../support/forgery.js";
import { fixture, newSecret, onCleanUp, runGatehouse, startGateway, tempDir } from "../../support/index.js";
import { startIssuer } from "../../support/issuer.js";
import { openLedger } from "../../support/ledger.js";

const seconds = (fromNow) => Math.floor(Date.now() / 1000) + fromNow;
const config = () => ({ mcpServers: { a: fixture("modern") } });
const run = ({ home, secret }, args, options) => runGatehouse(args, { home, secret, ...options });

async function outcomeOf(gateway, token) {
  const reply = await (await gateway.client("modern", { token: await token })).request("tools/list");
  return reply.error?.data.reason ?? "accepted";
}

test("a token piped to the command ends its stream and stops working, and is not repeated", async () => {
  const gateway = await startGateway({ config: config() });
  const token = await gateway.token();
  const stream = await (await gateway.client("modern", { token })).listen({ toolsListChanged: true });
  const { code, stdout } = await run(gateway, ["revoke"], { input: `\uFEFFBearer ${token}\r\n` });
  expect([code, stdout]).toEqual([0, `Revoked the token or sign-in "${decodeJwt(token).jti}".\n`]);
  await stream.finished;
  expect([await outcomeOf(gateway, token), await outcomeOf(gateway, gateway.token())]).toEqual([
    "token_revoked",
    "accepted",
  ]);
});

test("the command refuses what it cannot revoke, and repeats no token", async () => {
  const [home, token] = [
    tempDir(),
    await forgeToken({ secret: newSecret() }, { audience: "https://gateway.example/mcp" }),
  ];
  const cases = [
    [[], "", /Give --subject or --id/],
    [[token], "", /command line/],
    [["--id", token], "", /command line/],
    [["--id", "1", "--subject", "eve"], "", /not both/],
    [["--subject", ""], "", /empty/],
    [[], "opaque", /at its issuer/],
    [[], `${token}\n${token}`, /one token/],
  ];
  for (const [args, input, message] of cases) {
    const { code, stderr } = await run({ home }, ["revoke", ...args], { input });
    expect([code, stderr, stderr.includes(token)]).toEqual([2, expect.stringMatching(message), false]);
  }
  expect(readdirSync(home)).toEqual([]);
});

test("where nothing can be written and no gateway runs, the command says that nothing was revoked", async () => {
  const refused = await run({ home: "/dev/null/home" }, ["revoke", "--subject", "ann"]);
  expect(refused).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining("nothing was revoked") });
});

test.each([null, undefined])(
  "a clock that is set back neither saves a token nor ends a later one (secret: %s)",
  async (secret) => {
    const { env, shift } = shiftedClock();
    const gateway = await startGateway({ config: config(), env, ...(secret === null && { secret }) });
    const token = async () => (await run(gateway, ["token", "--subject", "ann"], { env })).stdout.trim();
    const [unused, seen] = [await token(), await gateway.token({ subject: "ann" })];
    expect(await outcomeOf(gateway, seen)).toBe("accepted");
    shift(-600_000);
    await run(gateway, ["revoke", "--subject", "ann"], { env });
    shift(-1_200_000);
    const outcomes = await Promise.all([unused, seen, token()].map((each) => outcomeOf(gateway, each)));
    expect(outcomes).toEqual(["token_revoked", "token_revoked", "accepted"]);
  },
);

describe("with an outside issuer", () => {
  let issuer;
  let gateway;
  beforeAll(async () => {
    issuer = await startIssuer();
    onCleanUp(() => issuer.stop());
    gateway = await startGateway({
      config: config(),
      publicUrl: "https://gateway.example",
      flags: ["--issuer", issuer.url],
    });
  });
  const tokenOf = (sub, claims) => issuer.token({ sub, aud: "https://gateway.example/mcp", ...claims });

  test("revoking a subject ends its tokens whatever their issue time, and the next one works at once", async () => {
    const [ahead, unseen, undated] = await Promise.all(
      [{ iat: seconds(20) }, {}, { iat: undefined }].map((claims) => tokenOf("ann", claims)),
    );
    expect(await outcomeOf(gateway, ahead)).toBe("accepted");
    await run(gateway, ["revoke", "--subject", "ann"]);
    for (const claims of [{}, { iat: seconds(20) }])
      expect(await outcomeOf(gateway, tokenOf("ann", claims))).toBe("accepted");
    for (const token of [ahead, unseen, undated]) expect(await outcomeOf(gateway, token)).toBe("token_revoked");
  });

  test("a gateway ends the tokens that it has seen when another process revokes their subject", async () => {
    const ahead = await tokenOf("bob", { iat: seconds(600) });
    const { grants } = await openLedger({ home: gateway.home });
    expect(await outcomeOf(gateway, ahead)).toBe("accepted");
    await grants.revoke({ subject: "bob" });
    await expect.poll(() => outcomeOf(gateway, ahead)).toBe("token_revoked");
  });

  test("a token that came before its issue time is ended while no gateway runs", async () => {
    const options = { config: config(), publicUrl: gateway.publicUrl, flags: ["--issuer", issuer.url] };
    const [first, ahead] = [await startGateway(options), await tokenOf("cat", { iat: seconds(600) })];
    expect(await outcomeOf(first, ahead)).toBe("accepted");
    await first.stop();
    await run(first, ["revoke", "--subject", "cat"]);
    expect(await outcomeOf(await first.restart(), ahead)).toBe("token_revoked");
  });
});

test("on a replica with no Redis, revoke says that the others were not reached, whether or not it matched", async () => {
  const gateway = await startGateway({ config: config(), flags: ["--advertise-url", "http://127.0.0.1:1"] });
  const token = await gateway.token({ subject: "ann" });
  expect(await run(gateway, ["revoke", "--subject", "ann"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("other replicas were not reached"),
  });
  expect(await outcomeOf(gateway, token)).toBe("token_revoked");
});
