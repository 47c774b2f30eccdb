import { SetupError } from "../protocol/errors.js";
import { Located } from "./located.js";

/** A value, a spot in a file that could not be parsed, or the name of a variable. */
export type Place = Located | { readonly file: string; readonly line?: number; readonly column?: number } | string;

export interface Mistake {
  /** The place and the message, as the user is told them. */
  readonly text: string;
  /** What is wrong and how to mend it, without the place. */
  readonly message: string;
  /** Whether it is a fault of the machine, which may end with no change to the settings. */
  readonly passing: boolean;
}

/** Its message lists every mistake with its place. */
export class SettingsError extends SetupError {
  constructor(readonly mistakes: readonly Mistake[]) {
    const heading = mistakes.length > 1 ? [`The settings have ${mistakes.length} errors.`] : [];
    super([...heading, ...mistakes.map(({ text }) => text)].join("\n  "));
  }
}

const PASSING_CODES = /^(EMFILE|ENFILE|ENOMEM|ENOSPC|EDQUOT|EAGAIN|EBUSY|EIO|ESTALE|ETIMEDOUT)$/;

/** Whether an error, or its cause, is a fault of the machine that is worth another try. */
export function isPassingFault(error: unknown): boolean {
  if (error instanceof SettingsError) return error.mistakes.some(({ passing }) => passing);
  if (!(error instanceof Error)) return false;
  return PASSING_CODES.test(String((error as NodeJS.ErrnoException).code)) || isPassingFault(error.cause);
}

/** Collects what is wrong, so that the user sees all of it at once. */
export class Diagnostics {
  readonly #errors = new Map<string, Mistake>();
  readonly #notices = new Set<string>();

  get notices(): string[] {
    return [...this.#notices];
  }

  get mistakes(): Mistake[] {
    return [...this.#errors.values()];
  }

  get failed(): boolean {
    return this.#errors.size > 0;
  }

  error(where: Place | undefined, message: string, cause?: unknown): void {
    const text = placed(where, message);
    this.#errors.set(text, { text, message, passing: isPassingFault(cause) });
  }

  notice(where: Place | undefined, message: string): void {
    this.#notices.add(placed(where, message));
  }

  addAll(other: Diagnostics): void {
    for (const mistake of other.mistakes) this.#errors.set(mistake.text, mistake);
    for (const notice of other.#notices) this.#notices.add(notice);
  }

  toError(): SettingsError {
    return new SettingsError(this.mistakes);
  }
}

function placed(where: Place | undefined, message: string): string {
  if (where === undefined) return message;
  if (typeof where === "string") return `${where}: ${message}`;
  if (where instanceof Located) return `${where.place}: ${message}`;
  return `${[where.file, where.line, where.column].filter(Boolean).join(":")}: ${message}`;
}
