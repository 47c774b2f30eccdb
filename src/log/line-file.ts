import { closeSync, constants, fstatSync, openSync, readSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { makeFolder } from "../platform/files.js";
import { messageOf } from "../protocol/errors.js";
import { ROTATE_AT_BYTES, rotate } from "./home-logs.js";
import { writeUntilFull } from "./standard-error.js";

const FLUSH_MS = 50;
const MAX_UNWRITTEN_BYTES = 8 * 1024 * 1024;
/** The path may be a pipe or a terminal, such as /dev/stdout, whose reader must not be able to stop the gateway. */
const APPEND = constants.O_WRONLY | constants.O_APPEND | constants.O_CREAT | constants.O_NONBLOCK;
const PRIVATE = 0o600;
const LINE_FEED = 0x0a;

/** Appends lines in batches. The file is opened for each, so it can be rotated by renaming it. */
export class LineFile {
  #lines: string[] = [];
  /** What a pipe had no room for. */
  #unwritten: Buffer = Buffer.alloc(0);
  #failed = false;
  #closed = false;
  #timer: NodeJS.Timeout | undefined;

  /** Throws if the file cannot be written. Later, `onLost` gets the lines that may not have reached it. */
  constructor(
    readonly path: string,
    readonly onLost: (lines: string[], cause: string) => void,
    readonly rotates = false,
  ) {
    if (rotates) makeFolder(dirname(path));
    closeSync(openSync(path, APPEND, PRIVATE));
  }

  append(line: string): void {
    this.#lines.push(line);
    if (this.#closed) this.close();
    else this.#schedule();
  }

  /** Writes what is waiting. A line that comes later is written at once. */
  readonly close = (): void => {
    this.#closed = true;
    this.#write(0);
  };

  #schedule(): void {
    if (this.#timer) return;
    this.#timer = setTimeout(() => this.#write(MAX_UNWRITTEN_BYTES), FLUSH_MS);
    // A crash or a second Ctrl-C skips the orderly shutdown.
    process.on("exit", this.close);
  }

  #write(keepBytes: number): void {
    process.off("exit", this.close);
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const resumed = this.#unwritten.length > 0;
    let bytes: Buffer = Buffer.concat([this.#unwritten, Buffer.from(this.#lines.map((line) => `${line}\n`).join(""))]);
    this.#lines = [];
    if (bytes.length === 0) return;
    let descriptor: number | undefined;
    try {
      if (this.rotates) this.#makeRoom(bytes.length);
      descriptor = openSync(this.path, APPEND, PRIVATE);
      if (!resumed && this.#isTorn(descriptor)) bytes = Buffer.concat([Buffer.of(LINE_FEED), bytes]);
      bytes = writeUntilFull(descriptor, bytes);
      if (bytes.length > keepBytes) throw new Error("nothing reads it");
      this.#unwritten = bytes;
      this.#failed = false;
      if (bytes.length > 0) this.#schedule();
    } catch (error) {
      this.#unwritten = Buffer.alloc(0);
      this.#failed = true;
      this.onLost(bytes.toString().split("\n").filter(Boolean), messageOf(error));
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }

  #makeRoom(bytes: number): void {
    try {
      if (statSync(this.path).size + bytes > ROTATE_AT_BYTES) rotate(this.path);
    } catch {
      // The file was deleted, or is held open. The next batch tries again.
    }
  }

  /** Whether the file ends in the middle of a line, as a full disk or a crash leaves it. */
  #isTorn(descriptor: number): boolean {
    const stats = fstatSync(descriptor);
    if (!stats.isFile()) return this.#failed;
    if (stats.size === 0) return false;
    let reader: number | undefined;
    try {
      reader = openSync(this.path, "r");
      const last = Buffer.alloc(1);
      return readSync(reader, last, 0, 1, stats.size - 1) === 1 && last[0] !== LINE_FEED;
    } catch {
      // The gateway may be allowed to write the file and not to read it.
      return this.#failed;
    } finally {
      if (reader !== undefined) closeSync(reader);
    }
  }
}
