import type * as z from "zod";
import { isRecord } from "../json/parse-object.js";
import type { Diagnostics } from "./diagnostics.js";
import { Located } from "./located.js";
import { suggest } from "./spelling.js";
import type { Substitution } from "./substitution.js";
import type { Shape } from "./values.js";

export interface ReadContext {
  readonly diagnostics: Diagnostics;
  readonly substitution: Substitution;
  /** Whether `${…}` is filled in even where the value did not come from the file. */
  readonly alwaysFill?: boolean;
}

type Issue = z.core.$ZodIssue;

/** The checked members of an object. One that is wrong is left out, and has an error among the diagnostics. */
export type Fields<Of extends Shape> = { [Key in keyof Of]?: z.output<Of[Key]> };

function isWrongType(issues: readonly Issue[]): boolean {
  return issues.every(
    (issue) =>
      issue.path.length === 0 &&
      (issue.code === "invalid_type" || (issue.code === "invalid_union" && issue.errors.every(isWrongType))),
  );
}

function record(issue: Issue, parent: Located, diagnostics: Diagnostics): void {
  const given = parent.at(...issue.path);
  if (issue.code === "unrecognized_keys") {
    for (const key of issue.keys) diagnostics.error(given.at(key), `Gatehouse has no such key here. ${issue.message}`);
  } else if (issue.code === "invalid_union") {
    // The alternative of the same type as the value is the one that the user meant.
    const meant = issue.errors.find((issues) => !isWrongType(issues));
    if (!meant && issue.message !== "Invalid input") diagnostics.error(given, issue.message);
    else for (const inner of meant ?? issue.errors[0] ?? []) record(inner, given, diagnostics);
  } else {
    diagnostics.error(
      given,
      `${given.value === undefined ? "This key is missing." : "This value cannot be used."} ${issue.message}`,
    );
  }
}

/** Checks a value as it stands, with nothing filled in. */
export function check<Type extends z.ZodType>(
  type: Type,
  given: Located,
  diagnostics: Diagnostics,
): z.output<Type> | undefined {
  const result = type.safeParse(given.value);
  for (const issue of result.error?.issues ?? []) record(issue, given, diagnostics);
  return result.data;
}

export function readValue<Type extends z.ZodType>(
  type: Type,
  given: Located,
  context: ReadContext,
): z.output<Type> | undefined {
  const value = context.alwaysFill || given.origin.kind === "file" ? context.substitution.value(given) : given.value;
  if (value === undefined) return undefined;
  // Compose leaves a variable blank where it is not set, and that too must stop one server alone.
  const blank = context.substitution.blankIn(given);
  if (blank && !type.safeParse(value).success)
    return context.substitution.lack(
      given,
      `The variable ${blank} is empty. Give it a value, or write the value here.`,
    );
  return check(type, given.with(value), context.diagnostics);
}

/** Checks members one by one, so that a mistake in one hides nothing about the others. */
export function readFields<Of extends Shape>(
  shape: Of,
  members: ReadonlyMap<string, Located>,
  context: ReadContext,
): Fields<Of> {
  const fields = Object.entries(shape).map(([key, type]) => {
    const given = members.get(key);
    if (given) return [key, readValue(type, given, context)];
    return [key, type.def.type === "prefault" ? type.parse(undefined) : undefined];
  });
  return Object.fromEntries(fields);
}

/** The members of an object in which every key must be one of ours. */
export function strictMembers(
  shape: Shape,
  given: Located | ReadonlyMap<string, Located>,
  diagnostics: Diagnostics,
): Map<string, Located> {
  const keys = Object.keys(shape);
  if (given instanceof Located && !isRecord(given.value))
    diagnostics.error(given, `Write an object in braces. Its keys are: ${keys.join(", ")}.`);
  const members = new Map(given instanceof Located ? given.members() : given);
  for (const [key, member] of members) {
    if (keys.includes(key)) continue;
    diagnostics.error(member, `Gatehouse has no such key here. ${suggest(key, keys)}`);
    members.delete(key);
  }
  return members;
}
