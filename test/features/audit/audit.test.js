import { mkdirSync, readFileSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { reload, startAudited } from "../../core/security/setup.js";
import {
  ERAS,
  fixture,
  freePort,
  get,
  modernClient,
  projectPath,
  runGatehouse,
  serverArgs,
  startProcess,
  tempDir,
  WITH_TASKS,
} from "../../support/index.js";

const PATIENCE_MS = 30_000;
const entriesIn = (file) => readFileSync(file, "utf8").trimEnd().split("\n").map(JSON.parse);
const [DENIAL, RELOAD] = entriesIn(projectPath("test/fixtures/formats/audit-v1.jsonl"));
const time = expect.stringMatching(/^\d{4}-\d\d-\d\dT[\d:.]+Z$/);

describe("the audit log", () => {
  let config;
  let gateway;

  beforeAll(async () => {
    config = {
      workers: 1,
      mcpServers: { a: fixture(), nexus: { ...fixture("nexus"), lazy: true } },
      policy: [
        { tools: ["*"], resources: ["fixture://notes/*"] },
        { effect: "deny", tools: ["counter"] },
      ],
    };
    gateway = await startAudited({ config });
  });

  test.each(ERAS)("says who called what through the %s edge, and what was decided", async (era) => {
    const client = await gateway.client(era);
    const denied = await client.call("a__counter");
    const entry = { ...DENIAL, time, tokenId: expect.any(String), durationMs: expect.any(Number) };
    expect(await gateway.entryOf(denied)).toEqual({ ...entry, requestId: denied.error.data.requestId });

    const allowed = await client.call("a__echo");
    expect(await gateway.entryOf(allowed)).toEqual({
      ...entry,
      ...{ requestId: allowed.headers["x-request-id"], name: "echo", status: 200 },
      ...{ decision: "allow", outcome: "ok", reason: undefined },
    });
  });

  test("tells a failure from a denial, and keeps the reason that NEXUS gives", async () => {
    const client = await gateway.client("modern", { capabilities: WITH_TASKS });
    for (const [reply, expected] of [
      [await client.call("a__fail"), { decision: "allow", outcome: "tool_error" }],
      [await client.call("a__fail", { code: -32000 }), { decision: "allow", outcome: "server_error" }],
      [await client.call("nexus__deny", { reason: "notOnAllowlist" }), { reason: "notOnAllowlist" }],
      [await client.call("a__nosuch"), { decision: "deny", reason: "name_unknown" }],
      [await client.request("tasks/get", { taskId: "forged" }), { decision: "deny", reason: "task_lost" }],
    ]) {
      expect(await gateway.entryOf(reply)).toMatchObject(expected);
    }
  });

  test("never shows a denied resource as allowed", async () => {
    const resourceSubscriptions = ["fixture://notes/one", "fixture://blob"];
    const stream = await (await gateway.client()).listen({ resourceSubscriptions });
    stream.hangUp();
    const entry = await gateway.entryOf(stream);
    expect(entry).toMatchObject({ method: "subscriptions/listen", decision: "allow" });
    expect(entry.name).toBeUndefined();
  });

  test("holds refusals at the door, with their source address and no unverified name", async () => {
    for (const [reason, options] of [
      ["token_missing", { token: undefined }],
      ["token_invalid", { token: `${await gateway.token()}x` }],
      ["token_audience", { audience: "https://other.example/mcp" }],
      ["origin_refused", { headers: { Origin: "https://other.example" } }],
    ]) {
      const client = await gateway.client("modern", options);
      const entry = await gateway.entryOf(await client.call("a__echo", {}, { headers: { "X-Forwarded-For": "x" } }));
      expect(entry).toMatchObject({ decision: "deny", reason, address: "127.0.0.1" });
      expect(entry.subject).toBeUndefined();
    }
  });

  test("holds no argument, result or token, and no name can add a line", async () => {
    const subject = 'eve"}\n{"subject":"alice';
    const client = await gateway.client("modern", { subject });
    await client.call("a__echo", { word: "swordfish" });
    await client.call("a__fail", { code: -32000, message: "swordfish" });
    const last = await client.request("resources/read", { uri: "fixture://notes/one?key=swordfish" });
    expect(await gateway.entryOf(last)).toMatchObject({ subject, name: "fixture://notes/one?…" });
    const text = readFileSync(gateway.auditFile, "utf8");
    expect(text).not.toContain("swordfish");
    expect(text).not.toContain(client.token.split(".")[2]);
    expect(statSync(gateway.auditFile).mode & 0o777).toBe(0o600);
  });

  test("holds reloads, failed ones too", async () => {
    await reload(gateway, config);
    expect(await gateway.audit.waitFor({ event: "reload" })).toEqual({ ...RELOAD, time });
    gateway.writeConfig("{ broken");
    await gateway.audit.waitFor({ event: "reload", outcome: "failed" });
  });
});

test.each(["SIGTERM", "a crash"])("entries that are not yet written survive %s", async (end) => {
  // With its 50 ms timer held back, only the way out can write them.
  const preload = `
    const { setTimeout: real } = globalThis;
    globalThis.setTimeout = (run, ms, ...rest) => real(run, ms === 50 ? 60_000 : ms, ...rest);
    process.on("SIGUSR2", () => { throw new Error("a crash"); });`;
  const nodeFlags = ["--import", `data:text/javascript,${encodeURIComponent(preload)}`];
  const gateway = await startAudited({ server: fixture(), flags: ["--workers", "1"], nodeFlags });
  await (await gateway.client()).call("echo");
  expect(gateway.audit.all()).toEqual([]);

  await gateway.stop(end === "SIGTERM" ? end : "SIGUSR2");
  expect(gateway.audit.all()).toMatchObject([{ name: "echo" }]);
});

test("entries that cannot be written go to the gateway's log at any level, until the file is back", async () => {
  const folder = join(tempDir(), "logs");
  const auditFile = join(folder, "audit.jsonl");
  mkdirSync(folder);
  // A silent gateway names no port, and does not say when it listens.
  const port = await freePort();
  // A sandbox that is still being set up would make the folder again, as a mount point.
  const flags = ["--port", port, "--no-auth", "--log-level", "silent", "--sandbox", "off", "--audit-file", auditFile];
  const args = [projectPath("dist/cli/main.js"), ...flags, ...serverArgs(fixture())];
  const gateway = startProcess(process.execPath, args, { env: { GATEHOUSE_HOME: tempDir() } });
  await vi.waitFor(() => get(`http://127.0.0.1:${port}/healthz`), PATIENCE_MS);
  const client = modernClient(`http://127.0.0.1:${port}/mcp`);

  renameSync(folder, `${folder}.old`);
  await client.call("echo");
  const { entries } = await gateway.log.waitFor({ level: "error", msg: /audit log could not be written/ });
  expect(entries.map((line) => JSON.parse(line))).toMatchObject([{ subject: "anonymous", name: "echo" }]);

  mkdirSync(folder);
  await client.call("pid");
  await vi.waitFor(() => expect(entriesIn(auditFile)).toMatchObject([{ name: "pid" }]), PATIENCE_MS);
});

test("a gateway whose audit log cannot be written does not start", async () => {
  const args = ["--port", "0", "--audit-file", join(tempDir(), "missing", "audit.jsonl"), ...serverArgs(fixture())];
  const { code, stderr } = await runGatehouse(args);
  expect(code).not.toBe(0);
  expect(stderr).toContain("the audit log cannot be written");
});
