import { appendFileSync, mkdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ask, decide } from "../../support/approvals.js";
import { fixture, runGatehouse, startGateway, tempDir, writeConfig } from "../../support/index.js";

const ODD = "eve\x1b[2J\u009b";

function serveHome(config) {
  const home = tempDir();
  writeConfig({ mcpServers: { notes: fixture(), files: fixture() }, ...config }, join(home, "config.json"));
  return startGateway({ home });
}

test("history lists calls and decisions with no gateway, filters them, and shows no argument or control character", async () => {
  const gateway = await serveHome({ policy: [{ tools: ["echo", "add"] }, { effect: "ask", tools: ["add"] }] });
  const history = async (...flags) => (await runGatehouse(["history", ...flags], gateway)).stdout;
  const rows = async (...flags) =>
    JSON.parse(await history("--json", ...flags)).map(({ time, ...row }) => Object.values(row).join(" "));
  const [ann, eve] = await Promise.all(["ann", ODD].map((subject) => gateway.client("modern", { subject })));
  await ann.list("tools");
  await ann.call("notes__echo", { text: "private words" });
  await eve.call("files__pid");
  const reply = ann.call("files__add", { a: 1, b: 2 });
  const { approvalId } = await gateway.log.waitFor({ msg: /waits for approval/ });
  await runGatehouse(["approve", approvalId], gateway);
  await reply;
  await gateway.stop();
  const file = join(gateway.home, "logs/audit.jsonl");
  appendFileSync(
    file,
    '{"event":"requ\n{"time":"2020-01-01T00:00:00Z","event":"approval","subject":"old","server":"notes","name":"add","outcome":"denied"}\n',
  );

  expect((await rows("--since", "1h")).sort()).toEqual([
    "ann files add approved",
    "ann files add ok",
    "ann notes echo ok",
    `${ODD} files pid refused`,
  ]);
  expect(await rows("--server", "notes")).toEqual(["ann notes echo ok", "old notes add denied"]);
  expect(await rows("--subject", "ann", "--server", "notes")).toEqual(["ann notes echo ok"]);
  expect(((await history()) + (await history("--json"))).replaceAll("\n", "")).not.toMatch(/\p{Cc}/u);
  expect(readFileSync(file, "utf8")).not.toContain("private words");
});

test("the home's audit log keeps arguments on request, and is kept beside one that the settings name", async () => {
  const named = join(tempDir(), "audit.jsonl");
  const gateway = await serveHome({ audit: { arguments: true } });
  await (await gateway.client()).call("notes__echo", { text: "first" });
  const again = await gateway.restart({ flags: ["--audit-file", named] });
  await (await again.client()).call("notes__echo", { text: "second" });
  await again.stop();
  expect(readFileSync(join(gateway.home, "logs/audit.jsonl"), "utf8")).toMatch(/first.*second/s);
  expect(JSON.parse((await runGatehouse(["history", "--json", "--audit-file", named])).stdout)).toHaveLength(1);
});

test("a call is listed once when the settings name the home's own audit log", async () => {
  const home = tempDir();
  mkdirSync(join(home, "logs"));
  writeConfig({ mcpServers: { notes: fixture() }, auditFile: "logs/audit.jsonl" }, join(home, "config.json"));
  const gateway = await startGateway({ home });
  await (await gateway.client()).call("notes__echo", { text: "once" });
  await gateway.stop();
  expect(JSON.parse((await runGatehouse(["history", "--json"], { home })).stdout)).toHaveLength(1);
});

test("history reads a long file with long lines whole, and says so when it is given a folder", async () => {
  const folder = tempDir();
  const subjects = Array.from({ length: 2000 }, (_, index) => `${index}${"é".repeat(index === 900 ? 100_000 : 50)}`);
  const lines = subjects.map((subject) => `${JSON.stringify({ event: "request", method: "tools/call", subject })}\n`);
  writeFileSync(join(folder, "audit.jsonl"), lines.join(""));
  const history = (path) => runGatehouse(["history", "--json", "--audit-file", path]);
  expect(JSON.parse((await history(join(folder, "audit.jsonl"))).stdout).map((row) => row.subject)).toEqual(subjects);
  expect(await history(folder)).toMatchObject({ code: 2, stderr: expect.stringContaining("cannot be read") });
});

test("history --since passes over a file that was rotated away before then, and reads the later ones", async () => {
  const file = join(tempDir(), "audit.jsonl");
  const time = new Date().toISOString();
  for (const suffix of [".2", ".1", ""])
    writeFileSync(file + suffix, `${JSON.stringify({ time, event: "request", method: "tools/call", name: suffix })}\n`);
  for (const suffix of [".2", ""]) utimesSync(file + suffix, 1000, 1000);
  const { stdout } = await runGatehouse(["history", "--json", "--since", "1d", "--audit-file", file]);
  expect(JSON.parse(stdout).map(({ name }) => name)).toEqual([".1", ""]);
});

test("history names a tool that led to no server, and shows that the owner ended an approval", async () => {
  const gateway = await serveHome({ ask: "all", limits: { approvalWait: 0 } });
  const ann = await gateway.client("modern", { subject: "ann" });
  await ann.call("shell__run");
  const { id, reply } = await ask(gateway, () => ann.call("notes__echo"));
  await reply;
  await decide(gateway, id, true, 60_000);
  await decide(gateway, id, false);
  await gateway.stop();
  const rows = JSON.parse((await runGatehouse(["history", "--json"], gateway)).stdout);
  expect(rows.map(({ name, outcome }) => `${name} ${outcome}`).sort()).toEqual([
    "echo approved",
    "echo denied",
    "echo refused",
    "shell__run refused",
  ]);
});
