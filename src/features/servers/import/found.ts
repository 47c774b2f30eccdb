import { existsSync } from "node:fs";
import { companionsOf } from "../../../config/clients/places.js";
import { type Entry, translateServers } from "../../../config/clients/translate.js";
import { readIfPresent } from "../../../config/config-file.js";
import { Diagnostics } from "../../../config/diagnostics.js";
import { absolutePath, type Located, mapText } from "../../../config/located.js";
import type { Schema } from "../../../config/schema.js";
import { isSecretName } from "../../../config/secret-values.js";
import { entryPath } from "../../../config/servers.js";
import { asWritten } from "../../../config/substitution.js";
import { toggle } from "../../../config/values.js";
import { isRecord } from "../../../json/parse-object.js";
import { SetupError } from "../../../protocol/errors.js";
import type { Fields } from "../entries.js";
import { FILE_REFERENCE } from "../secret-files.js";
import type { ClientFile } from "./client-files.js";

/** A value that the client would ask its user for: VS Code's form, or Continue's. */
export const INPUT = /(?<!\$)\$\{(?:input:([\w.-]+)|\{ *(?:secrets|inputs)\.([\w./-]+) *\})\}/g;

export interface Input {
  readonly placeholder: string;
  readonly id: string;
  readonly description: string;
  readonly secret: boolean;
}

/** One server of one file, in a form that no longer depends on that file. */
export interface Found {
  readonly name: string;
  readonly clients: readonly string[];
  readonly fields: Fields;
  readonly isRemote: boolean;
  readonly disabled: boolean;
  readonly inputs: readonly Input[];
  /** Why it cannot be taken. */
  readonly leftOut: string | undefined;
}

/** Throws if the file, or another in which its client forbids things, cannot be read. */
export function findServers({ client, path }: ClientFile, schema: Schema): Found[] {
  const diagnostics = new Diagnostics();
  if (!existsSync(path)) throw new SetupError(`there is no file ${path}.`);
  const file = readIfPresent(path, diagnostics);
  if (diagnostics.failed) throw diagnostics.toError();
  if (!file) return [];
  const projects = [...file.at("projects").members()].filter(([, each]) => each.at("mcpServers").members().size > 0);
  // The user's own servers need not be read again for each project.
  const withoutUsers = file.with({ ...Object(file.value), mcpServers: undefined });
  return ["", ...projects.map(([folder]) => folder)].flatMap((project) => {
    const context = { schema, env: process.env, project, diagnostics: new Diagnostics() };
    const companions = companionsOf(file, context).flatMap((each) => readIfPresent(each, diagnostics) ?? []);
    if (diagnostics.failed) throw diagnostics.toError();
    const entries = translateServers(project === "" ? file : withoutUsers, companions, context) ?? [];
    if (entries.length === 0 && context.diagnostics.failed) throw context.diagnostics.toError();
    return entries
      .filter(({ written }) => project === "" || written.path[0] === "projects")
      .map((entry) => describe(entry, file, client));
  });
}

/** The entry's keys, with every path in them absolute. */
export function standalone({ members, project, written, isRemote }: Entry): Fields {
  const { folder } = written.origin;
  const isRelative = (path: unknown): path is string =>
    typeof path === "string" && path !== "" && !path.startsWith("${");
  const pathAt = (key: string): unknown => {
    const given = members.get(key);
    return given && isRelative(given.value) ? entryPath(given.value, given, project, new Diagnostics()) : given?.value;
  };
  const { type, served, ...given } = Object.fromEntries([...members].map(([key, { value }]) => [key, value]));
  const fields: Fields = {
    ...given,
    cwd: pathAt("cwd") || (project && !isRemote ? asWritten(project) : undefined),
    envFile: pathAt("envFile"),
  };
  if (isRecord(fields.sandbox))
    fields.sandbox = mapText(fields.sandbox, (path) => (isRelative(path) ? absolutePath(folder, path) : path));
  const isEmpty = (key: string, value: unknown): boolean =>
    value === undefined ||
    value === null ||
    (key !== "includeTools" && typeof value === "object" && Object.keys(value).length === 0);
  const kept = Object.fromEntries(Object.entries(fields).filter(([key, value]) => !isEmpty(key, value)));
  return mapText(kept, (text) => text.replace(FILE_REFERENCE, (_, path) => `\${file:${absolutePath(folder, path)}}`));
}

function describe(entry: Entry, file: Located, client: string): Found {
  const { disabled: written = false, ...fields } = standalone(entry);
  const disabled = toggle.safeParse(written).data !== false;
  const mistake = disabled ? undefined : entry.diagnostics.mistakes[0]?.message;
  const text = JSON.stringify(fields);
  return {
    name: entry.name,
    clients: [client],
    fields,
    isRemote: entry.isRemote,
    disabled,
    inputs: [...text.matchAll(INPUT)].map(([placeholder, id, name]) => inputOf(placeholder, id ?? name ?? "", file)),
    leftOut: entry.leftOut?.why ?? mistake ?? whyBound(fields, text, file),
  };
}

/** Why the entry means something only inside its file. */
function whyBound(fields: Fields, text: string, file: Located): string | undefined {
  if (["policy", "ask"].some((key) => file.members().has(key)))
    return "its file has a policy, which cannot come with one server. Serve that file with --config.";
  if (fields.sandboxEnabled)
    return `VS Code runs it in a sandbox. Add it by hand, with a "sandbox" that lists what it may use.`;
  const folder = /(?<!\$)\$\{workspace\w+\}/.exec(text)?.[0];
  return folder && `${folder} is whichever project is open. Add it with "gatehouse add" and a folder's path.`;
}

function inputOf(placeholder: string, id: string, file: Located): Input {
  const declared = [["inputs"], ["mcp", "inputs"], ["mcp.inputs"]].flatMap((path) => file.at(...path).value ?? []);
  const { description = id, password = false } = Object(
    declared.find((each) => Object(each).id === id) ?? { password: true },
  );
  return { placeholder, id, description: String(description), secret: password === true || isSecretName(id) };
}
