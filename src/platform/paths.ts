import { accessSync, constants, lstatSync, readlinkSync, statSync } from "node:fs";
import { dirname, isAbsolute, join, parse, relative, sep } from "node:path";

/** As many as Linux follows. */
const MOST_LINKS = 40;

/** The `:///` of `file:///C:/Users`. */
const DRIVE_IN_URL = /:\/{2,}(?=[a-z]:[\\/])/gi;
/** A colon parts two paths too, unless it is a drive's. */
const BETWEEN_WINDOWS_PATHS = /[=,;]|(?<!(?:^|[=,;:]|\?\\)[a-z]):|:(?![\\/])/i;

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

/** A path, and each folder above it. */
export function lineageOf(path: string): string[] {
  return path === dirname(path) ? [path] : [path, ...lineageOf(dirname(path))];
}

/** Whether `path` is `folder` or lies below it, by their spelling. */
export function holds(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}

/** Like `holds`, but it compares files, since letter case, short names and mounts give one folder many spellings. */
export function holdsFile(folder: string, path: string): boolean {
  if (holds(folder, path)) return true;
  const wanted = identityOf(folder);
  if (wanted === undefined) return false;
  for (let at = path; identityOf(at) !== wanted; at = dirname(at)) if (at === dirname(at)) return false;
  return true;
}

export function sameFile(one: string, other: string): boolean {
  const identity = identityOf(one);
  return one === other || (identity !== undefined && identity === identityOf(other));
}

function identityOf(path: string): string | undefined {
  try {
    const { dev, ino } = statSync(path, { bigint: true });
    // Some network drives give every file the number 0.
    return ino === 0n ? undefined : `${dev}:${ino}`;
  } catch {
    return undefined;
  }
}

/** What may be a path in a program's argument: all of it, or a part of `--root=A`, `A,B` or a container's `A:B`. */
export function pathsInArgument(text: string, platform = process.platform): string[] {
  const value = text.slice(text.indexOf("=") + 1);
  if (platform !== "win32") return [text, value, ...text.split(/[=,;:]/)].filter(Boolean);
  const parts = text.replace(DRIVE_IN_URL, ";").split(BETWEEN_WINDOWS_PATHS);
  // A URL's //host/path is no network path. To look at it as one would send the user's credentials to that host.
  const hasUrl = /\w\w:\/\//.test(text);
  return [text, value, ...parts].filter((part) => part !== "" && !(hasUrl && /^[\\/]{2}[^\\/]/.test(part)));
}

export function permits(path: string, access: "W_OK" | "X_OK"): boolean {
  try {
    accessSync(path, constants[access]);
    return true;
  } catch {
    return false;
  }
}
