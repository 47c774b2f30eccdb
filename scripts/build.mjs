// Bundles src/ and its packages into dist/. It checks no types; `npm run typecheck` does.
import { appendFileSync, cpSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";
import { chunksByStage } from "./build/chunks.mjs";
import { defaultExports, lazyPackages, mirroredUrls, packageFiles } from "./build/plugins.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const PAGE = /^(features\/[^/]+|owner)\/page\//;
/** The owner's page is this feature's, with a section from each of the others that has one. */
const SHELL = "features/status/page";
const SCRIPT = /\.tsx?$/;
/** Fastify loads these only for a route with a schema, and for `inject`. */
const UNUSED = ["@fastify/ajv-compiler", "@fastify/fast-json-stringify-compiler", "light-my-request"];
const OUTPUT = { dir: "dist", sourcemap: true, sourcemapExcludeSources: true, comments: false };

const files = readdirSync("src", { recursive: true }).map((path) => path.replaceAll("\\", "/"));
const pageFiles = files.filter((path) => PAGE.test(path));
const sections = (name) => pageFiles.filter((path) => path.endsWith(`/${name}`)).map((path) => `src/${path}`);
const sources = files.filter((path) => SCRIPT.test(path) && !PAGE.test(path));
const threads = sources.filter((path) => /[/-]thread\.ts$/.test(path));
const lazy = new Set(sources.flatMap(lazyPackagesIn));

function lazyPackagesIn(path) {
  const calls = readFileSync(`src/${path}`, "utf8").matchAll(/\blazyPackage<[^;]*?>\(\s*"([^"]+)"/g);
  return [...calls].map(([, name]) => name);
}

/** Each entry keeps the place in dist/ that it has in src/. */
const entries = (paths) => Object.fromEntries(paths.map((path) => [path.replace(SCRIPT, ""), `src/${path}`]));

function buildForNode(paths, output) {
  return build({
    input: entries(paths),
    platform: "node",
    external: UNUSED,
    // A chunk that imported from an entry would wait for ever on that entry's top-level await.
    preserveEntrySignatures: "strict",
    plugins: [lazyPackages(lazy), packageFiles(), mirroredUrls()],
    checks: { pluginTimings: false },
    output: { ...OUTPUT, ...output },
  });
}

/** Every `import()` starts a chunk, so a feature that is off is never read from disk. */
function buildGateway() {
  const groups = chunksByStage({
    settings: ["cli/main.ts"],
    terminal: ["owner/terminal.ts"],
    owner: ["cli/owner-commands.ts", "cli/token-command.ts"],
    offline: ["app/offline.ts", ...sources.filter((path) => /^(upstream|log)\//.test(path))],
    gateway: ["app/replica.ts"],
  });
  return buildForNode(["cli/main.ts", "index.ts"], { chunkFileNames: "chunks/[name].js", codeSplitting: { groups } });
}

function buildLazyPackage(name) {
  return build({
    input: { [name]: name },
    platform: "node",
    // The UMD form of a package hides its requires from a bundler.
    resolve: { mainFields: ["module", "main"] },
    checks: { mixedExports: false },
    output: { ...OUTPUT, format: "cjs", exports: "auto", entryFileNames: "packages/[name].cjs" },
  });
}

function buildPageScript(path) {
  return build({
    input: entries([path]),
    tsconfig: "tsconfig.page.json",
    plugins: [defaultExports("page:sections", sections("section.tsx"))],
    output: { ...OUTPUT, codeSplitting: false, minify: true },
  });
}

rmSync("dist", { recursive: true, force: true });
for (const path of pageFiles)
  if (/\.\w+$/.test(path) && !SCRIPT.test(path) && !path.endsWith("/section.css"))
    cpSync(`src/${path}`, `dist/${path}`);
for (const path of sections("section.css")) appendFileSync(`dist/${SHELL}/style.css`, readFileSync(path));
await Promise.all([
  buildGateway(),
  ...threads.map((path) => buildForNode([path], { codeSplitting: false })),
  ...[...lazy].map(buildLazyPackage),
  ...pageFiles.filter((path) => /\/(main|[\w-]+-worker)\.tsx?$/.test(path)).map(buildPageScript),
]);
