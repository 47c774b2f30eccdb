import { adoptTree, endTree } from "../../platform/process-tree.js";
import { quote } from "../../protocol/errors.js";
import { OUTPUT_LINE_BYTES, type ServerOutput } from "../server-output.js";
import type { Ending, Outgoing, Receiver, Transport } from "../transport.js";
import type { Spawn } from "./confinement.js";
import type { Launch, ServerProcess } from "./launcher.js";
import { LineReader } from "./line-reader.js";
import { LineWriter } from "./line-writer.js";

/** Exit and the end of output come in either order, and a grandchild may hold the pipes open for ever. */
const SETTLE_MS = 200;

export interface StdioOptions {
  readonly spawn: Spawn;
  readonly launch: Launch;
  readonly maxLineBytes: () => number;
  readonly output: ServerOutput;
}

/** One process of a server: lines in, lines out, and one way to end. */
export class StdioTransport implements Transport {
  usable = true;
  readonly #child: ServerProcess;
  readonly #receiver: Receiver;
  readonly #stderr: LineReader;
  readonly #stdin: LineWriter | undefined;
  #settling: NodeJS.Timeout | undefined;
  #gone: Promise<void> | undefined;

  constructor({ spawn, launch, maxLineBytes, output }: StdioOptions, receiver: Receiver) {
    this.#receiver = receiver;
    const child = spawn(launch);
    this.#child = child;
    adoptTree(child);

    const stdout = new LineReader(maxLineBytes, {
      line: (bytes) => this.#gone ?? receiver.message(output.masker.mask(bytes)),
      overflow: () =>
        this.close({ cause: "overflow", description: `wrote a line of more than ${maxLineBytes()} bytes` }),
    });
    const keep = (bytes: string): void => output.stderr(bytes);
    this.#stderr = new LineReader(() => OUTPUT_LINE_BYTES + output.masker.reach, { line: keep, overflow: keep });

    child.on("error", ({ code }: NodeJS.ErrnoException) =>
      this.close({
        cause: "spawn",
        description: `needs the command ${quote(launch.server.command)}, which could not be run (${code})`,
      }),
    );
    child.on("exit", () => this.#endSoon("exited"));
    child.on("close", () => this.#endNow("exited"));
    // Without a free file descriptor there are no pipes, only the error above.
    if (!child.stdin) return;
    this.#stdin = new LineWriter(child.stdin);
    child.stdin.on("error", () => this.#endSoon("closed its input"));
    child.stderr.on("data", (chunk: Buffer) => this.#stderr.push(chunk));
    child.stdout.on("data", (chunk: Buffer) => stdout.push(chunk));
    child.stdout.on("end", () => {
      stdout.end();
      this.#endSoon("closed its output");
    });
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  get outdated(): boolean {
    return this.#child.isOutdated?.() ?? false;
  }

  get backlog(): number {
    return this.#stdin?.backlog ?? 0;
  }

  send(line: string, outgoing?: Outgoing): void {
    if (this.usable) this.#stdin?.write(line, outgoing?.call !== undefined);
  }

  /** Ends the process and all that it started. */
  close(ending: Ending): Promise<void> {
    if (this.#gone) return this.#gone;
    this.usable = false;
    clearTimeout(this.#settling);
    const child = this.#child;
    this.#gone = endTree(child, ending.cause === "stop", () => this.#stdin?.end()).then(() => {
      for (const pipe of child.stdio ?? []) pipe?.destroy();
    });
    this.#stderr.end();
    this.#receiver.ended(ending);
    return this.#gone;
  }

  #endSoon(symptom: string): void {
    if (!this.usable) return;
    this.usable = false;
    this.#settling = setTimeout(() => this.#endNow(symptom), SETTLE_MS);
  }

  #endNow(symptom: string): void {
    const { exitCode, signalCode } = this.#child;
    const exit = signalCode ? `was ended by ${signalCode}` : `exited with code ${exitCode}`;
    void this.close({ cause: "exit", description: exitCode === null && signalCode === null ? symptom : exit });
  }
}
