import {
  closeSync,
  constants,
  existsSync,
  type FSWatcher,
  fstatSync,
  lstatSync,
  openSync,
  type Stats,
  watch,
} from "node:fs";
import { dirname } from "node:path";
import { lineageOf, tracePath } from "../../platform/paths.js";

/** How long a watch is believed. It hears nothing of another machine's changes, and a full queue drops events. */
const TRUST_MS = 1000;
/** With more events than this between two calls, a folder is cheaper to look at, and must not keep the gateway awake. */
const MOST_EVENTS = 20;

/**
 * Tells when another file has taken one of some paths, which is when a mount on it ends. This is asked before every
 * call, so it looks only into the folders in which a watch has heard of a change.
 */
export class ReplacedFiles {
  /** Most workers have the same paths. */
  static readonly #shared = new Map<string, ReplacedFiles>();

  readonly #key: string;
  readonly #folders: Folder[];
  /** Held open, or the file system would give a later file the same number. */
  readonly #descriptors: number[] = [];
  #users = 1;
  #trustedUntil = 0;
  #replaced = false;

  /** Whoever calls this must `close` what it gives. */
  static among(paths: readonly string[]): ReplacedFiles {
    const key = paths.join("\0");
    const known = ReplacedFiles.#shared.get(key);
    if (!known || known.any) return new ReplacedFiles(key, paths);
    known.#users++;
    return known;
  }

  private constructor(key: string, paths: readonly string[]) {
    this.#key = key;
    const traced = paths.map(tracePath);
    const held = new Map(traced.map(({ real }) => [real, this.#hold(real)]));
    const steps = traced.flatMap(({ real, links }) => [real, ...links.map(({ path }) => path)]).flatMap(lineageOf);
    const folders = new Map<string, Folder>();
    // For a missing folder, its own entry is enough.
    for (const path of new Set(steps.filter((step) => existsSync(dirname(step))))) {
      const folder = folders.get(dirname(path)) ?? new Folder(dirname(path));
      folders.set(folder.path, folder);
      folder.entries.push([path, held.get(path) ?? identityAt(path)]);
    }
    this.#folders = [...folders.values()];
    ReplacedFiles.#shared.set(key, this);
  }

  get any(): boolean {
    const now = performance.now();
    if (!this.#replaced && now >= this.#trustedUntil) {
      this.#trustedUntil = now + TRUST_MS;
      for (const folder of this.#folders) folder.renew();
    }
    this.#replaced ||= this.#folders.some((folder) => folder.hasChanged());
    return this.#replaced;
  }

  close(): void {
    if (--this.#users > 0) return;
    if (ReplacedFiles.#shared.get(this.#key) === this) ReplacedFiles.#shared.delete(this.#key);
    // Nothing is watched again after this.
    this.#replaced = true;
    for (const folder of this.#folders) folder.unwatch();
    for (const descriptor of this.#descriptors.splice(0)) closeSync(descriptor);
  }

  #hold(path: string): string | undefined {
    try {
      const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
      this.#descriptors.push(descriptor);
      return identity(fstatSync(descriptor));
    } catch {
      return undefined;
    }
  }
}

/** The entries of one folder that lead to the paths. While it has no watch, each question looks at them. */
class Folder {
  readonly entries: (readonly [path: string, identity: string | undefined])[] = [];
  #watcher: FSWatcher | undefined;
  #events = 0;
  #doubtful = true;

  constructor(readonly path: string) {}

  hasChanged(): boolean {
    this.#events = 0;
    if (!this.#doubtful) return false;
    this.#doubtful = this.#watcher === undefined;
    return this.entries.some(([path, seen]) => identityAt(path) !== seen);
  }

  renew(): void {
    this.#doubtful = true;
    try {
      this.#watcher ??= watch(this.path, { persistent: false }, (kind) => {
        this.#doubtful ||= kind === "rename";
        if (++this.#events > MOST_EVENTS) this.unwatch();
      }).on("error", () => this.unwatch());
    } catch {
      // The folder is missing or unreadable, or the system has no watches left.
    }
  }

  unwatch(): void {
    this.#watcher?.close();
    this.#watcher = undefined;
    this.#doubtful = true;
  }
}

/** A link cannot be held open, so its successor may have its number. */
function identity(stats: Stats): string {
  return `${stats.dev}:${stats.ino}:${stats.isSymbolicLink() ? stats.ctimeMs : ""}`;
}

function identityAt(path: string): string | undefined {
  try {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    return stats && identity(stats);
  } catch {
    return undefined;
  }
}
