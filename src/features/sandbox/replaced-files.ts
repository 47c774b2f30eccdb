import { closeSync, constants, fstatSync, openSync, type Stats, statSync } from "node:fs";

const identity = ({ dev, ino }: Stats): string => `${dev}:${ino}`;

/** Tells when another file has taken one of these paths, which is when a mask on it ends. */
export class ReplacedFiles {
  /** Held open, or the file system would give a later file the same number. */
  readonly #descriptors: number[] = [];
  readonly #seen: (readonly [path: string, identity: string | undefined])[];

  constructor(paths: readonly string[]) {
    this.#seen = paths.map((path) => [path, this.#hold(path)]);
  }

  get any(): boolean {
    return this.#seen.some(([path, seen]) => identityAt(path) !== seen);
  }

  close(): void {
    for (const descriptor of this.#descriptors.splice(0)) closeSync(descriptor);
  }

  #hold(path: string): string | undefined {
    try {
      const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
      this.#descriptors.push(descriptor);
      return identity(fstatSync(descriptor));
    } catch {
      return identityAt(path);
    }
  }
}

function identityAt(path: string): string | undefined {
  try {
    return identity(statSync(path));
  } catch {
    return undefined;
  }
}
