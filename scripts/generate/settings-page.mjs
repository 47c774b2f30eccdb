import { readFileSync } from "node:fs";
import { SCHEMA } from "../../src/app/features.ts";
import { flagOf, variableOf } from "../../src/config/names.ts";
import { topicsOf } from "../../src/config/topics.ts";
import { describeKeys } from "../../src/config/values.ts";
import { code, table } from "./markdown.mjs";

/** Descriptions are plain text for --help. Here, what a user would type is set as code. */
const prose = (text = "") =>
  text.replace(
    /GATEHOUSE_\w+|_meta\S+\]|http:\S*[^\s.]|~\/\.\w+|\/mcp\b|\b[a-z]+[A-Z]\w+(=\d+|\.\w+)?|introspection\.\w+/g,
    code,
  );

const fallbackOf = ({ fallback, otherwise }) => (fallback && !otherwise ? code(fallback) : prose(otherwise));

function flagSections() {
  const topics = topicsOf(SCHEMA.flags.map(({ key }) => key));
  const settingOf = (name) => SCHEMA.flags.find(({ key }) => key === name);
  return topics.flatMap(({ title, keys }) => [`### ${title}`, flagTable(keys.map(settingOf))]);
}

function flagTable(settings) {
  const rows = settings.map((setting) => {
    const { key, flag, repeatable, description } = setting;
    const usage = code(flag === true ? flagOf(key) : `${flagOf(key)} ${flag}`);
    const meaning = prose(description) + (repeatable ? " Repeatable." : "");
    return [usage, code(variableOf(key)), key === "config" ? "" : code(key), fallbackOf(setting), meaning];
  });
  return table(["flag", "variable", "key", "default", "meaning"], rows);
}

function limitTable() {
  const rows = describeKeys(SCHEMA.limits).map((limit) => [
    code(limit.key),
    code(variableOf("limits", limit.key)),
    fallbackOf(limit),
    prose(limit.description),
  ]);
  return table(["limit", "variable", "default", "meaning"], rows);
}

function keyTable({ shape }, keep = () => true) {
  const row = (setting) => [
    code(setting.key),
    shape[setting.key].safeParse(undefined).success ? fallbackOf(setting) : "required",
    prose(setting.description),
  ];
  return table(["key", "default", "meaning"], describeKeys(shape).filter(keep).map(row));
}

const HEADINGS = {
  mcpServers: ["### A server"],
  issuer: ["### An issuer", "In the file, an issuer is a URL or an object with these keys."],
  policy: [
    "### A policy rule",
    "A rule needs at least one of `tools`, `prompts` and `resources`, and matches nothing of a kind that it leaves out.",
  ],
};

/** The objects that a value may be, or may hold in a list or by name. */
function groupsIn({ def }) {
  if (def.shape) return [def];
  return [def.innerType, def.element, def.valueType, def.in, ...(def.options ?? [])].filter(Boolean).flatMap(groupsIn);
}

/** A section for each object among the settings, however deep it lies. */
function groupSections({ shape }, seen) {
  return Object.entries(shape).flatMap(([key, type]) =>
    groupsIn(type).flatMap((group) => {
      if (seen.has(group.shape)) return [];
      seen.add(group.shape);
      if (group.shape.url && key === "mcpServers") return remoteSection(seen);
      return [...(HEADINGS[key] ?? [`### ${code(key)}`]), keyTable(group), ...groupSections(group, seen)];
    }),
  );
}

function remoteSection(seen) {
  const lacking = Object.keys(SCHEMA.server)
    .filter((key) => !SCHEMA.remote.shape[key])
    .map(code)
    .join(", ");
  const intro = `It has these keys, and those of a server except ${lacking}.`;
  return [
    "### A remote server",
    intro,
    keyTable({ shape: SCHEMA.remote.keys }),
    ...groupSections({ shape: SCHEMA.remote.keys }, seen),
  ];
}

export function settingsPage() {
  const variables = Object.entries(SCHEMA.variables).map(([name, meaning]) => [code(name), prose(meaning)]);
  const blocks = [
    "<!-- Generated from src/config, each feature's settings.ts and scripts/generate/rules.md by `npm run generate`. Make changes there. -->",
    "# Settings",
    "This page lists every flag, variable and key, and then [how values are written](#writing-values) and the exact rules.",
    "## Flags",
    ...flagSections(),
    "## Variables with no flag",
    table(["variable", "meaning"], variables),
    "## Limits",
    "Set one with `--limit name=value`, with its variable, or under `limits` in the file.",
    limitTable(),
    "## Keys with no flag",
    keyTable({ shape: SCHEMA.file }, ({ flag }) => !flag),
    ...groupSections({ shape: SCHEMA.file }, new Set([SCHEMA.file.limits.unwrap().shape])),
    readFileSync(new URL("rules.md", import.meta.url), "utf8").trimEnd(),
  ];
  return `${blocks.join("\n\n")}\n`;
}
