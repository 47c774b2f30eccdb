import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { forgeToken } from "../../support/forgery.js";
import {
  fixture,
  isAlive,
  newSecret,
  onCleanUp,
  runGatehouse,
  startGateway,
  tempDir,
  waitUntilGone,
} from "../../support/index.js";
import { startIssuer } from "../../support/issuer.js";
import { ledgerFile } from "../../support/ledger.js";

const ONE_WORKER = ["--workers", "1"];
const owner = ({ home, secret }, ...args) => runGatehouse(args, { home, secret });
const json = async (gateway, ...args) => JSON.parse((await owner(gateway, ...args, "--json")).stdout);
const tokenFor = async (gateway, ...args) => (await owner(gateway, "token", "--subject", ...args)).stdout.trim();
const claimsOf = (token) => JSON.parse(Buffer.from(token.split(".")[1], "base64url"));
const eventually = (probe) => vi.waitFor(probe, { timeout: 30_000 });

async function outcomeOf(gateway, token) {
  const reply = await (await gateway.client("modern", { token })).request("tools/list");
  return reply.error?.data.reason ?? "accepted";
}

test("with no gateway, the commands that need one fail and the others work", async () => {
  const none = { home: tempDir() };
  for (const command of ["status", "reload", "access"])
    expect(await owner(none, command)).toMatchObject({ code: 2, stderr: expect.stringMatching(/no running gateway/) });
  expect(claimsOf(await tokenFor(none, "ann")).aud).toBe("http://127.0.0.1:8080/mcp");
  expect(await owner(none, "revoke", "--subject", "ann")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("matched 1 row "),
  });
});

describe("a running gateway", () => {
  let server;
  let gateway;
  beforeAll(async () => {
    server = fixture("modern");
    gateway = await startGateway({ server, publicUrl: "https://desk.example", flags: ["--isolation", "principal"] });
  });
  const rowsOf = async (subject) => (await json(gateway, "access")).filter((row) => row.subject === subject);

  test("gives token its URL, and lists the token with its last use and no credential", async () => {
    const token = await tokenFor(gateway, "ann", "--scope", "read");
    expect(await outcomeOf(gateway, token)).toBe("accepted");
    const [row] = await rowsOf("ann");
    const { jti, exp } = claimsOf(token);
    expect(Math.abs(Date.parse(row.expires) - exp * 1000)).toBeLessThan(2000);
    expect(row).toMatchObject({ id: jti, scopes: ["read"] });
    expect(Date.parse(row.lastSeen)).toBeGreaterThan(Date.parse(row.created));
    expect(JSON.stringify(row) + readFileSync(ledgerFile(gateway.home))).not.toContain(token.split(".")[2]);
  });

  test("has token say that another secret will not do, and does not list that token", async () => {
    const { code, stderr } = await owner({ ...gateway, secret: newSecret() }, "token", "--subject", "stranger");
    expect([code, stderr, await rowsOf("stranger")]).toEqual([0, expect.stringContaining("another secret"), []]);
  });

  test("prints a subject as text, whatever it holds", async () => {
    await tokenFor(gateway, "\u001b[2Jeve\u009b\u202e");
    for (const flags of [[], ["--json"]]) {
      const { stdout } = await owner(gateway, "access", ...flags);
      expect(stdout).toContain("[2Jeve");
      expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
    }
  });

  test.each(["--id", "--subject"])("ends a token, its call and its holder's worker on revoke %s", async (flag) => {
    const subject = `holder${flag}`;
    const token = await tokenFor(gateway, subject);
    const bystander = await gateway.client("modern", { subject: "bystander" });
    const spared = (await bystander.call("pid")).value.pid;
    const call = (await gateway.client("modern", { token })).call("hold", { gate: subject });
    const { pid } = await server.reached(subject);

    const { code, stdout } = await owner(gateway, "revoke", flag, flag === "--id" ? claimsOf(token).jti : subject);
    expect([code, stdout]).toEqual([0, expect.stringContaining("matched 1 row ")]);
    expect((await call).error.data.reason).toBe("token_revoked");
    await waitUntilGone(pid);
    expect([await outcomeOf(gateway, token), await rowsOf(subject), isAlive(spared)]).toEqual([
      "token_revoked",
      [],
      true,
    ]);
    await gateway.log.waitFor({ subject, reason: "token_revoked", status: 401 });
  });

  test("tells a call under a good token why its worker was ended", async () => {
    const [good, revoked] = await Promise.all([tokenFor(gateway, "twice"), tokenFor(gateway, "twice")]);
    expect(await outcomeOf(gateway, revoked)).toBe("accepted");
    const call = (await gateway.client("modern", { token: good })).call("hold", { gate: "twice" });
    await server.reached("twice");
    await owner(gateway, "revoke", "--id", claimsOf(revoked).jti);

    const { error } = await call;
    expect(error.data.reason).toBe("worker_crashed");
    expect(error.message).toMatch(/another token of yours was revoked\. This token still holds/);
    expect(await outcomeOf(gateway, good)).toBe("accepted");
  });

  test("records a revocation that matches nothing, and says so", async () => {
    const token = await gateway.token({ subject: "unrecorded" });
    expect(await owner(gateway, "revoke", "--subject", "unrecorded")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("matches nothing"),
    });
    expect(await outcomeOf(gateway, token)).toBe("token_revoked");
  });

  test("logs the subject of an expired token, but not one that it could not verify", async () => {
    const forged = await forgeToken({ secret: newSecret() }, { subject: "forged", ttlMs: -60_000, audience: "a" });
    await outcomeOf(gateway, forged);
    await outcomeOf(gateway, await gateway.token({ subject: "late", ttlMs: -60_000 }));
    await gateway.log.waitFor({ subject: "late", reason: "token_expired" });
    expect(gateway.log.all({ subject: "forged" })).toEqual([]);
  });

  test("refuses tokens while its ledger is damaged, though token still prints one", async () => {
    const file = ledgerFile(gateway.home);
    writeFileSync(file, "{");
    await gateway.log.waitFor(({ level, msg }) => level === "error" && msg.includes(file));
    const { code, stdout, stderr } = await owner(gateway, "token", "--subject", "ann");
    expect([code, stderr, readFileSync(file, "utf8")]).toEqual([0, expect.stringContaining(file), "{"]);
    expect(await outcomeOf(gateway, stdout.trim())).toBe("issuer_unavailable");
    expect((await json(gateway, "status")).verdict).toEqual({ level: "failing", text: expect.stringContaining(file) });
    rmSync(file);
    await eventually(async () => expect(await outcomeOf(gateway, stdout.trim())).toBe("accepted"));
  });
});

test("status names a server that cannot start, and reload says how it went", async () => {
  const notes = fixture("modern");
  const config = { mcpServers: { notes, broken: fixture("modern", { dieAtStart: true }) } };
  const gateway = await startGateway({ config, flags: [...ONE_WORKER, "--no-watch"] });
  await eventually(async () =>
    expect(await json(gateway, "status")).toMatchObject({
      url: gateway.url,
      verdict: { level: "failing", text: expect.stringContaining("broken") },
      servers: [
        { name: "notes", state: "ready" },
        { name: "broken", state: "failing" },
      ],
    }),
  );
  gateway.writeConfig({ mcpServers: { notes, added: fixture("modern", { dieAtStart: true }) } });
  expect((await owner(gateway, "reload")).stdout).toMatch(/Warning: the server "added" exited/);
  gateway.writeConfig({ mcpServers: { notes }, logLevel: "debug" });
  expect(await owner(gateway, "reload")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/notes\.\n.*restart: logLevel/),
  });
  gateway.writeConfig({ mcpServers: { notes } });
  await owner(gateway, "reload");
  expect((await owner(gateway, "status")).stdout).toMatch(/^ok: All is well\n.*\/mcp\n +notes +ready/);
  gateway.writeConfig("{ broken");
  expect(await owner(gateway, "reload")).toMatchObject({ code: 2, stderr: expect.stringContaining("not reloaded") });
  expect((await json(gateway, "status")).verdict.level).toBe("warning");
});

test("--port picks one of several gateways, and a dead one's socket is ignored and replaced", async () => {
  const options = { server: fixture("modern"), home: tempDir(), secret: newSecret(), flags: ONE_WORKER };
  const [a, b] = await Promise.all([startGateway(options), startGateway(options)]);
  const folder = join(a.home, "run");
  expect(statSync(folder).mode & 0o777).toBe(0o700);
  for (const args of [["status"], ["token", "--subject", "ann"]])
    expect(await owner(a, ...args)).toMatchObject({ code: 2, stderr: expect.stringContaining("Pick one with --port") });
  expect(await outcomeOf(b, await tokenFor(a, "ann", "--port", b.port))).toBe("accepted");

  await b.stop("SIGKILL");
  expect((await json(a, "status")).url).toBe(a.url);
  const again = await b.restart();
  expect((await json(a, "status", "--port", b.port)).pid).toBe(again.pid);
  await Promise.all([a.stop(), again.stop()]);
  expect(readdirSync(folder)).toEqual([]);
});

test("the control socket works in a home with a long path", async () => {
  const gateway = await startGateway({
    server: fixture("modern"),
    home: join(tempDir(), "h".repeat(110)),
    flags: ONE_WORKER,
  });
  expect((await json(gateway, "status")).pid).toBe(gateway.pid);
  await gateway.stop();
  expect(readdirSync(join(gateway.home, "run"))).toEqual([]);
});

test.runIf(process.platform === "linux")(
  "a home that cannot be made is done without, unless the secret needs it",
  async () => {
    const options = { server: fixture("modern"), home: "/proc/gatehouse/home", flags: ONE_WORKER };
    const gateway = await startGateway(options);
    await gateway.log.waitFor({ level: "warn", cause: /ENOENT/ });
    expect(await outcomeOf(gateway, await gateway.token())).toBe("accepted");
    const refused = await runGatehouse(["--port", "0", "--login", "--", "node"], { home: options.home });
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining(options.home) });
  },
);

test("an outside issuer's subject is listed once it has called, and its row can be revoked", async () => {
  const issuer = await startIssuer();
  onCleanUp(() => issuer.stop());
  const gateway = await startGateway({ server: fixture("modern"), flags: [...ONE_WORKER, "--issuer", issuer.url] });
  const tokens = await Promise.all([1, 2].map((n) => issuer.token({ sub: "ann", aud: gateway.url, jti: `t-${n}` })));
  for (const token of tokens) await outcomeOf(gateway, token);
  const rows = await json(gateway, "access");
  expect(rows).toMatchObject([{ subject: "ann", kind: "subject" }]);
  expect((await owner(gateway, "revoke", "--id", rows[0].id)).stdout).toContain("matched 1 row ");
  expect([await outcomeOf(gateway, tokens[0]), await json(gateway, "access")]).toEqual(["token_revoked", []]);
});
