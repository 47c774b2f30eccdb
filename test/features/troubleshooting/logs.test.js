import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  fixture,
  projectPath,
  runGatehouse,
  startGateway,
  startProcess,
  tempDir,
  writeConfig,
} from "../../support/index.js";

const MEBIBYTE = 1024 * 1024;

function homeWith(mcpServers) {
  const home = tempDir();
  writeConfig({ mcpServers }, join(home, "config.json"));
  return home;
}

const say = (client, server, text) => client.call(`${server}__write`, { stream: "stderr", text: `${text}\n` });

test("logs prints servers' stderr as plain text, for all servers or one, after the gateway has stopped", async () => {
  const home = homeWith({ notes: fixture(), files: fixture() });
  const gateway = await startGateway({ home });
  const client = await gateway.client();
  await say(client, "notes", "red \x1b[31m\u009b\u202e\rtext");
  await say(client, "files", "from files");
  await gateway.log.waitForCount(2, { msg: "stderr" });
  await gateway.stop();

  const logs = async (...flags) => (await runGatehouse(["logs", ...flags], { home })).stdout;
  const all = await logs();
  expect(all).toMatch(/^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d info +stderr .*red .*text/m);
  expect(all.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
  const one = await logs("--server", "files");
  expect([one.includes("from files"), one.includes("red")]).toEqual([true, false]);
  expect(await logs("-n", "1")).toMatch(/^.* stopped\n$/);
});

test("full logs are rotated within 100 MB, and logs -f follows through a rotation with no line twice", async () => {
  const home = homeWith({ notes: fixture() });
  const folder = join(home, "logs");
  mkdirSync(folder);
  for (const name of ["gatehouse", "audit"])
    for (const suffix of ["", ".1", ".2", ".3", ".4"]) {
      const line = JSON.stringify({ time: 0, level: "info", msg: `old${suffix}` });
      writeFileSync(join(folder, `${name}.jsonl${suffix}`), `${line.padEnd(9 * MEBIBYTE - 10)}\n`);
    }
  const follower = startProcess(process.execPath, [projectPath("dist/cli/main.js"), "logs", "-f"], {
    env: { GATEHOUSE_HOME: home },
  });
  await expect.poll(() => follower.stdout, { timeout: 30_000 }).toMatch(/old\n/);

  const gateway = await startGateway({ home });
  await say(await gateway.client(), "notes", "a new line");
  await expect.poll(() => follower.stdout, { timeout: 30_000 }).toContain("a new line");
  await gateway.stop();
  expect(follower.stdout.match(/old.*/g)).toEqual(["old.4", "old.3", "old.2", "old.1", "old"]);
  const sizes = readdirSync(folder).map((name) => statSync(join(folder, name)).size);
  expect([sizes.length, sizes.reduce((sum, size) => sum + size) < 100e6]).toEqual([10, true]);
  for (const name of ["gatehouse", "audit"])
    expect(readFileSync(join(folder, `${name}.jsonl.4`), "utf8").slice(0, 80)).toContain("old.3");
});

test("the last lines are found however far back they lie, and through rotated files", async () => {
  const home = tempDir();
  const file = join(home, "logs/gatehouse.jsonl");
  const line = (server, msg) => `${JSON.stringify({ time: 0, level: "info", msg, server })}\n`;
  const chatter = line("loud", "é".repeat(300)).repeat(200);
  mkdirSync(join(home, "logs"));
  writeFileSync(`${file}.2`, chatter.repeat(20));
  writeFileSync(`${file}.1`, line("quiet", "one") + line("quiet", "two") + chatter);
  writeFileSync(file, chatter + line("quiet", "three") + line("loud", "last"));
  const logs = async (...flags) => (await runGatehouse(["logs", ...flags], { home })).stdout;
  expect((await logs("-n", "2", "--server", "quiet")).match(/one|two|three|last/g)).toEqual(["two", "three"]);
  expect((await logs("-n", "300")).match(/\n/g)).toHaveLength(300);
  expect(await logs("-n", "0")).toBe("");
});

test("a gateway that serves another file keeps no log in the home, and logs says so", async () => {
  const gateway = await startGateway({ config: { mcpServers: {} } });
  await gateway.stop();
  expect(await runGatehouse(["logs"], gateway)).toMatchObject({
    code: 0,
    stdout: "",
    stderr: expect.stringContaining("no log yet"),
  });
});
