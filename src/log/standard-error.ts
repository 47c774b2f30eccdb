import { constants, openSync, writeSync } from "node:fs";
import { Writable } from "node:stream";
import { isatty } from "node:tty";

const RETRY_MS = 10;
/** The first is standard error itself, on Linux. After `su` it cannot be opened, and the second still can. */
const TERMINALS = ["/proc/self/fd/2", "/dev/tty"];

let stream: Writable | undefined;

/**
 * Standard error, as a stream that never blocks. Node's own does not block on a pipe, but on a terminal it does, so
 * Ctrl-S would stop the whole process.
 */
export function standardError(): Writable {
  stream ??= (isatty(2) && openTerminal()) || process.stderr;
  return stream;
}

/** The descriptor is one of our own, because the shell shares the flags of the one that we inherited. */
function openTerminal(): Writable | undefined {
  for (const path of TERMINALS) {
    try {
      const descriptor = openSync(path, constants.O_WRONLY | constants.O_NONBLOCK | constants.O_NOCTTY);
      return new Writable({ write: (bytes, _encoding, done) => writeAll(descriptor, bytes, done) });
    } catch {}
  }
  return undefined;
}

function writeAll(descriptor: number, bytes: Buffer, done: () => void): void {
  try {
    const rest = writeUntilFull(descriptor, bytes);
    if (rest.length > 0) return void setTimeout(writeAll, RETRY_MS, descriptor, rest, done).unref();
  } catch {
    // The terminal has closed, and there is nowhere to say so.
  }
  done();
}

/** Writes to a descriptor that does not block, and gives the bytes that it has no room for. */
export function writeUntilFull(descriptor: number, bytes: Buffer): Buffer {
  let written = 0;
  try {
    while (written < bytes.length) written += writeSync(descriptor, bytes, written);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
  }
  return bytes.subarray(written);
}
