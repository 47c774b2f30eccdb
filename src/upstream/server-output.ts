import { BYTES } from "../json/json-text.js";
import type { Log } from "../protocol/log.js";
import { Masker } from "./masker.js";

export const OUTPUT_LINE_BYTES = 4096;
const LINES_PER_SECOND = 200;
const KEPT_LINES = 20;

/** Takes what a server writes for people to the operator's log, at a rate that a flood cannot raise. */
export class ServerOutput {
  /** Set by whoever gives the server its secrets. */
  masker = Masker.NONE;
  readonly #recent: string[] = [];
  #secondEndsAt = 0;
  #linesThisSecond = 0;

  constructor(readonly log: Log) {}

  get lastStderr(): string[] {
    return this.#recent.map((bytes) => this.#readable(bytes));
  }

  stderr(bytes: string): void {
    if (bytes === "") return;
    if (this.#recent.push(bytes) > KEPT_LINES) this.#recent.shift();
    this.record("info", "stderr", bytes);
  }

  /** The server's text is a field, never the message, so that it cannot pose as the gateway's. */
  record(level: "debug" | "info" | "warn", what: string, bytes: string): void {
    const now = performance.now();
    if (now >= this.#secondEndsAt) {
      this.#secondEndsAt = now + 1000;
      this.#linesThisSecond = 0;
    }
    if (++this.#linesThisSecond <= LINES_PER_SECOND) this.log[level]({ line: this.#readable(bytes) }, what);
    else if (this.#linesThisSecond === LINES_PER_SECOND + 1)
      this.log.warn({}, "the server floods its output, so lines are left out");
  }

  #readable(bytes: string): string {
    return Buffer.from(this.masker.maskLine(bytes, OUTPUT_LINE_BYTES), BYTES).toString();
  }
}
