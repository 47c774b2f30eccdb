// The core stands alone: a feature is its folder and its lines in app/features.ts, and nothing else.
import { cpSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fixture, modernClient, projectPath, serverArgs, startProcess, tempDir } from "../support/index.js";
import { run } from "./programs.js";

const FEATURES = readdirSync(projectPath("src/features"));
const COPIED = ["src", "scripts", "openapi", "package.json", "tsconfig.json", "tsconfig.page.json"];

function projectWithout(features) {
  const root = tempDir();
  for (const path of COPIED) cpSync(projectPath(path), join(root, path), { recursive: true });
  symlinkSync(projectPath("node_modules"), join(root, "node_modules"));
  const list = join(root, "src/app/features.ts");
  const mention = new RegExp(`^(import .*/features/(${features.join("|")})/.*|  (${features.join("|")}),)\n`, "gm");
  writeFileSync(list, readFileSync(list, "utf8").replace(mention, ""));
  for (const feature of features) rmSync(join(root, "src/features", feature), { recursive: true });
  return root;
}

const checkTypes = (cwd) => run(projectPath("node_modules/.bin/tsc"), ["--noEmit"], { cwd });

test.each(FEATURES)("the source type-checks without the feature %s", async (feature) => {
  expect((await checkTypes(projectWithout([feature]))).stdout).toBe("");
});

test("with every feature deleted, the gateway serves a call behind a token", async () => {
  const cwd = projectWithout(FEATURES);
  await checkTypes(cwd);
  await run(process.execPath, ["scripts/build.mjs"], { cwd });
  const options = { cwd, env: { GATEHOUSE_HOME: tempDir() } };
  const gateway = startProcess(
    process.execPath,
    ["dist/cli/main.js", "--port", "0", ...serverArgs(fixture())],
    options,
  );
  const { url } = await gateway.log.waitFor({ msg: "listening" });
  const { stdout } = await run(process.execPath, ["dist/cli/main.js", "token", "--subject", "ann"], options);

  expect((await modernClient(url, { token: stdout.trim() }).call("echo", { a: 1 })).value).toEqual({ a: 1 });
  expect((await modernClient(url, {}).call("echo")).status).toBe(401);
});
