// What a run loads, which is what its start costs. V8's coverage report names every script that a process has run.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { beforeAll, expect, test } from "vitest";
import { fixture, projectPath, runGatehouse, startGateway, tempDir } from "../support/index.js";

/** Our modules that only a flag, a key or a subcommand needs. */
const OPTIONAL = {
  login: /^features\/login\/start/,
  issuers: /^auth\/issuers\/external-issuers/,
  tunnel: /^features\/tunnel\/start/,
  redis: /^storage\/.*redis/,
  tracing: /^features\/tracing\/span/,
  metrics: /^features\/metrics\/start/,
  remote: /^features\/remote\/start/,
  sse: /^features\/sse\/routes/,
  compression: /^http\/list-compression/,
  commands: /^(features\/.*\/commands|cli\/(help|banner|revoke-))/,
};

const DIST = `${pathToFileURL(projectPath("dist"))}/`;
const { devDependencies } = JSON.parse(readFileSync(projectPath("package.json")));
const SOURCE = `${pathToFileURL(projectPath("src"))}/`;

/** The URLs of the files that a chunk of the bundle was made from. */
function sourcesOf(chunk) {
  const map = new URL(`${chunk}.map`);
  return existsSync(map) ? JSON.parse(readFileSync(map)).sources.map((path) => new URL(path, chunk).href) : [];
}

/** Gives the variables for a process, and what it has loaded once it has ended. */
function recordLoading() {
  const folder = tempDir();
  const loaded = (pid) => {
    const report = readdirSync(folder).find((name) => name.startsWith(`coverage-${pid ?? ""}`));
    const scripts = JSON.parse(readFileSync(join(folder, report))).result.map(({ url }) => url);
    const sources = scripts.filter((url) => url.startsWith(DIST)).flatMap(sourcesOf);
    const packages = new Set(sources.map((url) => /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(url)?.[1]));
    const modules = sources.filter((url) => url.startsWith(SOURCE)).map((url) => url.slice(SOURCE.length));
    return {
      modules,
      packages: Object.keys(devDependencies).filter((name) => packages.has(name)),
      features: Object.keys(OPTIONAL).filter((name) => modules.some((path) => OPTIONAL[name].test(path))),
    };
  };
  return { env: { NODE_V8_COVERAGE: folder, OTEL_TRACES_EXPORTER: "console", OTEL_SDK_DISABLED: "true" }, loaded };
}

async function loadedByGateway(flags, servers = { server: fixture() }, tool = "add") {
  const { env, loaded } = recordLoading();
  const gateway = await startGateway({ ...servers, flags: ["--workers", "1", ...flags], env });
  expect((await (await gateway.client()).call(tool, { a: 1, b: 2 })).result).toBeDefined();
  await gateway.stop();
  return loaded(gateway.pid);
}

test("each optional feature's pattern matches a module", () => {
  const modules = readdirSync(projectPath("src"), { recursive: true });
  expect(Object.keys(OPTIONAL).filter((name) => !modules.some((path) => OPTIONAL[name].test(path)))).toEqual([]);
});

test("a plain run loads no optional feature, and only the packages that it uses", async () => {
  const { modules, features, packages } = await loadedByGateway([]);

  expect(modules).toContain("gateway/gateway.ts");
  expect(features).toEqual([]);
  // Fastify loads ipaddr.js.
  expect(packages).toEqual([
    "commander",
    "cross-spawn",
    "fastify",
    "ipaddr.js",
    "jose",
    "lru-cache",
    "pino",
    "stubborn-fs",
    "zod",
  ]);
});

test("a flag loads its own feature and no other", async () => {
  const { features } = await loadedByGateway(["--login", "--compress", "--legacy-sse"]);
  expect(features).toEqual(["login", "sse", "compression"]);
});

let running;
beforeAll(async () => {
  running = await startGateway({ server: fixture(), flags: ["--workers", "1"], secret: null });
});

test.each([
  ["status", true],
  ["approvals", true],
  ["token --subject ann", true],
  ["token --subject ann --public-url https://gw.example.com", false],
])("gatehouse %s does not load the gateway", async (line, withGateway) => {
  const { env, loaded } = recordLoading();
  const { code } = await runGatehouse(line.split(" "), { home: withGateway ? running.home : undefined, env });
  const { modules, packages } = loaded();

  expect(code).toBe(0);
  expect(packages).not.toContain("fastify");
  expect(modules).toContain("cli/main.ts");
  expect(modules).not.toContain("gateway/gateway.ts");
});
