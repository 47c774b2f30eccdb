// Writes to dist/types the declarations that src/index.ts leads to. Those of packages are copied too, under
// dist/types/packages, since an install brings no package but ours.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const ALL = resolve("dist/all-types");
const SPECIFIER = /(?<=\bfrom |\bimport\(|^import )"([^"]+)"/gm;

const declarationOf = (file) => file.replace(/\.([cm]?)js$/, ".d.$1ts");
const placeOf = (file) =>
  join("dist/types", file.startsWith(ALL) ? relative(ALL, file) : file.replace(/.*[\\/]node_modules/, "packages"));

const tsc = fileURLToPath(new URL("bin/tsc", import.meta.resolve("typescript/package.json")));
execFileSync(process.execPath, [tsc, "--emitDeclarationOnly", "--outDir", ALL], { stdio: "inherit" });

const reached = new Set([join(ALL, "index.js")]);
for (const file of reached) {
  const text = readFileSync(declarationOf(file), "utf8").replace(SPECIFIER, (quoted, specifier) => {
    if (specifier.startsWith("node:")) return quoted;
    const target = specifier.startsWith(".")
      ? join(file, "..", specifier)
      : fileURLToPath(import.meta.resolve(specifier));
    reached.add(target);
    return `"./${relative(dirname(placeOf(file)), placeOf(target)).replaceAll("\\", "/")}"`;
  });
  mkdirSync(dirname(placeOf(file)), { recursive: true });
  writeFileSync(declarationOf(placeOf(file)), text);
}
rmSync(ALL, { recursive: true });
