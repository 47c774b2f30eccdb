/** What the supervisor needs to know of one kind of tunnel engine. */
export interface Driver {
  readonly program: string;
  /** Where an installation puts the program without adding it to the PATH. */
  readonly offPath?: string | undefined;
  /** How to get the program, for when it is missing. */
  readonly installation: string;
  /** The variables that the engine gets, beside those that any program needs. */
  readonly env: Readonly<Record<string, string | undefined>>;
  /** Where the engine puts the caller's address. An engine that must lead to `--port` has none that can be believed. */
  readonly callerHeader: string | undefined;
  /** The longest pause between attempts while the network is away. */
  readonly maxBackoffMs: number;
  /** `port` is the loopback port that the engine should lead to. */
  args(port: number): string[];
  /** Follows one run's output, and calls `ready` with the public URL. Returning ends a run that is getting nowhere. */
  follow(lines: AsyncIterable<string>, ready: (url: string) => void, ended: AbortSignal): Promise<void>;
  /** Whether the present run still answers. It is for an engine whose restart costs more than a pause. */
  responds?(): Promise<boolean>;
  /** A line that is not shown, but says that a lost link is back. */
  readonly reconnected?: RegExp;
  /** The lines of the output that may be kept and shown. */
  shown?(line: string): string | undefined;
  /** Output that shows a cause which only the owner can remove. */
  readonly mistakes: readonly Remedy[];
  /** Output that shows a cause which may pass by itself. */
  readonly hindrances?: readonly Remedy[];
}

export type Remedy = readonly [symptom: RegExp, advice: string];
