// Left to itself, the bundler makes a chunk for each set of importers, and a start would read over a hundred files.
import { resolve } from "node:path";

/**
 * Gives a chunk for each of `stages`, which maps names to source files. All that the last stage imports goes into the
 * first stage that imports it, so an early stage never waits for a later one's code.
 */
export function chunksByStage(stages) {
  const last = Object.values(stages).at(-1);
  return Object.entries(stages).map(([name, paths], index) => {
    let own;
    let all;
    return {
      priority: Object.keys(stages).length - index,
      name(id, context) {
        own ??= staticImports(paths, context);
        all ??= staticImports(last, context);
        return own.has(id) && all.has(id) ? name : null;
      },
    };
  });
}

function staticImports(paths, context) {
  const ids = new Set(paths.map((path) => resolve("src", path)));
  for (const id of ids) for (const imported of context.getModuleInfo(id)?.importedIds ?? []) ids.add(imported);
  return ids;
}
