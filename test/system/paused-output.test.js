import { closeSync, constants, openSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { shellCommand } from "../../src/platform/shell.ts";
import {
  fixture,
  freePort,
  get,
  modernClient,
  onCleanUp,
  projectPath,
  runProcess,
  serverArgs,
  startProcess,
  tempDir,
  waitUntilGone,
} from "../support/index.js";

const PATIENCE = { timeout: 30_000 };

async function gatewayLine(...flags) {
  const port = await freePort();
  const words = [
    process.execPath,
    projectPath("dist/cli/main.js"),
    "--no-auth",
    "--workers",
    "1",
    "--port",
    `${port}`,
    ...flags,
  ];
  return { origin: `http://127.0.0.1:${port}`, line: shellCommand([...words, ...serverArgs(fixture())]) };
}

/** Each call leaves some 600 bytes in each log, so these are more than a terminal or a pipe holds. */
async function fillLogs(origin) {
  const client = modernClient(`${origin}/mcp`);
  for (let round = 0; round < 400; round++) expect((await client.call("x".repeat(500))).text).not.toBe("");
  expect((await get(`${origin}/healthz`)).status).toBe(200);
}

test("Ctrl-S stops the terminal and not the gateway, and Ctrl-Q brings the lines that were held", async () => {
  const { origin, line } = await gatewayLine();
  const terminal = startProcess("script", ["-qec", `echo "pid $$"; exec ${line}`, "/dev/null"], {
    env: { GATEHOUSE_HOME: tempDir() },
  });
  await expect.poll(() => terminal.stdout, PATIENCE).toMatch(/is serving/);
  const shown = () => terminal.stdout.match(/x{500}/g)?.length ?? 0;

  terminal.child.stdin.write("\u0013");
  await fillLogs(origin);
  expect(shown()).toBeLessThan(400);
  terminal.child.stdin.write("\u0011");
  await expect.poll(shown, PATIENCE).toBeGreaterThanOrEqual(400);

  terminal.child.stdin.write("\u0013");
  await fillLogs(origin);
  const pid = Number(/pid (\d+)/.exec(terminal.stdout)[1]);
  process.kill(pid, "SIGTERM");
  await waitUntilGone(pid);
});

test("a pipe that nobody reads, as the log and as the audit log, stops neither calls nor the shutdown", async () => {
  const pipe = join(tempDir(), "pipe");
  await runProcess("mkfifo", [pipe]);
  const reader = openSync(pipe, constants.O_RDONLY | constants.O_NONBLOCK);
  onCleanUp(() => closeSync(reader));
  const { origin, line } = await gatewayLine("--audit-file", pipe);
  const gateway = startProcess("sh", ["-c", `exec ${line} 2>${shellCommand([pipe])}`], {
    env: { GATEHOUSE_HOME: tempDir() },
  });
  await vi.waitFor(() => get(`${origin}/healthz`), PATIENCE);
  await fillLogs(origin);
  gateway.child.kill("SIGTERM");
  expect((await gateway.exited).code).toBe(0);
});
