import { type Logger, pino } from "pino";
import { messageOf } from "../protocol/errors.js";
import { LineFile } from "./line-file.js";
import { readableLine } from "./readable.js";
import { standardError } from "./standard-error.js";

const FLUSH_MS = 20;
/** A larger batch would still be there at the next collection, which copies it piece by piece. */
const BATCH_CHARACTERS = 16 * 1024;
const MAX_UNREAD_BYTES = 8 * 1024 * 1024;

export interface LoggerOptions {
  readonly level: string;
  /** Lines for a person to read, in place of JSON. */
  readonly readable: boolean;
  /** A file that gets each line too, as JSON, and is rotated. */
  readonly file?: string | undefined;
}

let showsServerOutput = true;

/** Keeps servers' stderr off the terminal from now on, where it would scroll away what the owner has to read. */
export function hideServerOutput(): void {
  showsServerOutput = false;
}

/** Collects lines for a moment, so that a busy gateway makes one write for many, and never waits for a reader. */
class Destination {
  #batch = "";
  #dropped = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    readonly readable: boolean,
    readonly file: LineFile | undefined,
  ) {}

  write(line: string): void {
    this.file?.append(line.slice(0, -1));
    if (standardError().writableLength > MAX_UNREAD_BYTES) {
      this.#dropped++;
      return;
    }
    this.#batch += this.readable ? forTerminal(line) : line;
    if (this.#batch.length > BATCH_CHARACTERS) this.flush();
    else this.#timer ??= setTimeout(() => this.flush(), FLUSH_MS);
  }

  flush(done?: () => void): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#dropped > 0)
      this.#batch += `${JSON.stringify({ level: "warn", lines: this.#dropped, msg: "log lines were dropped, because nothing read them" })}\n`;
    standardError().write(this.#batch, done);
    this.#batch = "";
    this.#dropped = 0;
  }
}

function forTerminal(line: string): string {
  const entry = JSON.parse(line);
  return showsServerOutput || entry.msg !== "stderr" ? readableLine(entry) : "";
}

export function createLogger({ level, readable, file }: LoggerOptions): Logger {
  const options = { level, base: null, formatters: { level: (label: string) => ({ level: label }) } };
  try {
    // What the file loses is on standard error.
    return pino(
      options,
      new Destination(readable, file === undefined ? undefined : new LineFile(file, () => {}, true)),
    );
  } catch (error) {
    const log = createLogger({ level, readable });
    log.warn({ cause: messageOf(error) }, "the home cannot be written, so `logs` and `history` will show nothing");
    return log;
  }
}
