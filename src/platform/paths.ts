import { accessSync, constants, lstatSync, readlinkSync } from "node:fs";
import { dirname, isAbsolute, join, parse, relative, sep } from "node:path";

/** As many as Linux follows. */
const MOST_LINKS = 40;

export interface Link {
  /** Where the link itself lies, with no link in its folders. */
  readonly path: string;
  readonly target: string;
}

export interface TracedPath {
  /** The same path with no link in it. */
  readonly real: string;
  readonly exists: boolean;
  /** Whoever can replace one of these decides where the path leads. */
  readonly links: readonly Link[];
}

/** Like `realpath` for an absolute path, but it tells which links it followed, and takes a path that is not there. */
export function tracePath(path: string): TracedPath {
  const links: Link[] = [];
  let real = "";
  let exists = true;
  const walk = (part: string): void => {
    const { root } = parse(part);
    if (root) real = root;
    for (const name of part.slice(root.length).split(sep)) {
      real = join(real, name);
      try {
        if (!lstatSync(real).isSymbolicLink() || links.length === MOST_LINKS) continue;
        const link = { path: real, target: readlinkSync(real) };
        links.push(link);
        real = dirname(real);
        walk(link.target);
      } catch {
        exists = false;
      }
    }
  };
  walk(path);
  return { real, exists, links };
}

/** Whether `path` is `folder` or lies below it. */
export function holds(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}

export function permits(path: string, access: "W_OK" | "X_OK"): boolean {
  try {
    accessSync(path, constants[access]);
    return true;
  } catch {
    return false;
  }
}
