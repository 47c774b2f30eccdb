import { printable } from "../protocol/errors.js";

const CLEAR_LINE = "\r\x1b[K";
/** Anything quicker needs no word. */
const QUIET_MS = 1000;

/** Puts `activity` on the terminal's last line, in the place of the one before. An empty one clears the line. */
export function showProgress(activity: string): void {
  const { stderr } = process;
  // The cursor goes back, so that a line of the log takes this one's place.
  if (stderr.isTTY) stderr.write(`${CLEAR_LINE}${printable(activity).slice(0, (stderr.columns || 80) - 1)}\r`);
}

/** Shows what is being waited for, and for how long, from the first second until `work` settles. */
export async function withProgress<Result>(activity: string, work: Promise<Result>): Promise<Result> {
  let seconds = 0;
  const timer = setInterval(() => showProgress(`${activity}… ${++seconds} s`), QUIET_MS).unref();
  try {
    return await work;
  } finally {
    clearInterval(timer);
    if (seconds > 0) showProgress("");
  }
}
