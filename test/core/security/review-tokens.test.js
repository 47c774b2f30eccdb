import { expect, test } from "vitest";
import { projectPath, runProcess } from "../../support/index.js";

const review = (...args) =>
  runProcess(process.execPath, [projectPath("scripts/review-tokens.mjs"), "--node-only", ...args]);

test("no token or secret reaches a worker, a log, a reply or another replica", async () => {
  const { code, stdout, stderr } = await review();
  expect(stdout + stderr).toMatch(/No mark was found\.\n$/);
  expect(code).toBe(0);
});

test("the review finds planted leaks, as text, base64 and hex, and names only their places", async () => {
  const { code, stdout } = await review("--import", projectPath("test/core/security/leak.mjs"));
  expect(stdout.match(/(?<=^LEAK: ).*/gm)).toEqual([
    "remote servers, their own keys aside",
    "workers' input",
    "workers' arguments",
    "workers' environment",
    "gateways' logs",
    "audit log",
    "tunnel engine's arguments and environment",
    "replies' headers",
    "replies' bodies",
  ]);
  expect(code).toBe(1);
});
