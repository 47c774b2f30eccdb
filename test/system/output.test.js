import { expect, test } from "vitest";
import { shellCommand } from "../../src/platform/shell.ts";
import { fixture, projectPath, runProcess, serverArgs, tempDir } from "../support/index.js";

const run = (args, redirection) => {
  const line = shellCommand([process.execPath, projectPath("dist/cli/main.js"), ...args]);
  return runProcess("sh", ["-c", `${line} ${redirection}`], { env: { GATEHOUSE_HOME: tempDir() } });
};

test.for([
  ["a token", () => ["token", "--subject", "ann"]],
  ["a report", () => ["check", "--json", ...serverArgs(fixture())]],
])("%s that a full disk loses gets one sentence and exit 2", async ([, args]) => {
  const { code, stderr } = await run(args(), "> /dev/full");
  expect([code, stderr]).toEqual([2, expect.stringMatching(/^gatehouse: the output could not be written.*\n$/)]);
});

test("a reader that has left is no error", async () => {
  expect((await run(["token", "--subject", "ann"], "| true")).stderr).toBe("");
});
