import { existsSync, type FSWatcher, watch } from "node:fs";
import { basename, dirname } from "node:path";
import { stampAt } from "./files.js";
import { tracePath } from "./paths.js";

/** An editor saves in several steps, and the file is whole only after the last. */
const SETTLE_MS = 100;
/** How often to look while the system has no watch to give. */
const RETRY_MS = 2000;

/** The nearest folder above a path that exists, and the name in it that leads there. */
function nearestFolder(path: string): [folder: string, name: string] {
  const folder = dirname(path);
  return folder === path || existsSync(folder) ? [folder, basename(path)] : nearestFolder(folder);
}

/**
 * Tells which files have changed, with no polling. A watch on a file alone would lose an editor's rename and a swapped
 * link, so it also watches the folder of the file and of each link on its path.
 */
export class FileWatcher {
  #stamps = new Map<string, string>();
  #watchers: FSWatcher[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly changed: (files: readonly string[]) => void) {}

  /** Takes the place of the earlier list. The files need not exist. */
  follow(files: readonly string[]): void {
    const earlier = this.#watchers;
    this.#watchers = [];
    const folders = new Map<string, Set<string>>();
    for (const { real, links, exists } of files.map(tracePath)) {
      for (const [folder, name] of [real, ...links.map(({ path }) => path)].map(nearestFolder))
        folders.set(folder, (folders.get(folder) ?? new Set([basename(folder)])).add(name));
      // A file that is mounted into a container changes with no word to its folder there.
      if (exists) this.#watch(real);
    }
    for (const [folder, names] of folders) this.#watch(folder, names);
    for (const watcher of earlier) watcher.close();
    this.#stamps = new Map(files.map((file) => [file, this.#stamps.get(file) ?? stampAt(file)]));
  }

  /** The changes so far will not be told, since the caller is about to read the files. */
  catchUp(): void {
    for (const file of this.#stamps.keys()) this.#stamps.set(file, stampAt(file));
  }

  close(): void {
    this.follow([]);
    clearTimeout(this.#timer);
  }

  #watch(path: string, names?: ReadonlySet<string>): void {
    try {
      const watcher = watch(path, { persistent: false }, (_event, name) => {
        if (!names || !name || names.has(name)) this.#lookIn(SETTLE_MS);
      });
      this.#watchers.push(watcher.on("error", () => this.#lookIn(SETTLE_MS)));
    } catch {
      this.#lookIn(RETRY_MS);
    }
  }

  #lookIn(ms: number): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      const files = [...this.#stamps.keys()];
      this.follow(files);
      const stamps = new Map(files.map((file) => [file, stampAt(file)]));
      const changed = files.filter((file) => stamps.get(file) !== this.#stamps.get(file));
      this.#stamps = stamps;
      if (changed.length > 0) this.changed(changed);
    }, ms).unref();
  }
}
