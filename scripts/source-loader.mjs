// Lets Node 20 run the TypeScript in src/, for the scripts and tests that need a module which the bundle does not export.
// Use it as `node --import ./scripts/source-loader.mjs`, or import it before an `import()` of the source.
import { readFileSync } from "node:fs";
import { register } from "node:module";
import { isMainThread } from "node:worker_threads";
import { transformSync } from "rolldown/utils";

// Node loads the hooks again in a thread of their own.
if (isMainThread) register(import.meta.url);

export function resolve(specifier, context, next) {
  const inSource = context.parentURL?.endsWith(".ts") && specifier.startsWith(".");
  return next(inSource ? specifier.replace(/\.js$/, ".ts") : specifier, context);
}

export async function load(url, context, next) {
  if (!url.endsWith(".ts")) return next(url, context);
  const { code } = transformSync(url, readFileSync(new URL(url), "utf8"), { tsconfig: false });
  return { format: "module", source: code, shortCircuit: true };
}
