import { type Logger, pino } from "pino";
import { printable } from "../protocol/errors.js";
import { standardError } from "./standard-error.js";

const FLUSH_MS = 20;
/** A larger batch would still be there at the next collection, which copies it piece by piece. */
const BATCH_CHARACTERS = 16 * 1024;
const MAX_UNREAD_BYTES = 8 * 1024 * 1024;

export interface LoggerOptions {
  readonly level: string;
  /** Lines for a person to read, in place of JSON. */
  readonly readable: boolean;
}

/** Collects lines for a moment, so that a busy gateway makes one write for many, and never waits for a reader. */
class Destination {
  #batch = "";
  #dropped = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(readonly readable: boolean) {}

  write(line: string): void {
    if (standardError().writableLength > MAX_UNREAD_BYTES) {
      this.#dropped++;
      return;
    }
    this.#batch += this.readable ? forPeople(line) : line;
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

export function createLogger({ level, readable }: LoggerOptions): Logger {
  return pino({ level, base: null, formatters: { level: (label) => ({ level: label }) } }, new Destination(readable));
}

/** Values stay quoted, and no control character gets through, so nobody's text can steer the terminal. */
function forPeople(line: string): string {
  const { time, level, msg, ...fields } = JSON.parse(line);
  const details = Object.entries(fields).map(([key, value]) => ` ${key}=${JSON.stringify(value)}`);
  const text = `${new Date(time).toTimeString().slice(0, 8)} ${level.padEnd(5)} ${msg}${details.join("")}`;
  return `${printable(text)}\n`;
}
