// What a run loads, which is what its start costs. V8's coverage report names every script that a process has run.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { beforeAll, expect, test } from "vitest";
import { plainSettings } from "../../src/app/plain-settings.ts";
import { loadSettings } from "../../src/config/load-settings.ts";
import { fixture, projectPath, runGatehouse, startGateway, tempDir } from "../support/index.js";

/** Our modules that only a flag, a key or a subcommand needs. */
const OPTIONAL = {
  // Invitations belong to the control socket's commands, which are all loaded at the start.
  login: /^(auth\/login\/(?!invitations)|app\/login|http\/(login-routes|consent-page))/,
  issuers: /^auth\/issuers\/(external-issuers|remote-issuer|introspector|issuer-client|discovery)/,
  approvals: /^(gateway\/approvals\/|app\/approvals)/,
  tunnel: /^(tunnel\/|app\/tunnel)/,
  sandbox: /^upstream\/stdio\/sandbox\//,
  redis: /redis/,
  tracing: /^telemetry\/span/,
  admin: /^(admin\/(admin\.js|page|activity)|telemetry\/metrics)/,
  remote: /^upstream\/http\//,
  sse: /^http\/sse-/,
  compression: /^http\/list-compression/,
  validation: /^gateway\/validation\/(compile|thread|mistakes)/,
  commands: /^(check\/|cli\/(help|banner|check-|invite-|revoke-|pins-))/,
};

const DIST = `${pathToFileURL(projectPath("dist"))}/`;
const { dependencies } = JSON.parse(readFileSync(projectPath("package.json")));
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
      packages: Object.keys(dependencies).filter((name) => packages.has(name)),
      features: Object.keys(OPTIONAL).filter((name) => modules.some((path) => OPTIONAL[name].test(path))),
    };
  };
  return { env: { NODE_V8_COVERAGE: folder }, loaded };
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
  expect(packages).toEqual(["commander", "cross-spawn", "fastify", "ipaddr.js", "jose", "lru-cache", "pino", "zod"]);
});

test("a flag loads its own feature and no other", async () => {
  const { features } = await loadedByGateway(["--login", "--compress", "--legacy-sse"]);
  expect(features).toEqual(["login", "sse", "compression"]);
});

// Node remembers a failed import for good, so a reload must not be the first to ask for it.
test("a file, whose reload may bring the first sandbox or ask rule, loads both at the start", async () => {
  const { features } = await loadedByGateway([], { config: { mcpServers: { one: fixture() } } }, "one__add");
  expect(features).toEqual(["approvals", "sandbox"]);
});

let running;
beforeAll(async () => {
  running = await startGateway({ server: fixture(), flags: ["--workers", "1"], secret: null });
});

test.each([
  ["status", true, ["commander"]],
  ["approvals", true, ["commander"]],
  ["token --subject ann", true, ["commander", "jose"]],
  ["token --subject ann --public-url https://gw.example.com", false, ["commander", "jose", "lru-cache"]],
])("gatehouse %s loads neither the settings nor the gateway", async (line, withGateway, expected) => {
  const { env, loaded } = recordLoading();
  const { code } = await runGatehouse(line.split(" "), { home: withGateway ? running.home : undefined, env });
  const { modules, packages } = loaded();

  expect([code, packages]).toEqual([0, expected]);
  expect(modules.filter((path) => /^(config\/load-settings|gateway\/|upstream\/)/.test(path))).toEqual([]);
});

test.each([
  [{}, {}],
  [{ port: "0090", publicUrl: "HTTPS://GW.example.com:443/base/" }, { GATEHOUSE_PORT: "1" }],
  [
    {},
    { GATEHOUSE_PORT: "1", GATEHOUSE_PUBLIC_URL: "http://gw", GATEHOUSE_HOME: "~/h", GATEHOUSE_PREVIOUS_SECRET: "" },
  ],
])("the token command's shortcut agrees with the settings for %j and %j", (flags, env) => {
  const sources = { flags, env, serversOptional: true };
  const { settings } = loadSettings(sources);
  const plain = plainSettings(sources);
  expect(plain).toEqual(Object.fromEntries(Object.keys(plain).map((key) => [key, settings[key]])));
});

test.each([
  [{ port: "65536" }, {}],
  [{ port: "" }, {}],
  [{ publicUrl: "gw.example.com" }, {}],
  [{ config: "gatehouse.json" }, {}],
  [{}, { GATEHOUSE_ISSUER: "https://id.example.com" }],
])("the shortcut leaves %j and %j to the settings", (flags, env) => {
  expect(plainSettings({ flags, env })).toBeUndefined();
});
