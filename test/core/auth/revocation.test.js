import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readRevocations, revocationFile, revoke } from "../../../src/auth/tokens/revocation-file.ts";
import { projectPath } from "../../support/processes.js";
import { aud, authenticatorForTest, issuerForTest, mint, takeClock, temporaryFolder } from "./setup.js";

function runRevoke(home, args, input = "") {
  const options = { input, encoding: "utf8", env: { ...process.env, GATEHOUSE_HOME: home } };
  return spawnSync(process.execPath, [projectPath("dist/cli/main.js"), "revoke", ...args], options);
}

test("a token piped to the command ends its stream and stops working, with no restart", async () => {
  const { auth, home, grant, outcome } = authenticatorForTest({ home: join(temporaryFolder(), "not-yet") });
  const token = await mint();
  const granted = await grant(token);
  const ended = new Promise((resolve) => auth.watch(granted, resolve));
  const { status, stdout } = runRevoke(home, [], `\uFEFFBearer ${token}\r\n`);
  expect([status, stdout.includes(granted.tokenId), stdout.includes(token)]).toEqual([0, true, false]);
  expect((await ended).reason).toBe("token_revoked");
  expect([await outcome(token), await outcome(mint())]).toEqual(["token_revoked", "accepted"]);
  expect(statSync(revocationFile(home)).mode & 0o777).toBe(0o600);
});

test("the command revokes by subject and by id", () => {
  const home = temporaryFolder();
  runRevoke(home, ["--subject", "eve"]);
  runRevoke(home, ["--id", "17"]);
  const { ids, subjects } = readRevocations(revocationFile(home));
  expect([...ids, ...subjects.keys()]).toEqual(["17", "eve"]);
});

test("the command refuses what it cannot revoke, and repeats no token", async () => {
  const home = temporaryFolder();
  const token = await mint();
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
    const { status, stderr } = runRevoke(home, args, input);
    expect([status, stderr, stderr.includes(token)]).toEqual([2, expect.stringMatching(message), false]);
  }
  expect(existsSync(revocationFile(home))).toBe(false);
});

test("revoking a subject voids its tokens so far, and not one made a moment later", async () => {
  const advance = takeClock();
  const { home, outcome } = authenticatorForTest();
  const [earlier, other] = [await mint(), await mint({ subject: "bob" })];
  expect(await outcome(earlier)).toBe("accepted");
  revoke(home, { subject: "ann" });
  advance(1);
  const later = await mint();
  advance(500);
  expect(await Promise.all([earlier, later, other].map((token) => outcome(token)))).toEqual([
    "token_revoked",
    "accepted",
    "accepted",
  ]);
});

test("a real issuer's tokens can be revoked too, and one with no issue time counts as earlier", async () => {
  const advance = takeClock();
  const issuer = await issuerForTest();
  const home = temporaryFolder();
  revoke(home, { subject: "ann" });
  const { auth, outcome } = authenticatorForTest({
    home,
    issuers: [issuer],
    revoked: { tokens: ["17"], subjects: [] },
  });
  advance(1_000);
  const later = await issuer.token({ aud });
  expect(await outcome(later)).toBe("accepted");
  expect(await outcome(issuer.token({ aud, iat: undefined }))).toBe("token_revoked");
  expect(await outcome(issuer.token({ aud, jti: "17" }))).toBe("token_revoked");
  auth.setRevoked({ tokens: [], subjects: ["ann"] });
  expect(await outcome(later)).toBe("token_revoked");
  auth.setRevoked({ tokens: [], subjects: [] });
  expect(await outcome(later)).toBe("accepted");
});

test.each([
  ['{"version":1,"id":"1', /line 1 is damaged/],
  ['{"version":1,"subject":"eve"}', /line 1 is damaged/],
  ['\n{"version":2}', /line 2 has format 2/],
])("the file %j refuses every token, is logged once and kept, until it is repaired", async (content, cause) => {
  const advance = takeClock();
  const { home, outcome, logged } = authenticatorForTest();
  const token = await mint();
  await outcome(token);
  writeFileSync(revocationFile(home), content);
  advance(2_000);
  expect(await outcome(token)).toBe("issuer_unavailable");
  expect(logged).toMatchObject([{ level: "error", message: expect.stringMatching(cause) }]);
  expect(() => revoke(home, { id: "2" })).toThrow(cause);
  expect(readFileSync(revocationFile(home), "utf8")).toBe(content);
  writeFileSync(revocationFile(home), "");
  advance(500);
  expect(await outcome(token)).toBe("accepted");
});

test("a file saved with a BOM, CRLF and no last line break is read and added to", () => {
  const home = temporaryFolder();
  const line = (id) => JSON.stringify({ version: 1, id, at: "2026-12-01T09:00:00Z" });
  writeFileSync(revocationFile(home), `\uFEFF${line("1")}\r\n\r\n${line("2")}`);
  revoke(home, { id: "3" });
  expect([...readRevocations(revocationFile(home)).ids]).toEqual(["1", "2", "3"]);
});

test("a home that is not a folder holds no revocations", async () => {
  const home = join(temporaryFolder(), "file");
  writeFileSync(home, "");
  expect(await authenticatorForTest({ home }).outcome(mint())).toBe("accepted");
});
