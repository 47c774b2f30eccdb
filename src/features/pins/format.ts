// What the owner is shown of pins. The page reads this too, so it imports nothing.

/** Each `definition` is a JSON object's text, which keeps the digits of its numbers. */
export interface Pin {
  readonly name: string;
  readonly definition: string;
}

/** A tool that is withheld. `pinned` is missing for a new one. */
export interface ToolChange extends Pin {
  readonly pinned: string | undefined;
}

export interface PinReport {
  readonly server: string;
  readonly changes: readonly ToolChange[];
  readonly digest: string;
  /** Why the changes are only those that callers' lists have shown, if they are. */
  readonly problem: string | undefined;
}
