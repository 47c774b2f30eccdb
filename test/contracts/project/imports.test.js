import { posix } from "node:path";
import { expect, test } from "vitest";
import { PRODUCT } from "../../../src/protocol/product.ts";
import { filesIn, read } from "./files.js";

/** A folder may import from those after it. */
const LAYERS = [
  "cli",
  "index.ts",
  "app",
  "features",
  "host",
  "owner",
  "http",
  "edge",
  "gateway",
  "upstream",
  "auth",
  "cluster",
  "storage",
  "secrets",
  "log",
  "config",
  "platform",
  "protocol",
  "json",
];

const manifest = JSON.parse(read("package.json"));
const folderOf = (path) => path.split("/")[1];
const packageOf = (specifier) => /^(@[^/]+\/)?[^/]+/.exec(specifier)[0];

const sources = [...filesIn("src", ".ts"), ...filesIn("src", ".tsx")];
const sourceOf = (path) =>
  [".ts", ".tsx"].map((end) => path.replace(/\.js$/, end)).find((each) => sources.includes(each));
const featureOf = (path) => /^src\/features\/([^/]+)/.exec(path)?.[1];

/** Static, dynamic and type-only imports alike. */
const imports = sources.flatMap((file) =>
  [...read(file).matchAll(/(?:\bfrom |\bimport\(\s*|^import )"([^"]+)"/gm)].map(([, specifier]) => ({
    file,
    specifier,
    target: specifier.startsWith(".") ? sourceOf(posix.join(file, "..", specifier)) : undefined,
  })),
);

test("each folder imports only from those below it", () => {
  const crossings = imports.filter(({ file, target }) => target && folderOf(file) !== folderOf(target));
  expect(crossings.length).toBeGreaterThan(0);
  const rank = (path) => LAYERS.indexOf(folderOf(path));
  expect(crossings.filter(({ file, target }) => rank(file) < 0 || rank(target) < rank(file))).toEqual([]);
});

test("only app/features.ts imports a feature, and no feature imports another", () => {
  const entering = imports.filter(
    ({ file, target }) => target && featureOf(target) && featureOf(target) !== featureOf(file),
  );
  const features = new Set(sources.map(featureOf).filter(Boolean));
  expect(entering.map(({ file, target }) => `${file} > ${target}`).sort()).toEqual(
    [...features].map((name) => `src/app/features.ts > src/features/${name}/index.ts`).sort(),
  );
});

test("the protocol's rules and the JSON reader do no I/O", () => {
  const pure = ["node:buffer", "node:vm", "json-schema-library", "lru-cache"];
  const outside = imports.filter(({ file, target }) => ["protocol", "json"].includes(folderOf(file)) && !target);
  expect(outside.filter(({ specifier }) => !pure.includes(packageOf(specifier)))).toEqual([]);
});

test("an install brings no other package, and the bundle takes only packages that the project names", () => {
  const used = imports.filter(({ specifier, target }) => !target && !/^(node|page):/.test(specifier));
  expect(manifest.dependencies).toBeUndefined();
  expect(used.filter(({ specifier }) => !(packageOf(specifier) in manifest.devDependencies))).toEqual([]);
});

test("every source file but the entries is imported by another", () => {
  const imported = new Set(imports.map(({ target }) => target));
  const entry = /^src\/(cli\/main|index|features\/\w+\/page\/(main|section|sections\.d)|.*[/-](thread|worker))\.tsx?$/;
  expect(sources.filter((file) => !imported.has(file) && !entry.test(file))).toEqual([]);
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
  expect(upstream).toContain("src/upstream/upstream.ts");
  expect(upstream.filter((file) => /\/(pool|dialects|stdio)\//.test(file))).toEqual([]);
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
  for (const file of sources) visit(file, []);
  expect(cycles).toEqual([]);
});
