import { statSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { parseObject } from "../json/parse-object.js";
import { SetupError } from "../protocol/errors.js";
import { filesOf } from "./home-logs.js";

export type Entry = Readonly<Record<string, unknown>>;

/** Reads a rotated file of JSON lines, oldest first. Each `read` gives what has been added since the last. */
export class LogReader {
  /** How far each file has been read. Its inode follows it through a rotation. */
  readonly #positions = new Map<bigint, number>();

  constructor(readonly path: string) {}

  /** Makes `read` give only what is written from now on. */
  skipToEnd(): this {
    for (const path of filesOf(this.path)) {
      const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
      if (stats) this.#positions.set(stats.ino, Number(stats.size));
    }
    return this;
  }

  async *read(): AsyncIterable<Entry> {
    for (const path of filesOf(this.path)) {
      const file = await open(path).catch(unlessMissing);
      if (!file) continue;
      const { ino, size } = await file.stat({ bigint: true });
      const known = this.#positions.get(ino) ?? 0;
      // The system may have given a dropped file's inode to a new one.
      const start = known > size ? 0 : known;
      const lines = await wholeLines(file, start, Number(size)).finally(() => file.close());
      this.#positions.set(ino, start + lines.length);
      // A line that a crash or a full disk has torn is passed over.
      for (const line of lines.toString().split("\n")) yield* [parseObject(line) ?? []].flat();
    }
  }
}

async function wholeLines(file: FileHandle, start: number, end: number): Promise<Buffer> {
  const { buffer } = await file.read({ buffer: Buffer.alloc(end - start), position: start });
  return buffer.subarray(0, buffer.lastIndexOf("\n") + 1);
}

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code === "ENOENT") return undefined;
  throw new SetupError(`the log cannot be read (${error.message}).`);
}
