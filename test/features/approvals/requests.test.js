import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { contentsOf, DENIED, decide, fateOf, NO_WAIT, openRequests, owner, PENDING } from "../../support/approvals.js";
import { fixture, newSecret, onCleanUp, runGatehouse, serverArgs, startGateway, tempDir } from "../../support/index.js";

const FLAGS = ["--ask", "all", "--workers", "1", ...NO_WAIT];
/** Sends these very bytes as the arguments. */
const written = (json) => ({ body: (text) => text.replace('"arguments":{}', () => `"arguments":${json}`) });

/** Makes a call that ends as pending, and gives its request's id. */
async function pending(gateway, call) {
  const reply = await call();
  expect(fateOf(reply)).toBe(PENDING);
  return (await gateway.log.waitFor({ requestId: reply.headers["x-request-id"] })).approvalId;
}

describe("a request that no call waits on", () => {
  let gateway;
  beforeAll(async () => {
    const limits = { approvalsPerPrincipal: 6, approvalBytes: "2KiB" };
    gateway = await startGateway({ config: { mcpServers: { a: fixture(), b: fixture() }, limits }, flags: FLAGS });
  });
  const as = (subject, options) => gateway.client("modern", { subject, ...options });

  test("is approved for one token, server, tool and set of arguments, in any key order", async () => {
    const [ann, bob, twin] = await Promise.all([as("ann"), as("bob"), as("ann")]);
    const given = written('{"n":9007199254740993,"m":{"x":1,"y":2}}');
    await decide(gateway, await pending(gateway, () => ann.call("a__echo", {}, given)), true);
    const others = [
      bob.call("a__echo", {}, given),
      twin.call("a__echo", {}, given),
      ann.call("b__echo", {}, given),
      ann.call("a__pid", {}, given),
      ann.call("a__echo", {}, written('{"n":9007199254740992,"m":{"x":1,"y":2}}')),
    ];
    expect((await Promise.all(others)).map(fateOf)).toEqual(Array(5).fill(PENDING));
    const reordered = written('{ "m": {"y":2,"x":1}, "n":9007199254740993 }');
    expect(fateOf(await ann.call("a__echo", {}, reordered))).toBe("ran");
    expect(fateOf(await ann.call("a__echo", {}, reordered))).toBe(PENDING);
  });

  test("is denied to the next repeat, and cannot be decided twice", async () => {
    const client = await as("cat");
    const id = await pending(gateway, () => client.call("a__echo"));
    await decide(gateway, id, false);
    expect(await owner(gateway, "approve", id)).toMatchObject({ code: 2, stderr: expect.stringContaining("is open") });
    expect([fateOf(await client.call("a__echo")), fateOf(await client.call("a__echo"))]).toEqual([DENIED, PENDING]);
  });

  test("approved for a time covers any arguments, until it is denied or its holder is revoked", async () => {
    const client = await as("dan");
    const id = await pending(gateway, () => client.call("a__echo"));
    await owner(gateway, "approve", id, "--for", "1h");
    for (const n of [1, 1, 2]) expect(fateOf(await client.call("a__echo", { n }))).toBe("ran");
    expect((await owner(gateway, "deny", id)).stdout).toMatch(/^Ended/);

    await decide(gateway, await pending(gateway, () => client.call("a__echo")), true, 60_000);
    const listed = async () => (await owner(gateway, "approvals")).stdout.includes('"dan" may call "echo"');
    expect(await listed()).toBe(true);
    await owner(gateway, "revoke", "--subject", "dan");
    expect(await listed()).toBe(false);
  });

  test("approved for a server covers its other tools, and closes their requests", async () => {
    const client = await as("hal");
    const [id, other] = [
      await pending(gateway, () => client.call("a__echo")),
      await pending(gateway, () => client.call("a__pid")),
    ];
    expect((await owner(gateway, "approve", id, "--server")).stderr).toContain("--for");
    expect((await owner(gateway, "approve", id, "--for", "1h", "--server")).stdout).toContain('every tool on "a"');
    expect((await openRequests(gateway)).map((each) => each.id)).not.toContain(other);
    expect([await client.call("a__pid"), await client.call("b__pid")].map(fateOf)).toEqual(["ran", PENDING]);
    await decide(gateway, id, false);
    expect(fateOf(await client.call("a__pid"))).toBe(PENDING);
  });

  test("is listed while its approval is unspent, which deny takes back", async () => {
    const client = await as("ida");
    const id = await pending(gateway, () => client.call("a__echo"));
    expect((await openRequests(gateway)).find((each) => each.id === id).agent).toBe("stopped");
    await decide(gateway, id, true);
    expect((await owner(gateway, "approvals")).stdout).toMatch(new RegExp(`"ida" may call .* once.* deny ${id}`));
    expect((await owner(gateway, "deny", id)).stdout).toMatch(/^Ended/);
    expect(fateOf(await client.call("a__echo"))).toBe(PENDING);
  });

  test("is refused past the limits, which stop neither a repeat nor another principal", async () => {
    const eve = await as("eve");
    expect(fateOf(await eve.call("a__echo", { text: "x".repeat(2048) }))).toBe("body_too_large");
    const fates = (await Promise.all(Array.from({ length: 9 }, (_, n) => eve.call("a__echo", { n })))).map(fateOf);
    expect(fates.toSorted()).toEqual([...Array(6).fill(PENDING), ...Array(3).fill("quota_exceeded")]);
    expect(fateOf(await eve.call("a__echo", { n: fates.indexOf(PENDING) }))).toBe(PENDING);
    expect(fateOf(await (await as("fay")).call("a__echo"))).toBe(PENDING);
  });

  test("shows its arguments whole and as text, and keeps them out of the ledger and the log", async () => {
    const text = "private\u001b[2J\u202e\u200b\u009b\n\u{e0041} é";
    const client = await as("gil\u202e");
    const given = `{"text":${JSON.stringify(text)},\n"n":1e400,"n":9007199254740993}`;
    const id = await pending(gateway, () => client.call("a__echo", {}, written(given)));
    const shown = String.raw`{"text":"private\u001b[2J\u202e\u200b\u009b\n\udb40\udc41 é","n":1e400,"n":9007199254740993}`;
    for (const flags of [[], ["--json"]]) {
      const { stdout } = await owner(gateway, "approvals", ...flags);
      expect(stdout).toContain(shown);
      expect(stdout).not.toMatch(/[^\n -~é]/);
    }
    const row = (await openRequests(gateway)).find((each) => each.id === id);
    expect(row).toMatchObject({ subject: "gil\u202e", server: "a", name: "echo", arguments: { text } });
    expect(contentsOf(gateway.home) + JSON.stringify(gateway.log.all())).not.toContain("private");
  });
});

test("the arguments of open requests count against the byte budget until they are decided", async () => {
  const limits = ["--limit", "requestBytes=1MiB", "--limit", "bufferedBytes=2MiB"];
  const gateway = await startGateway({ server: fixture(), flags: [...FLAGS, ...limits] });
  const client = await gateway.client();
  const call = (letter) => client.call("echo", { text: letter.repeat(600_000) });
  const id = await pending(gateway, () => call("a"));
  expect(fateOf(await call("b"))).toBe("overloaded");
  await decide(gateway, id, false);
  expect(fateOf(await call("b"))).toBe(PENDING);
});

test("an approval outlasts a restart but not a change of server, nor a revocation while no gateway runs", async () => {
  const server = fixture();
  let gateway = await startGateway({ server, flags: FLAGS });
  const client = await gateway.client();
  await decide(gateway, await pending(gateway, () => client.call("echo")), true, 600_000);
  gateway = await gateway.restart({ server: fixture("legacy") });
  expect(fateOf(await client.call("echo"))).toBe(PENDING);
  gateway = await gateway.restart({ server });
  expect(fateOf(await client.call("echo"))).toBe("ran");
  await gateway.stop();
  await owner(gateway, "revoke", "--subject", "alice");
  gateway = await gateway.restart({ server });
  expect((await owner(gateway, "approvals")).stdout).toBe("No call waits for approval.\n");
  expect(fateOf(await (await gateway.client()).call("echo"))).toBe(PENDING);
});

test("a request lapses after an hour, and an approval after ten minutes", async () => {
  const home = tempDir();
  vi.stubEnv("GATEHOUSE_HOME", home);
  onCleanUp(() => vi.unstubAllEnvs());
  const { startGateway: startHere } = await import("../../../dist/index.js");
  const { modernClient } = await import("../../support/raw-clients.js");
  const { command, args } = fixture();
  const options = { port: 0, ask: "all", logLevel: "error", limits: { approvalWait: "0" } };
  const gateway = await startHere({ ...options, command: [command, ...args] });
  onCleanUp(() => gateway.stop());
  const client = modernClient(gateway.url, { token: await gateway.token({ subject: "ann" }) });
  for (const n of [1, 2]) await client.call("echo", { n });
  for (const { id, created, expires } of await openRequests({ home })) {
    expect(Date.parse(expires) - Date.parse(created)).toBe(3_600_000);
    await decide({ home }, id, true);
  }

  const approvedAt = Date.now();
  const clock = vi.spyOn(Date, "now");
  onCleanUp(() => clock.mockRestore());
  clock.mockReturnValue(approvedAt + 9 * 60_000);
  expect(fateOf(await client.call("echo", { n: 1 }))).toBe("ran");
  clock.mockReturnValue(approvedAt + 10 * 60_000);
  expect(fateOf(await client.call("echo", { n: 2 }))).toBe(PENDING);
});

test("where nobody could approve, an ask rule is refused, at the start and in a reload", async () => {
  const home = join(tempDir(), "a file");
  writeFileSync(home, "");
  const args = ["--port", "0", "--sandbox", "off", ...FLAGS, ...serverArgs(fixture())];
  const { code, stderr } = await runGatehouse(args, { home, secret: newSecret() });
  expect([code, stderr]).toEqual([2, expect.stringContaining("nobody could approve a call")]);

  const config = { mcpServers: { a: fixture() } };
  const gateway = await startGateway({ config, home });
  gateway.writeConfig({ ...config, ask: "all" });
  await gateway.log.waitFor({ msg: /not reloaded/, cause: /nobody could approve/ });
});

test("with no ask rule and no file, the commands say that nothing waits", async () => {
  const gateway = await startGateway({ server: fixture() });
  expect(await openRequests(gateway)).toEqual([]);
  expect((await owner(gateway, "approve", "1234abcd")).stderr).toContain("no ask rule");
});
