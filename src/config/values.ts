import * as z from "zod";
import { suggest } from "./spelling.js";
import { parseBytes, parseDuration } from "./units.js";

// The kinds of value that a setting can have. Each also takes text, which is all that a flag or a variable holds.
// No message repeats the value, because any value may be a secret in the wrong place.

/** Node's timers fire at once when they are set for more than 24.8 days. */
const LONGEST_DURATION = "24d";

const TRUTH = new Map([
  ...["true", "1", "yes", "on"].map((word) => [word, true] as const),
  ...["false", "0", "no", "off"].map((word) => [word, false] as const),
]);

function reading<In, Out>(
  base: z.ZodType<In, In>,
  read: (value: In) => Out | undefined,
  error: string,
): z.ZodType<Out, In> {
  return base.transform((value, context) => {
    const result = read(value);
    if (result !== undefined) return result;
    context.issues.push({ code: "custom", message: error, input: value });
    return z.NEVER;
  });
}

function within(value: number | undefined, least: number, most: number): number | undefined {
  return value !== undefined && value >= least && value <= most ? value : undefined;
}

function numberOrText<Out>(read: (text: string) => Out | undefined, error: string): z.ZodType<Out, number | string> {
  return reading(z.union([z.number(), z.string()], { error }), (value) => read(String(value).trim()), error);
}

export function textAs<Out>(read: (text: string) => Out | undefined, error: string): z.ZodType<Out, string> {
  return reading(z.string({ error }), read, error);
}

export function matching(pattern: RegExp, error: string): z.ZodType<string, string> {
  return textAs((value) => (pattern.test(value) ? value : undefined), error);
}

// A stray space is refused, since a deny rule for "ci " would quietly never match.
export const text = matching(
  /^(?!\s)\P{Cc}+(?<!\s)$/u,
  "Write text that is not empty, with no space at either end and no control character (in JSON, \\\\ is a backslash).",
);

const WORD_ERROR = "Write text in quotes, with no NUL character.";

/** An argument or a variable's value. A fraction is refused, because 1.10 would reach the server as 1.1. */
export const word = reading(
  z.union([z.string(), z.number(), z.boolean()], { error: WORD_ERROR }),
  (value) =>
    (typeof value === "number" ? Number.isSafeInteger(value) : !String(value).includes("\0"))
      ? String(value)
      : undefined,
  WORD_ERROR,
);

const TOGGLE_ERROR = "Write true or false.";

export const toggle = reading(
  z.union([z.boolean(), z.string()], { error: TOGGLE_ERROR }),
  (value) => TRUTH.get(String(value).trim().toLowerCase()),
  TOGGLE_ERROR,
);

export function count(least: number, most?: number): z.ZodType<number, number | string> {
  return numberOrText(
    (digits) => (/^\d+$/.test(digits) ? within(Number(digits), least, most ?? Number.MAX_SAFE_INTEGER) : undefined),
    most === undefined ? `Write a whole number, ${least} or more.` : `Write a whole number from ${least} to ${most}.`,
  );
}

export function duration(least: "0" | "1ms" = "1ms"): z.ZodType<number, number | string> {
  return numberOrText(
    (value) => within(parseDuration(value), parseDuration(least) ?? 0, parseDuration(LONGEST_DURATION) ?? 0),
    `Write a time with its unit, such as 500ms, 30s, 5m or 12h, from ${least} to ${LONGEST_DURATION}.`,
  );
}

export function size(most = "64GiB"): z.ZodType<number, number | string> {
  return numberOrText(
    (value) => within(parseBytes(value), 1, parseBytes(most) ?? 0),
    `Write a size such as 65536, 500kB or 32MiB, above zero and at most ${most}.`,
  );
}

export function choice<const Word extends string>(...words: Word[]): z.ZodType<Word, Word> {
  return z.enum(words, { error: `Write one of: ${words.join(", ")}.` }) as z.ZodType<Word, Word>;
}

/** One value or a list of them. `ifEmpty` is the error for an empty list, where that would be a mistake. */
export function oneOrMore<Out, In>(item: z.ZodType<Out, In>, ifEmpty?: string): z.ZodType<Out[], In | readonly In[]> {
  const list = ifEmpty ? z.array(item).min(1, ifEmpty) : z.array(item);
  return z.union([item.transform((one) => [one]), list]);
}

export function group<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const keys = Object.keys(shape);
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? suggest(issue.keys.length === 1 ? String(issue.keys[0]) : "", keys)
        : `Write an object in braces. Its keys are: ${keys.join(", ")}.`,
  });
}

/** What there is to know of a setting, beside its type and description. */
export interface Usage {
  /** The flag's placeholder, or true for a switch. A setting without it has no flag and no variable. */
  readonly flag?: string | true;
  readonly repeatable?: true;
  /** What holds when a setting with no fixed default is left out. */
  readonly otherwise?: string;
  /** Whether a reload applies it. Left out, a top-level key waits for a restart and a limit does not. */
  readonly reload?: boolean;
  /** For a key of a server's entry: it is about the process, so a remote server does not have it. */
  readonly local?: true;
  /** Setting it puts a tunnel in front of the listener. */
  readonly tunnels?: true;
  /** For a key that other programs have too: whether a value is meant for the gateway. */
  readonly isOurs?: (value: unknown) => boolean;
}

/** One setting, as help and the reference page show it. */
export interface Description extends Usage {
  readonly key: string;
  readonly description: string;
  readonly fallback: string | undefined;
}

export type Shape = Readonly<Record<string, z.ZodType>>;

const USAGE = new WeakMap<z.ZodType, Usage>();

export function setting<Type extends z.ZodType>(type: Type, description: string, usage: Usage = {}): Type {
  const described = type.describe(description);
  USAGE.set(described, usage);
  return described;
}

export function usageOf(type: z.ZodType | undefined): Usage {
  return (type && USAGE.get(type)) ?? {};
}

export function describeKeys(shape: Shape): Description[] {
  return Object.entries(shape).map(([key, type]) => {
    const usage = usageOf(type);
    const fallback = type instanceof z.ZodPrefault ? String(type.def.defaultValue) : usage.otherwise;
    return { ...usage, key, description: type.description ?? "", fallback };
  });
}

/** The settings that a shape stands for, once it is checked. */
export type Checked<Shape extends z.ZodRawShape> = Readonly<z.output<z.ZodObject<Shape>>>;

/** The same, as a program may write them. */
export type Written<Shape extends z.ZodRawShape> = z.input<z.ZodObject<Shape>>;
