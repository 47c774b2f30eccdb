import { readText } from "../../../config/config-file.js";
import { mapText } from "../../../config/located.js";
import { asWritten } from "../../../config/substitution.js";
import { prefixesOf, SEPARATOR } from "../../../gateway/palette/names.js";
import { compileGlob } from "../../../gateway/policy/glob.js";
import { isRecord } from "../../../json/parse-object.js";
import type { Fields } from "../entries.js";
import { FILE_REFERENCE } from "../secret-files.js";
import { type Found, INPUT } from "./found.js";

// Which entries are copies of one server, and what they forbid between them.

export type Named = Pick<Found, "name" | "fields">;

/** Each entry is compared with every other, and its launch takes its secret files to be read. */
const LAUNCHES = new WeakMap<Fields, unknown>();

/** What an entry starts or reaches, and with which keys. Clients spell the same value in different ways. */
function launchOf({ command, args, env, cwd, envFile, url, headers }: Fields): unknown {
  const lowerCase = Object.entries(Object(headers)).map(([name, value]) => [name.toLowerCase(), value]);
  return mapText(
    {
      command,
      args,
      env,
      cwd,
      envFile,
      url,
      headers: lowerCase.length > 0 ? Object.fromEntries(lowerCase) : undefined,
    },
    (text) =>
      text
        .replace(/(?<!\$)\$\{(?:env:)?(\w+)(?::-)?\}/g, (_, name) => `\${${name}}`)
        .replace(/(?<!\$)\$\{(?:env:)?(\w+):-([^{}]+)\}/g, (_, name, fallback) =>
          process.env[name] ? `\${${name}}` : fallback,
        )
        .replace(FILE_REFERENCE, (whole, path) => contentOf(path) ?? whole),
  );
}

function contentOf(file: string): string | undefined {
  try {
    return asWritten(readText(file).replace(/\r?\n$/, ""));
  } catch {
    return undefined;
  }
}

/** With `loosely`, a value that is to be asked for may be anything. */
function isSame(one: unknown, other: unknown, loosely: boolean): boolean {
  if (Array.isArray(one) || isRecord(one) || Array.isArray(other) || isRecord(other)) {
    const keys = new Set([one, other].flatMap((value) => Object.keys(Object(value))));
    return [...keys].every((key) => isSame(Object(one)[key], Object(other)[key], loosely));
  }
  if (one === undefined || other === undefined) return one === other;
  const covers = (pattern: string, text: string): boolean =>
    pattern.search(INPUT) >= 0 && compileGlob(pattern.replace(INPUT, "*"))(text);
  const [a, b] = [String(one), String(other)];
  return a === b || (loosely && (covers(a, b) || covers(b, a)));
}

export function isSameServer(one: Named, other: Named): boolean {
  const stem = (name: string): string => name.replace(/-\d+$/, "");
  for (const { fields } of [one, other]) if (!LAUNCHES.has(fields)) LAUNCHES.set(fields, launchOf(fields));
  return isSame(LAUNCHES.get(one.fields), LAUNCHES.get(other.fields), stem(one.name) === stem(other.name));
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
