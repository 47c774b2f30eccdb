import { type BigIntStats, statSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { parseObject } from "../json/parse-object.js";
import { messageOf, SetupError } from "../protocol/errors.js";
import { filesOf } from "./home-logs.js";

export type Entry = Readonly<Record<string, unknown>>;

/** Reads a rotated file of JSON lines, oldest first. Each `read` gives what has been added since the last. */
export class LogReader {
  /** How far each file has been read. Its inode follows it through a rotation. */
  readonly #positions = new Map<bigint, number>();

  constructor(readonly path: string) {}

  /** Makes `read` start this many bytes before the end. Says whether that passes over anything. */
  seekFromEnd(bytes: number): boolean {
    let left = bytes;
    for (const { ino, size } of this.#stats().reverse()) {
      left -= Number(size);
      this.#positions.set(ino, Math.min(Number(size), Math.max(0, -left)));
    }
    return left < 0;
  }

  /** Makes `read` pass over the files that were rotated away before `time`. */
  skipFilesBefore(time: number): void {
    for (const { ino, size, mtimeMs } of this.#stats().slice(0, -1))
      if (mtimeMs < time) this.#positions.set(ino, Number(size));
  }

  #stats(): BigIntStats[] {
    return filesOf(this.path).flatMap((path) => {
      try {
        return statSync(path, { bigint: true });
      } catch {
        // If it is there and cannot be read, `read` says so.
        return [];
      }
    });
  }

  async *read(): AsyncIterable<Entry> {
    try {
      for (const path of filesOf(this.path)) {
        const file = await open(path).catch(unlessMissing);
        if (file) yield* this.#readFile(file);
      }
    } catch (error) {
      throw new SetupError(`the log ${this.path} cannot be read (${messageOf(error)}).`);
    }
  }

  /** In pieces, since a file that is not rotated may be larger than a string can be. */
  async *#readFile(file: FileHandle): AsyncIterable<Entry> {
    const { ino, size } = await file.stat({ bigint: true });
    const known = this.#positions.get(ino) ?? 0;
    // The system may have given a dropped file's inode to a new one.
    let position = known > size ? 0 : known;
    let unended: Buffer[] = [];
    for await (const piece of file.createReadStream({ start: position }) as AsyncIterable<Buffer>) {
      const end = piece.lastIndexOf("\n") + 1;
      if (end === 0) {
        unended.push(piece);
        continue;
      }
      const lines = Buffer.concat([...unended, piece.subarray(0, end)]);
      unended = [piece.subarray(end)];
      position += lines.length;
      // A line that a crash or a full disk has torn, or a seek has cut, is passed over.
      yield* lines
        .toString()
        .split("\n")
        .flatMap<Entry>((line) => parseObject(line) ?? []);
    }
    this.#positions.set(ino, position);
  }
}

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT") throw error;
}
