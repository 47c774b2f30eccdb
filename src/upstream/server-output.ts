import { BYTES } from "../json/json-text.js";
import type { Log } from "../protocol/log.js";
import { Masker } from "./masker.js";

export const OUTPUT_LINE_BYTES = 4096;
const LINES_PER_SECOND = 200;
const KEPT_LINES = 20;
/** How Python's SDK begins the hundred lines that it writes about a method that it does not know. */
const COMPLAINT = /Failed to validate request|validation errors? for ClientRequest|Exception Group Traceback/;

/** Takes what a server writes for people to the operator's log, at a rate that a flood cannot raise. */
export class ServerOutput {
  /** Set by whoever gives the server its secrets. */
  masker = Masker.NONE;
  #recent: string[] = [];
  #probing = false;
  /** The recent lines as they were when the server began to complain of the probe. */
  #beforeComplaint: string[] | undefined;
  #secondEndsAt = 0;
  #linesThisSecond = 0;

  constructor(readonly log: Log) {}

  get lastStderr(): string[] {
    return this.#recent.map((bytes) => this.#readable(bytes));
  }

  stderr(bytes: string): void {
    if (bytes === "") return;
    if (this.#probing && !this.#beforeComplaint && COMPLAINT.test(bytes)) this.#beforeComplaint = [...this.#recent];
    if (this.#recent.push(bytes) > KEPT_LINES) this.#recent.shift();
    this.record(this.#beforeComplaint ? "debug" : "info", "stderr", bytes);
  }

  /** Until the function that this gives is called, a complaint is the gateway's doing and is logged only for debugging. */
  probing(): (succeeded: boolean) => void {
    this.#probing = true;
    // Stderr is another pipe, which may be read after the answer.
    return (succeeded) =>
      void setImmediate(() => {
        if (succeeded) this.#recent = this.#beforeComplaint ?? this.#recent;
        this.#probing = false;
        this.#beforeComplaint = undefined;
        this.#secondEndsAt = 0;
      });
  }

  /** The server's text is a field, never the message, so that it cannot pose as the gateway's. */
  record(level: "debug" | "info" | "warn", what: string, bytes: string): void {
    const now = performance.now();
    if (now >= this.#secondEndsAt) {
      this.#secondEndsAt = now + 1000;
      this.#linesThisSecond = 0;
    }
    if (++this.#linesThisSecond <= LINES_PER_SECOND) this.log[level]({ line: this.#readable(bytes) }, what);
    else if (this.#linesThisSecond === LINES_PER_SECOND + 1 && !this.#beforeComplaint)
      this.log.warn({}, "the server floods its output, so lines are left out");
  }

  #readable(bytes: string): string {
    return Buffer.from(this.masker.maskLine(bytes, OUTPUT_LINE_BYTES), BYTES).toString();
  }
}
