import { expect, test } from "vitest";
import {
  fixture,
  isAlive,
  projectPath,
  runGatehouse,
  serverArgs,
  startProcess,
  waitUntilGone,
  writeConfig,
} from "../../support/index.js";
import { callFlags, check, quirky, UNCONFINED } from "./run.js";

const STEERS_A_TERMINAL = /[^\P{Cc}\n]|\p{Bidi_Control}/u;

test("violations are warnings, and with no call the check claims nothing", async () => {
  const { code, report, target, stdout } = await check({ server: quirky("sloppy", "shuffle") });
  expect([code, report.verdict]).toEqual([0, "inconclusive"]);
  expect(Object.fromEntries(target.warnings.map(({ rule, subjects }) => [rule, subjects.toSorted()]))).toEqual({
    "stdout-noise": [],
    "stray-answer": [],
    "own-request": ["roots/list"],
    "list-refused": ["prompts/list"],
    "list-order": ["tools/list"],
    "unknown-method": [],
    "tool-twice": ["constant"],
    "tool-name": [expect.stringContaining("red\u001b")],
    "input-schema": ["bad_schema", "no_schema"],
    "header-annotation": ["bad_header"],
  });
  expect(stdout).not.toMatch(STEERS_A_TERMINAL);
});

test("the table shows the findings, and a server's text stays text", async () => {
  const { code, stdout } = await runGatehouse([
    "check",
    ...callFlags(["wrong_output"]),
    ...serverArgs(quirky("sloppy")),
  ]);
  expect(code).toBe(0);
  for (const row of [
    /dialect +modern/,
    /context +about \d+ tokens/,
    /tool-output/,
    /tool-content/,
    /isolation +principal/,
  ])
    expect(stdout).toMatch(row);
  expect(stdout).not.toMatch(STEERS_A_TERMINAL);
  expect(stdout.match(/^Result: .*/gm)).toEqual(["Result: no state found in what was tried."]);
});

test("NEXUS's violations are seen before the gateway repairs them, and a denial proves nothing", async () => {
  const { code, rules, trial } = await check({ server: fixture("nexus"), calls: ["deny"] });
  expect(rules.toSorted()).toEqual([
    "cache-hints",
    "meta-placement",
    "result-type",
    "server-info",
    "undeclared-capability",
  ]);
  expect([code, trial("call", "deny").result]).toEqual([0, "unknown"]);
});

test("tools that a server does not declare are a warning, and are tried, whatever host is set for the gateway", async () => {
  const env = { GATEHOUSE_HOST: "0.0.0.0" };
  const { code, rules, trial } = await check({ server: quirky("undeclared"), calls: ["constant"], env });
  expect([code, rules, trial("call", "constant").result]).toEqual([0, ["undeclared-capability"], "same"]);
});

test("a server that dies of a list other than its tools' gets a warning, and the rest is tried", async () => {
  const { code, target, trial } = await check({ server: fixture("legacy", { exitOn: ["prompts/list"] }) });
  expect([code, trial("list", "resources/list").result]).toEqual([0, "same"]);
  expect(target.warnings).toMatchObject([{ rule: "list-refused", subjects: ["prompts/list"] }]);
});

test("NEXUS with no workspace cannot be checked", async () => {
  const server = fixture("nexus");
  server.setWorkspace(false);
  const { code, target } = await check({ server });
  expect([code, target.error]).toEqual([2, expect.stringContaining("No NEXUS workspace")]);
});

test.each([
  ["is not installed", () => ({ command: "no-such-mcp-server" }), "was not found"],
  ["never answers", () => fixture("modern", { startGate: "never" }), "raise --timeout"],
])("a server that %s gives exit 2", async (_name, server, problem) => {
  const { code, target } = await check({ server: server(), flags: ["--timeout", "200ms"] });
  expect([code, target.error]).toEqual([2, expect.stringContaining(problem)]);
});

test("a call that crashes is reported with its stderr, and the others are still tried", async () => {
  const { code, target, trial } = await check({ server: fixture(), calls: [["crash", { stderr: "ouch" }], "echo"] });
  expect([code, trial("call", "crash").result, trial("call", "echo").result]).toEqual([2, "failed", "same"]);
  expect(target.stderr).toContain("ouch");
});

test("a call that hangs times out, and its stubborn process is ended", async () => {
  const server = fixture();
  const { code, trial } = await check({ server, calls: ["block"], flags: ["--timeout", "2s"] });
  expect([code, trial("call", "block").detail]).toEqual([2, expect.stringContaining("--timeout")]);
  expect(server.starts().filter(({ pid }) => isAlive(pid))).toEqual([]);
});

test("an interrupt leaves no process behind, nor any that a server started", async () => {
  const server = fixture("modern", { child: true });
  const args = [projectPath("dist/cli/main.js"), "check", "--call", "hold", ...serverArgs(server)];
  const running = startProcess(process.execPath, args, { env: UNCONFINED });
  await server.reached("hold");
  expect(await running.stop("SIGINT")).toMatchObject({ code: 2 });
  const pids = [...server.starts(), ...server.journal.all({ event: "child" })].map(
    ({ pid, childPid }) => childPid ?? pid,
  );
  expect(pids.length).toBeGreaterThan(server.starts().length);
  await Promise.all(pids.map((pid) => waitUntilGone(pid)));
});

test("a server whose env names the caller is never advised to be shared, though it keeps no state", async () => {
  // biome-ignore lint/suspicious/noTemplateCurlyInString: the file's own syntax.
  const own = { ...fixture("modern", { tool: ["echo"] }), env: { WHO: "${caller.subject}" } };
  const { report } = await check({ flags: ["--config", writeConfig({ mcpServers: { own } })], calls: ["echo"] });
  expect(report.targets[0].advice).toEqual({
    workers: 1,
    isolation: "principal",
    reasons: [expect.stringContaining("names the caller")],
  });
});

test("each server of a file is checked, calls go by the palette's names, and state outranks a failure", async () => {
  const [one, two] = [fixture("modern", { tool: ["counter"] }), fixture("legacy", { tool: ["counter", "echo"] })];
  const mcpServers = {
    one,
    // biome-ignore lint/suspicious/noTemplateCurlyInString: the file's own syntax.
    two: { ...two, isolation: "principal", env: { WHO: "${caller.subject}" } },
    broken: fixture("modern", { dieAtStart: true }),
  };
  const flags = ["--config", writeConfig({ mcpServers })];
  const { code, report } = await check({ flags, calls: ["one__counter", "echo"], env: { GATEHOUSE_TOKEN: "t0ken" } });
  expect(code).toBe(1);
  expect(report.targets.map(({ name, verdict }) => [name, verdict])).toEqual([
    ["one", "stateful"],
    ["two", "stateless"],
    ["broken", "failed"],
  ]);
  expect(two.calls("counter")).toEqual([]);
  expect(two.starts()[0].env.WHO).toBe("gatehouse-check");
  expect(JSON.stringify(two.starts())).not.toContain("t0ken");

  const unclear = await check({ flags, calls: ["counter"] });
  expect([unclear.code, unclear.report.error]).toEqual([2, expect.stringContaining("one__counter")]);
});

test("a misspelt tool stops the check before any tool runs", async () => {
  const server = fixture();
  const { code, stderr } = await check({ server, calls: ["echo", "countr"] });
  expect([code, stderr]).toEqual([2, expect.stringContaining('Did you mean "counter"?')]);
  expect(server.calls()).toEqual([]);
});

test.each([
  [[], "nothing to check"],
  [["--call", "add={a:1}", "--", "node"], "not a JSON object"],
  [["--timeout", "soon", "--", "node"], "not a duration"],
  [["--url", "http://127.0.0.1/mcp", "--", "node"], "takes no command"],
  [["--url", "http://127.0.0.1/mcp?access_token=s3cret"], "GATEHOUSE_TOKEN"],
])("check %j gets one sentence and exit 2", async (args, problem) => {
  const { code, stdout, stderr } = await runGatehouse(["check", ...args]);
  expect([code, stdout]).toEqual([2, ""]);
  expect(stderr).toMatch(/^gatehouse: .*\n$/);
  expect(stderr).toContain(problem);
  expect(stderr).not.toContain("s3cret");
});
