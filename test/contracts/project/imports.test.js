import { posix } from "node:path";
import { expect, test } from "vitest";
import { PRODUCT } from "../../../src/protocol/product.ts";
import { filesIn, read } from "./files.js";

/** A folder may import from those after it. */
const LAYERS = [
  "cli",
  "index.ts",
  "check",
  "app",
  "admin",
  "http",
  "tunnel",
  "edge",
  "gateway",
  "upstream",
  "auth",
  "cluster",
  "secrets",
  "telemetry",
  "config",
  "protocol",
  "json",
];

const manifest = JSON.parse(read("package.json"));
const folderOf = (path) => path.split("/")[1];
const packageOf = (specifier) => /^(@[^/]+\/)?[^/]+/.exec(specifier)[0];

/** Static, dynamic and type-only imports alike. */
const imports = filesIn("src", ".ts").flatMap((file) =>
  [...read(file).matchAll(/(?:\bfrom |\bimport\(\s*|^import )"([^"]+)"/gm)].map(([, specifier]) => ({
    file,
    specifier,
    target: specifier.startsWith(".") ? posix.join(file, "..", specifier.replace(/\.js$/, ".ts")) : undefined,
  })),
);

test("each folder imports only from those below it", () => {
  const crossings = imports.filter(({ file, target }) => target && folderOf(file) !== folderOf(target));
  expect(crossings.length).toBeGreaterThan(0);
  const rank = (path) => LAYERS.indexOf(folderOf(path));
  expect(crossings.filter(({ file, target }) => rank(file) < 0 || rank(target) < rank(file))).toEqual([]);
});

test("the protocol's rules need no I/O and no library", () => {
  const outside = imports.filter(({ file, target }) => ["protocol", "json"].includes(folderOf(file)) && !target);
  expect(outside.filter(({ specifier }) => specifier !== "node:buffer")).toEqual([]);
});

test("an install brings no other package, and the bundle takes only packages that the project names", () => {
  const used = imports.filter(({ specifier, target }) => !target && !specifier.startsWith("node:"));
  expect(manifest.dependencies).toBeUndefined();
  expect(used.filter(({ specifier }) => !(packageOf(specifier) in manifest.devDependencies))).toEqual([]);
});

test("every source file but the entries is imported by another", () => {
  const imported = new Set(imports.map(({ target }) => target));
  const entries = filesIn("src", ".ts").filter((file) => !imported.has(file));
  expect(entries.sort()).toEqual([
    "src/admin/page/main.ts",
    "src/cli/main.ts",
    "src/gateway/digest-thread.ts",
    "src/index.ts",
  ]);
});

test("the version that the gateway reports is the package's", () => {
  expect(PRODUCT.version).toBe(manifest.version);
});

/** Every file that `entries` lead to, by imports of any kind. */
function reachedFrom(entries) {
  const reached = new Set(entries);
  for (const from of reached) for (const { file, target } of imports) if (file === from && target) reached.add(target);
  return [...reached];
}

test.each(["gateway", "edge", "http"])("%s/ leads to no pool, dialect or stdio code", (folder) => {
  const upstream = reachedFrom(filesIn(`src/${folder}`, ".ts")).filter((file) => folderOf(file) === "upstream");
  expect(upstream).toEqual(["src/upstream/upstream.ts"]);
});

test("edge/ and the core lead to neither node:http nor Fastify", () => {
  const reached = reachedFrom(filesIn("src/edge", ".ts"));
  expect(reached).toContain("src/gateway/gateway.ts");
  const http = imports.filter(({ specifier }) => /^(node:http[s2]?|fastify|@fastify\/.*)$/.test(specifier));
  expect(http.length).toBeGreaterThan(0);
  expect(http.filter(({ file }) => reached.includes(file))).toEqual([]);
});

test("no files import each other in a circle", () => {
  const cycles = [];
  const done = new Set();
  const visit = (from, path) => {
    if (path.includes(from)) cycles.push([...path.slice(path.indexOf(from)), from].join(" > "));
    if (path.includes(from) || done.has(from)) return;
    for (const { file, target } of imports) if (file === from && target) visit(target, [...path, from]);
    done.add(from);
  };
  for (const file of filesIn("src", ".ts")) visit(file, []);
  expect(cycles).toEqual([]);
});
