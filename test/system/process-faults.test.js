import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  fixture,
  isAlive,
  onCleanUp,
  projectPath,
  startGateway,
  startProcess,
  tempDir,
  waitUntilGone,
} from "../support/index.js";
import { openLedger } from "../support/ledger.js";
import { QUIET_NPM } from "./checkout.js";
import { eventually, run } from "./programs.js";

async function startUnder(command, args, cwd) {
  const npm = startProcess(command, args, {
    cwd,
    env: { ...QUIET_NPM, GATEHOUSE_HOME: tempDir(), GATEHOUSE_PORT: "0" },
  });
  const { pid } = await npm.log.waitFor({ msg: "listening" });
  onCleanUp(() => isAlive(pid) && process.kill(pid));
  return { npm, pid };
}

test("SIGTERM to npm start stops the gateway in order", async () => {
  const { npm, pid } = await startUnder("npm", ["start"], projectPath("."));
  await npm.stop();
  await npm.log.waitFor({ msg: "stopped" });
  await waitUntilGone(pid);
});

test("SIGTERM to npx stops the gateway", async () => {
  const project = tempDir();
  mkdirSync(join(project, "node_modules/.bin"), { recursive: true });
  writeFileSync(join(project, "package.json"), "{}");
  const entry = `#!/usr/bin/env node\nimport(${JSON.stringify(projectPath("dist/cli/main.js"))});`;
  writeFileSync(join(project, "node_modules/.bin/gatehouse"), entry, { mode: 0o755 });
  const { command, args } = fixture();
  const { npm, pid } = await startUnder("npx", ["--offline", "gatehouse", "--", command, ...args], project);
  await npm.stop();
  await waitUntilGone(pid);
});

test("revocations that met no file descriptors take effect when there are some again", async () => {
  const mcpServers = { a: { ...fixture(), workers: 1 } };
  const gateway = await startGateway({ config: { mcpServers } });
  const [ann, bob, eve] = await Promise.all(
    ["ann", "bob", "eve"].map((subject) => gateway.client("modern", { subject })),
  );
  expect((await eve.call("a__echo")).status).toBe(200);
  const [, usual] = /open files\s+(\d+)/.exec(readFileSync(`/proc/${gateway.pid}/limits`, "utf8"));
  const limit = (most) => run("prlimit", ["--pid", String(gateway.pid), `--nofile=${most}:`]);

  await limit(3);
  gateway.writeConfig({ mcpServers, revoked: { subjects: ["eve"] } });
  await (await openLedger({ home: gateway.home })).grants.revoke({ subject: "bob" });
  await gateway.log.waitFor({ msg: /not reloaded/, cause: /EMFILE/ });
  await gateway.log.waitFor({ msg: /ledger.*EMFILE/ });
  await limit(usual);

  const statuses = () => Promise.all([ann, bob, eve].map(async (client) => (await client.call("a__echo")).status));
  await eventually(async () => expect(await statuses()).toEqual([200, 401, 401]), 10_000, 200);
});
