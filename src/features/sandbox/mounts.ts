import { statSync } from "node:fs";
import { dirname } from "node:path";
import { holds, lineageOf, permits, type TracedPath, tracePath } from "../../platform/paths.js";

const ROOT = 0;

/** The files as one process is to see them. A later list wins over an earlier one. */
export interface MountView {
  /** Shown read-only, unless another path shows them already. */
  readonly needed: readonly string[];
  /** Between these two, the deeper path decides. */
  readonly read: readonly string[];
  readonly write: readonly string[];
  /** Never writable, and not shown for that. */
  readonly readOnly: readonly string[];
  readonly hidden: readonly string[];
  /** Hidden files that the process may make while they are missing, since the price would be a read-only folder. */
  readonly mayBeMade?: readonly string[];
  /** Whether the machine's devices can be used, in place of a few harmless ones. */
  readonly devices: boolean;
  /** Gives the process this folder, even inside a hidden one, and an empty /tmp. */
  readonly home?: string | undefined;
  /** Made as an empty folder if nothing shows it. */
  readonly cwd: string;
}

export interface Mounts {
  /** For bubblewrap, which applies them in order. */
  readonly args: readonly string[];
  /** The hidden and read-only paths at which a file that took the present one's place would be unguarded. */
  readonly fragile: readonly string[];
  /** Whether only a mount keeps the process from moving something that it must not. */
  readonly guardsRenames: boolean;
}

/** What is shown, before anything is hidden or made read-only. */
type Shown = Pick<MountView, "needed" | "read" | "write" | "devices" | "home">;

export function minimalView(): Shown {
  // Root owns the disks, and could read any file from them.
  return { needed: [], read: [], write: ["/"], devices: process.getuid?.() !== ROOT };
}

export function listedView(
  { read, write }: Pick<Shown, "read" | "write">,
  needed: readonly string[],
  home: string,
): Shown {
  return { needed, read, write, devices: false, home };
}

type Access = "read" | "write";

/** What is shown, by real path. */
class ShownPaths extends Map<string, Access> {
  accessTo(path: string): Access | undefined {
    return this.get(path) ?? (path === "/" ? undefined : this.accessTo(dirname(path)));
  }

  makeReadOnly(folder: string): void {
    if (this.accessTo(folder) === "write") this.set(folder, "read");
    for (const path of this.keys()) if (holds(folder, path)) this.set(path, "read");
  }
}

/** A folder sorts before all that it holds. */
const outermostFirst = (a: string, b: string): number => a.length - b.length;
const existing = (paths: readonly string[]): TracedPath[] => paths.map(tracePath).filter(({ exists }) => exists);
const ancestorsOf = (path: string): string[] => lineageOf(path).slice(1);

/** Gives a test for real paths. */
export function writableIn(write: readonly string[]): (path: string) => boolean {
  const folders = existing(write);
  return (path) => folders.some(({ real }) => holds(real, path));
}

/** Everything is mounted at its real path and links are copied, so one mask covers every way to a file. */
export function mountsFor(view: MountView): Mounts {
  const mayWrite = writableIn(view.write);
  // Through a link that it has made itself, a process could choose what its successor is shown.
  const trusted = (paths: readonly string[]): TracedPath[] =>
    existing(paths).filter(({ links }) => !links.some(({ path }) => mayWrite(path)));
  const [needed, read, write] = [trusted(view.needed), trusted(view.read), trusted(view.write)];
  const grants = new ShownPaths();
  for (const { real } of read) grants.set(real, "read");
  for (const { real } of write.toSorted((a, b) => outermostFirst(a.real, b.real)))
    if (grants.accessTo(real) !== "write") grants.set(real, "write");
  for (const { real } of needed) if (!grants.accessTo(real)) grants.set(real, "read");
  const readOnly = view.readOnly.map((path) => ({ path, ...tracePath(path) })).filter(({ exists }) => exists);
  const locked = readOnly.filter(({ real }) => grants.accessTo(real) === "write" && permits(dirname(real), "W_OK"));
  for (const { real } of readOnly) grants.makeReadOnly(real);

  const hidden = view.hidden.map((path) => ({ path, ...tracePath(path) })).filter(({ real }) => !isVirtual(real));
  // A mask needs something to cover, so the process must be kept from making a missing file itself.
  for (const { real } of hidden.filter(({ path, exists }) => !exists && !view.mayBeMade?.includes(path))) {
    const folder = ancestorsOf(real).find((ancestor) => tracePath(ancestor).exists) as string;
    if (grants.accessTo(folder) === "write" && permits(folder, "W_OK")) grants.set(folder, "read");
  }
  const inSight = hidden.filter(({ real }) => grants.accessTo(real) || (view.home && holds(real, view.home)));
  // An editor may put a file in the place of a link.
  const masked = hidden.filter(
    (each) => inSight.includes(each) || each.links.some(({ path }) => grants.accessTo(path)),
  );
  for (const path of grants.keys()) if (hidden.some(({ real }) => holds(real, path))) grants.delete(path);
  const masks = outermost(inSight.filter(({ exists }) => exists).map(({ real }) => real));
  const maskedFolders = masks.filter((path) => statSync(path).isDirectory());

  const cwd = tracePath(view.cwd);
  const links = [...needed, ...read, ...write, cwd].flatMap((traced) => traced.links);
  const unseen = links.filter(({ path }) => !grants.accessTo(path));
  const anchors = [...grants.keys(), ...masks, ...masked.flatMap((traced) => traced.links.map(({ path }) => path))];
  const isMovable = (path: string): boolean => path !== "/" && grants.accessTo(dirname(path)) === "write";
  const immovable = [...new Set(anchors.flatMap(ancestorsOf))].filter(isMovable).sort(outermostFirst);

  const writable = view.devices ? "--dev-bind" : "--bind";
  const bind = (path: string): string[] => [grants.accessTo(path) === "write" ? writable : "--ro-bind", path, path];
  const shown = [...grants.keys()].filter((path) => path !== "/").sort(outermostFirst);
  const args = [
    grants.has("/") ? bind("/") : [],
    view.devices ? [] : ["--dev", "/dev"],
    view.home ? ["--perms", "1777", "--tmpfs", "/tmp"] : [],
    // A mount point cannot be renamed, even when a later mount covers it. Covered, it is no border for a rename either.
    immovable.length > 0 ? [...shown, ...immovable.toReversed()].flatMap(bind) : [],
    shown.flatMap(bind),
    [...new Map(unseen.map(({ path, target }) => [path, ["--symlink", target, path]])).values()].flat(),
    // Root needs no capability to change the kernel's settings.
    ["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys"],
    // On a mount without devices, /dev/null can be neither read nor written.
    masks.flatMap((path) => (maskedFolders.includes(path) ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path])),
    view.home ? ["--bind", view.home, view.home] : [],
    ["--dir", cwd.real, "--chdir", cwd.real],
    // Otherwise a write to these would seem to work, and be lost.
    [...maskedFolders, ...(grants.has("/") ? [] : ["/"])].flatMap((path) => ["--remount-ro", path]),
  ];
  const isCovered = (path: string): boolean => maskedFolders.some((folder) => folder !== path && holds(folder, path));
  const fragile = [...masked, ...locked].filter(({ real, links }) => links.length > 0 || !isCovered(real));
  return { args: args.flat(), fragile: fragile.map(({ path }) => path), guardsRenames: anchors.some(isMovable) };
}

function outermost(paths: readonly string[]): string[] {
  return [...new Set(paths)].filter((path) => !paths.some((other) => other !== path && holds(other, path)));
}

/** A file that was read from a pipe, or that is /dev/null, leaves nothing to hide. */
function isVirtual(real: string): boolean {
  return holds("/proc", real) || real === "/dev/null";
}
