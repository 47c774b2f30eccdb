import { readText } from "../../../config/config-file.js";
import { asWritten } from "../../../config/substitution.js";
import { prefixesOf, SEPARATOR } from "../../../gateway/palette/names.js";
import { compileGlob } from "../../../gateway/policy/glob.js";
import { isRecord } from "../../../json/parse-object.js";
import type { Fields } from "../entries.js";
import { FILE_REFERENCE } from "../secret-files.js";
import { type Found, INPUT } from "./found.js";

// Which entries are copies of one server, and what they forbid between them.

export type Named = Pick<Found, "name" | "fields">;

/** What an entry starts or reaches, and with which keys. */
interface Launch {
  /** Each value, by where it stands in the entry. */
  readonly values: ReadonlyMap<string, string>;
  /** The same as one text, which is quick to compare. */
  readonly text: string;
  readonly hasInputs: boolean;
}

/** Each entry is compared with every other, and its launch takes its secret files to be read. */
const LAUNCHES = new WeakMap<Fields, Launch>();

function launchOf(fields: Fields): Launch {
  const known = LAUNCHES.get(fields);
  if (known) return known;
  const { command, args, env, cwd, envFile, url } = fields;
  const headers = Object.entries(Object(fields.headers)).map(([name, value]) => [name.toLowerCase(), value]);
  const values = valuesIn({ command, args, env, cwd, envFile, url, headers: Object.fromEntries(headers) }).sort();
  const hasInputs = values.some(([, value]) => value.search(INPUT) >= 0);
  const launch = { values: new Map(values), text: JSON.stringify(values), hasInputs };
  LAUNCHES.set(fields, launch);
  return launch;
}

function valuesIn(value: unknown, place = ""): [place: string, value: string][] {
  if (value === undefined) return [];
  if (typeof value !== "object" || value === null) return [[place, normalized(String(value))]];
  return Object.entries(value).flatMap(([key, member]) => valuesIn(member, `${place}/${key}`));
}

/** Clients spell the same value in different ways. */
function normalized(text: string): string {
  return text
    .replace(/(?<!\$)\$\{(?:env:)?(\w+)(?::-)?\}/g, (_, name) => `\${${name}}`)
    .replace(/(?<!\$)\$\{(?:env:)?(\w+):-([^{}]+)\}/g, (_, name, fallback) =>
      process.env[name] ? `\${${name}}` : fallback,
    )
    .replace(FILE_REFERENCE, (whole, path) => contentOf(path) ?? whole);
}

function contentOf(file: string): string | undefined {
  try {
    return asWritten(readText(file).replace(/\r?\n$/, ""));
  } catch {
    return undefined;
  }
}

/** Whether `text` is `pattern` with something in the place of each value that is to be asked for. */
function fills(text: string, pattern: string): boolean {
  return text === pattern || (pattern.search(INPUT) >= 0 && compileGlob(pattern.replace(INPUT, "*"))(text));
}

/** Between entries of one name, a value that is to be asked for may be anything. */
export function isSameServer(one: Named, other: Named): boolean {
  const [a, b] = [launchOf(one.fields), launchOf(other.fields)];
  if (a.text === b.text) return true;
  if (!(a.hasInputs || b.hasInputs) || a.values.size !== b.values.size) return false;
  const stem = (name: string): string => name.replace(/-\d+$/, "");
  return (
    stem(one.name) === stem(other.name) &&
    [...a.values].every(([place, value]) => {
      const counterpart = b.values.get(place);
      return counterpart !== undefined && (fills(value, counterpart) || fills(counterpart, value));
    })
  );
}

/** A list may name a tool as `/mcp` shows it, which would match nothing once the server has another name. */
function toolList({ name, fields }: Named, key: string): string[] | undefined {
  if (fields[key] === undefined) return undefined;
  const start = prefixesOf([{ name, prefix: fields.prefix as string | undefined }]).get(name) + SEPARATOR;
  return [fields[key]]
    .flat()
    .map(String)
    .flatMap((tool) => (tool.startsWith(start) ? [tool, tool.slice(start.length)] : [tool]));
}

/** Those of the names and patterns that `patterns` cover. */
function within(names: readonly string[], patterns: readonly string[]): string[] {
  return names.filter((name) => patterns.some((pattern) => compileGlob(pattern)(name)));
}

function intersection(one: readonly string[], other: readonly string[]): string[] {
  return [...new Set([...within(one, other), ...within(other, one)])];
}

export interface Tightening {
  /** Takes the place of the saved list. */
  readonly includeTools: string[] | undefined;
  /** Goes after the saved list. */
  readonly excludeTools: string[];
}

/** What a saved server needs in order to forbid all that a copy of it does. Undefined if it already does. */
export function tightening(saved: Named, copy: Named): Tightening | undefined {
  const [included, limit] = [saved, copy].map((each) => toolList(each, "includeTools"));
  const [excluded = [], forbidden = []] = [saved, copy].map((each) => toolList(each, "excludeTools"));
  const isNarrower = limit && (!included || within(included, limit).length < included.length);
  const includeTools = isNarrower ? intersection(included ?? limit, limit) : undefined;
  const hidden = within(forbidden, excluded);
  const excludeTools = forbidden.filter((name) => !hidden.includes(name));
  return includeTools || excludeTools.length > 0 ? { includeTools, excludeTools } : undefined;
}

function merged(copies: readonly Found[]): Found {
  // A copy that is switched off still has its client's keys, and one with its values spares a question.
  const live = copies.filter(({ disabled }) => !disabled).sort((a, b) => a.inputs.length - b.inputs.length);
  const first = live[0] ?? (copies[0] as Found);
  const included = copies.map((copy) => toolList(copy, "includeTools")).filter((list) => list !== undefined);
  const excluded = new Set(copies.flatMap((copy) => toolList(copy, "excludeTools") ?? []));
  const sandboxes = live.map(({ fields }) => fields.sandbox);
  const fields = {
    ...Object.assign({}, ...live.map((copy) => copy.fields), first.fields),
    sandbox: sandboxes.find(isRecord) ?? (sandboxes.every((each) => each === sandboxes[0]) ? sandboxes[0] : undefined),
    includeTools: included.length > 0 ? included.reduce(intersection) : undefined,
    excludeTools: excluded.size > 0 ? [...excluded] : undefined,
  };
  const off = copies.find(({ disabled }) => disabled);
  return {
    ...first,
    fields: off ? { ...fields, disabled: true } : fields,
    name: (copies[0] as Found).name,
    clients: [...new Set(copies.flatMap(({ clients }) => clients))],
    leftOut: copies.find(({ leftOut }) => leftOut)?.leftOut,
  };
}

/** Each server once, with the restrictions of every copy. */
export function mergeCopies(all: readonly Found[]): Found[] {
  const groups: Found[][] = [];
  for (const found of all) {
    const hasLaunch = "command" in found.fields || "url" in found.fields;
    const group = hasLaunch && groups.find((copies) => copies.every((copy) => isSameServer(copy, found)));
    if (group) group.push(found);
    else groups.push([found]);
  }
  return groups.map(merged);
}
