// What lets the source name files as if it were not bundled. Each change stays within its line, so source maps hold.
import { readFileSync } from "node:fs";
import { basename, posix, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const OURS = { exclude: [/node_modules/, /^\0/] };
const LAZY = "\0lazy:";

/** The code for the URL of a file in dist/. `mirroredUrls` defines DIST_URL in each chunk. */
const inDist = (path) => `new URL(${JSON.stringify(path)}, DIST_URL).href`;

/** `import.meta.url` is where the module would be if dist/ mirrored src/, as it does for threads and pages. */
export function mirroredUrls() {
  return {
    name: "mirrored-urls",
    transform: {
      filter: { id: OURS, code: "import.meta.url" },
      handler(code, id) {
        const path = relative("src", id).replaceAll("\\", "/").replace(/\.ts$/, ".js");
        return { code: code.replaceAll("import.meta.url", inDist(path)), map: null };
      },
    },
    intro({ fileName }) {
      const up = posix.relative(posix.dirname(fileName), ".") || ".";
      return `const DIST_URL = new URL("${up}/", import.meta.url);`;
    },
  };
}

/** `import.meta.resolve("package/file.wasm")` gives a copy of that file, since no package is installed beside ours. */
export function packageFiles() {
  return {
    name: "package-files",
    transform: {
      filter: { id: OURS, code: "import.meta.resolve" },
      handler(code) {
        const copy = (_call, specifier) => {
          const originalFileName = fileURLToPath(import.meta.resolve(specifier));
          const fileName = `packages/${basename(originalFileName)}`;
          this.emitFile({ type: "asset", fileName, originalFileName, source: readFileSync(originalFileName) });
          return inDist(fileName);
        };
        return { code: code.replaceAll(/import\.meta\.resolve\("([^"]+)"\)/g, copy), map: null };
      },
    },
  };
}

/** The packages that `lazyPackage` names are CommonJS files in dist/packages. A plain import gets the same copy. */
export function lazyPackages(names) {
  return {
    name: "lazy-packages",
    resolveId: {
      filter: { id: /^[@a-z]/ },
      handler: (name) => (names.has(name) ? `${LAZY}${name}.cjs` : undefined),
    },
    load: {
      filter: { id: new RegExp(`^${LAZY}`) },
      handler: (id) =>
        `module.exports = require("node:module").createRequire(DIST_URL)("./packages/${id.slice(LAZY.length)}");`,
    },
    transform: {
      filter: { id: /lazy-package\.ts$/ },
      handler: (code) => ({
        code: code.replace("require.resolve(name)", 'require.resolve("../packages/" + name + ".cjs")'),
        map: null,
      }),
    },
  };
}

/** Makes `name` a module whose default export lists those of the files. */
export function defaultExports(name, paths) {
  const imports = paths.map((path, at) => `import part${at} from ${JSON.stringify(resolve(path))};`);
  const code = `${imports.join("\n")}\nexport default [${paths.map((_path, at) => `part${at}`)}];`;
  return {
    name: "default-exports",
    resolveId: (id) => (id === name ? `\0${name}` : undefined),
    load: (id) => (id === `\0${name}` ? code : undefined),
  };
}
