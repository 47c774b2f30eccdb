// Writes to dist/types the declarations that src/index.ts leads to. Those of packages are copied too, under
// dist/types/packages, since an install brings no package but ours.
import { execFileSync } from "node:child_process";
import { appendFileSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { ResolverFactory } from "rolldown/experimental";

const ALL = resolve("dist/all-types");
const INDEX = join(ALL, "index.d.ts");
const SPECIFIER =
  /(?<=^(?:import|export)\b[^;"]* from |^\} from |^import |^(?![ \t]*\/?\*).*\bimport\()(["'])([^"']+)\1/gm;

const resolver = new ResolverFactory({ conditionNames: ["types", "import"] });
const specifierOf = (from, to) =>
  `"./${relative(dirname(from), to)
    .replaceAll("\\", "/")
    .replace(/\.d\.([cm]?)ts$/, ".$1js")}"`;
const placeOf = (file) =>
  join("dist/types", file.startsWith(ALL) ? relative(ALL, file) : file.replace(/.*[\\/]node_modules/, "packages"));

const tsc = fileURLToPath(new URL("bin/tsc", import.meta.resolve("typescript/package.json")));
execFileSync(process.execPath, [tsc, "--emitDeclarationOnly", "--outDir", ALL], { stdio: "inherit" });

// Each feature adds its keys to the options from a file of its own, which nothing in the declarations imports.
for (const path of readdirSync(ALL, { recursive: true }).filter((name) => name.endsWith("settings.d.ts")))
  appendFileSync(INDEX, `import ${specifierOf(INDEX, join(ALL, path))};\n`);

const reached = new Set([INDEX]);
for (const file of reached) {
  const text = readFileSync(file, "utf8").replace(SPECIFIER, (quoted, _quote, specifier) => {
    if (isBuiltin(specifier)) return quoted;
    const { path, error } = resolver.resolveDtsSync(file, specifier);
    if (!path) throw new Error(`${file} imports ${specifier}, which has no types: ${error}`);
    reached.add(path);
    return specifierOf(placeOf(file), placeOf(path));
  });
  mkdirSync(dirname(placeOf(file)), { recursive: true });
  writeFileSync(placeOf(file), text);
}
rmSync(ALL, { recursive: true });
