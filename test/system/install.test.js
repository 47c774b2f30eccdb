// The package as an ordinary user gets it, far from the checkout.
import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import {
  freePort,
  get,
  modernClient,
  projectPath,
  runProcess,
  startProcess,
  tempDir,
  waitUntilGone,
} from "../support/index.js";
import { commandsOf } from "../support/reader.js";
import { makeRepository, makeTarball, ordinaryUser, USER_ID } from "./ordinary-user.js";
import { run } from "./programs.js";

const WARNING = /EBADENGINE|deprecat|ExperimentalWarning/i;
const SLOW = { timeout: 400_000 };
let tarball;
/** A project that depends on the package. */
let project;
let installed;

beforeAll(async () => {
  [tarball, project] = [await makeTarball(), tempDir()];
  await run("npm", ["install", "--offline", "--prefix", project, tarball]);
  installed = join(project, "node_modules/mcp-gatehouse");
}, 120_000);

function withServer(home) {
  for (const path of ["server", "server.mjs"])
    cpSync(projectPath(`test/fixtures/${path}`), join(home, "servers", path), { recursive: true });
}

/** Has the user serve a call with `command`, and gives all that it wrote to standard error. */
async function expectToServe(user, command) {
  const env = { GATEHOUSE_PORT: await freePort() };
  const origin = `http://127.0.0.1:${env.GATEHOUSE_PORT}`;
  const running = startProcess(
    "env",
    user.words([...command, "--", "node", "servers/server.mjs", "--dialect", "modern"], env),
  );
  const { pid } = await running.log.waitFor({ msg: "listening" });
  const { stdout, stderr } = await user.run([...command, "token", "--subject", "ann"], env);
  const add = (token) => modernClient(`${origin}/mcp`, { token }).call("add", { a: 2, b: 3 });
  expect([(await add(stdout.trim())).value, (await add()).status]).toEqual([{ sum: 5 }, 401]);
  expect((await get(`${origin}/openapi.json`)).json.openapi).toMatch(/^3\.1/);
  // The gateway outlives npx for a moment, and writes its compile cache as it ends.
  await running.stop();
  await waitUntilGone(pid);
  return stderr + running.stderr;
}

test.each([20, 22, 24])(
  "on Node %i, the tarball serves a call through npx and once installed, with no warning",
  SLOW,
  async (version) => {
    const user = await ordinaryUser(version, withServer);
    expect(await expectToServe(user, ["npx", "--yes", `file:${tarball}`])).not.toMatch(WARNING);
    const { stderr } = await user.run(["npm", "install", "--global", tarball]);
    expect(stderr + (await expectToServe(user, ["gatehouse"]))).not.toMatch(WARNING);
  },
);

// Each of these builds the package. Node 20 comes with npm 10, and Node 24 with npm 11.
test.each([20, 24])(
  "on Node %i, npm install --global of a git URL gives a command that serves a call",
  SLOW,
  async (version) => {
    const [user, repository] = [await ordinaryUser(version, withServer), await makeRepository()];
    await run("chown", ["-R", USER_ID, repository]);
    const [install] = commandsOf("README.md");
    await user.run(install.split(" ").map((word) => word.replace("URL", `file://${repository}`)));
    await expectToServe(user, ["gatehouse"]);
  },
);

test("an install is one package of at most 20 MB, with source maps and the licence of each package in it", async () => {
  expect(readdirSync(join(project, "node_modules")).filter((name) => !name.startsWith("."))).toEqual(["mcp-gatehouse"]);
  expect(Number.parseInt((await run("du", ["-sB1", installed])).stdout, 10)).toBeLessThan(20e6);
  const { sources } = JSON.parse(readFileSync(join(installed, "dist/cli/main.js.map")));
  expect(readFileSync(join(installed, "dist/cli", sources.at(-1)), "utf8")).toContain("#!/usr/bin/env node");
  const notices = readFileSync(join(installed, "dist/THIRD-PARTY-NOTICES.txt"), "utf8");
  for (const name of ["fastify", "undici", "preact", "quickjs-wasi"])
    expect(notices).toMatch(new RegExp(`^${name} \\d.*\\(MIT\\)\\n\\n(?!By )`, "m"));
});

test("the manual's example compiles against the package's types, and a misspelt option does not", async () => {
  const [, example] = /```ts\n(.*?)```/s.exec(readFileSync(projectPath("docs/library.md"), "utf8"));
  const mistakes = ["prot: 1", "login: {}"].map(
    (option) => `// @ts-expect-error\nawait startGateway({ ${option} });\n`,
  );
  writeFileSync(
    join(project, "program.mts"),
    [example, "await startGateway({ login: true });\n", ...mistakes].join(""),
  );
  const types = ["--typeRoots", projectPath("node_modules/@types"), "--types", "node"];
  const flags = ["--noEmit", "--strict", "--module", "nodenext", ...types, "program.mts"];
  expect(await runProcess(projectPath("node_modules/.bin/tsc"), flags, { cwd: project })).toMatchObject({
    code: 0,
    stdout: "",
  });
});

describe.each([22, 24])("on Node %i, the compile cache", (version) => {
  /** Runs the command in a home that `prepare` has changed, and lists the files that it left there or in /tmp. */
  async function filesLeft(prepare) {
    const [root, temp] = [tempDir(), tempDir()];
    const cache = join(root, "home/compile-cache");
    mkdirSync(dirname(cache), { mode: 0o700 });
    prepare?.(cache, temp);
    await run(projectPath(`.cache/node-${version}/bin/node`), [join(installed, "dist/cli/main.js"), "logs"], {
      env: { GATEHOUSE_HOME: dirname(cache), TMPDIR: temp },
    });
    const files = (folder) => readdirSync(folder, { recursive: true, withFileTypes: true }).filter((it) => it.isFile());
    return { cache, inHome: files(root).length, elsewhere: files(temp).length };
  }

  test("lies in the home, for its owner alone", async () => {
    const { cache, inHome, elsewhere } = await filesLeft();
    expect([inHome > 0, elsewhere, statSync(cache).mode & 0o777]).toEqual([true, 0, 0o700]);
  });

  test.each([
    ["others can write the home", (cache) => chmodSync(dirname(cache), 0o770)],
    ["others can write its folder", (cache) => chmodSync(mkdirSync(cache, { recursive: true }), 0o707)],
    ["its folder is a link", (cache, temp) => symlinkSync(temp, cache)],
  ])("is not used when %s", async (_case, prepare) => {
    expect(await filesLeft(prepare)).toMatchObject({ inHome: 0, elsewhere: 0 });
  });
});
