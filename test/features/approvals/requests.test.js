import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { ledgerFile } from "../../../src/storage/ledger/file-ledger.ts";
import { fixture, onCleanUp, runGatehouse, serverArgs, startGateway, tempDir } from "../../support/index.js";
import { DENIED, decide, fateOf, NO_WAIT, openRequests, owner, PENDING } from "./setup.js";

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

  test("is approved for one principal, server, tool and set of arguments, on any route and in any key order", async () => {
    const [ann, bob, direct] = await Promise.all([as("ann"), as("bob"), as("ann", { server: "a" })]);
    const given = written('{"n":9007199254740993,"m":{"x":1,"y":2}}');
    await decide(gateway, await pending(gateway, () => ann.call("a__echo", {}, given)), true);
    const others = [
      bob.call("a__echo", {}, given),
      ann.call("b__echo", {}, given),
      ann.call("a__pid", {}, given),
      ann.call("a__echo", {}, written('{"n":9007199254740992,"m":{"x":1,"y":2}}')),
    ];
    expect((await Promise.all(others)).map(fateOf)).toEqual(Array(4).fill(PENDING));
    const reordered = written('{ "m": {"y":2,"x":1}, "n":9007199254740993 }');
    expect(fateOf(await direct.call("echo", {}, reordered))).toBe("ran");
    expect(fateOf(await direct.call("echo", {}, reordered))).toBe(PENDING);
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
    await expect.poll(listed, { timeout: 30_000 }).toBe(false);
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
    expect(readFileSync(ledgerFile(gateway.home), "utf8") + JSON.stringify(gateway.log.all())).not.toContain("private");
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

test("an approval outlasts a restart but not a change of server, and a damaged ledger lets nothing run", async () => {
  const server = fixture();
  let gateway = await startGateway({ server, flags: FLAGS });
  const client = await gateway.client();
  await decide(gateway, await pending(gateway, () => client.call("echo")), true, 600_000);
  gateway = await gateway.restart({ server: fixture("legacy") });
  expect(fateOf(await client.call("echo"))).toBe(PENDING);
  gateway = await gateway.restart({ server });
  expect(fateOf(await client.call("echo"))).toBe("ran");
  writeFileSync(ledgerFile(gateway.home), "{");
  expect((await client.call("echo")).status).toBe(503);
  expect(server.calls()).toHaveLength(1);
});

test("an approval lapses after ten minutes", async () => {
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
  for (const { id } of await openRequests({ home })) await decide({ home }, id, true);

  const approvedAt = Date.now();
  const clock = vi.spyOn(Date, "now");
  onCleanUp(() => clock.mockRestore());
  clock.mockReturnValue(approvedAt + 9 * 60_000);
  expect(fateOf(await client.call("echo", { n: 1 }))).toBe("ran");
  clock.mockReturnValue(approvedAt + 10 * 60_000);
  expect(fateOf(await client.call("echo", { n: 2 }))).toBe(PENDING);
});

test("a gateway on which nobody could approve does not start", async () => {
  const home = tempDir();
  writeFileSync(join(home, "run"), "not a folder");
  const { code, stderr } = await runGatehouse(["--port", "0", ...FLAGS, ...serverArgs(fixture())], { home });
  expect([code, stderr]).toEqual([2, expect.stringContaining("nobody could approve a call")]);
});
