import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import type { JSONScanner, Node, ParseError } from "jsonc-parser";
import { isRecord } from "../json/parse-object.js";
import { messageOf, SetupError } from "../protocol/errors.js";
import type { Diagnostics, Place } from "./diagnostics.js";
import { lazyPackage } from "./lazy-package.js";
import { formatPath, Located, type Origin, type Path } from "./located.js";

const loadJsonc = lazyPackage<typeof import("jsonc-parser")>("jsonc-parser");
const loadToml = lazyPackage<typeof import("smol-toml")>("smol-toml");
const loadYaml = lazyPackage<typeof import("yaml")>("yaml");

/** The parsers, and all that reads their result, call themselves for each level. */
const MOST_NESTING = 500;
const BLANK_OR_COMMENT = /^\s*((\/\/|#).*\s*)?$/;
const TOO_DEEP = `The file is nested more than ${MOST_NESTING} levels deep. Remove the part that is.`;
const ODD_CHARACTER = "Use plain spaces and straight quotes.";
const RESERVED = "The name __proto__ is reserved. Choose another.";
const CODE_FENCE = "Remove the ``` lines that were copied with it.";

const SYNTAX_REMEDIES: Readonly<Record<string, string>> = {
  CodeFence: CODE_FENCE,
  InvalidSymbol: "Put keys and text in straight double quotes, write numbers in digits, and start comments with //.",
  InvalidEscapeCharacter: "Write each backslash twice, or use forward slashes in paths.",
  InvalidUnicode: "Write each backslash twice, or use forward slashes in paths.",
  InvalidCharacter: "Write a tab inside quotes as \\t.",
  UnexpectedEndOfString: "Close the quote on the same line.",
  UnexpectedEndOfComment: "Close the comment with */.",
  CommaExpected: "Put a comma before this.",
  ColonExpected: "Put a colon after the key.",
  CloseBraceExpected: "A closing } is missing.",
  CloseBracketExpected: "A closing ] is missing.",
  EndOfFileExpected: "The file goes on after its object has closed. Check the braces.",
};

/** Throws an error that names the file and the remedy. Its cause is the system's error. */
export function readText(file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (cause) {
    const problem =
      cause instanceof TypeError
        ? `${file} is not UTF-8 text. Save it as UTF-8.`
        : `Cannot read ${file} (${messageOf(cause)}). Check the path and its permissions.`;
    throw new SetupError(problem, { cause });
  }
}

export function readOrReport(file: string, namedAt: Place | undefined, diagnostics: Diagnostics): string | undefined {
  try {
    return readText(file);
  } catch (error) {
    return void diagnostics.error(namedAt, messageOf(error), error);
  }
}

/** For a client's file that may be missing or blank. One that cannot be read is an error, since it may forbid something. */
export function readIfPresent(file: string, diagnostics: Diagnostics): Located | undefined {
  try {
    const text = readText(file);
    return text.split("\n").every((line) => BLANK_OR_COMMENT.test(line))
      ? undefined
      : parseConfigFile(file, text, diagnostics);
  } catch (error) {
    const isMissing = ["ENOENT", "ENOTDIR"].includes(Object(Object(error).cause).code);
    return isMissing ? undefined : void diagnostics.error(undefined, messageOf(error), error);
  }
}

export function formatOf(file: string, text: string): "json" | "toml" | "yaml" {
  if (/^\s*[{/]/.test(text)) return "json";
  return /\.toml$/i.test(file) ? "toml" : /\.ya?ml$/i.test(file) ? "yaml" : "json";
}

/** Reads JSON, or TOML or YAML if the name says so. Gives undefined, with an error, if there is no object in it. */
export function parseConfigFile(file: string, text: string, diagnostics: Diagnostics): Located | undefined {
  const parse = { json: parseJson, toml: parseToml, yaml: parseYaml }[formatOf(file, text)];
  // Only the parser of JSON takes a carriage return alone for the end of a line.
  const root = parse(file, text.replace(/\r(?!\n)/g, "\n"), diagnostics);
  if (!root || isRecord(root.value)) return root && checkNesting(root, file, diagnostics);
  const problem = root.value === undefined || root.value === null ? "is empty" : "holds no object";
  return void diagnostics.error({ file }, `The file ${problem}. Write { "mcpServers": { … } }.`);
}

/** A YAML alias can make a value hold itself, so each level is a set. */
function checkNesting(root: Located, file: string, diagnostics: Diagnostics): Located | undefined {
  let level = new Set([root.value]);
  for (let depth = 0; level.size > 0; depth++) {
    if (depth > MOST_NESTING) return void diagnostics.error({ file }, TOO_DEEP);
    const objects = [...level].filter((value) => typeof value === "object" && value !== null);
    if (objects.some((value) => Object.hasOwn(value, "__proto__"))) return void diagnostics.error({ file }, RESERVED);
    level = new Set(objects.flatMap((value) => Object.values(value)));
  }
  return root;
}

function locator(file: string, text: string): (offset: number) => { file: string; line: number; column: number } {
  const starts = [0, ...Array.from(text.matchAll(/\r\n?|\n/g), (end) => end.index + end[0].length)];
  return (offset) => {
    const line = starts.findLastIndex((start) => start <= offset);
    return { file, line: line + 1, column: offset - (starts[line] ?? 0) + 1 };
  };
}

/** A path that `offsetOf` does not know stands where the value around it does. */
function originOf(file: string, text: string, offsetOf: (path: Path) => number | undefined): Origin {
  const locate = locator(file, text);
  const start = (path: Path): number => offsetOf(path) ?? (path.length > 0 ? start(path.slice(0, -1)) : 0);
  const describe = (path: Path): string => {
    const { line, column } = locate(start(path));
    return `${file}:${line}:${column} ${formatPath(path)}`.trimEnd();
  };
  return { kind: "file", file, folder: dirname(file), describe };
}

/** For a line that was copied from a web page. */
function pastedRemedy(text: string, line: number): string {
  const written = text.split("\n")[line - 1] ?? "";
  return written.startsWith("```") ? CODE_FENCE : /[\u00a0\u2000-\u201f]/.test(written) ? ODD_CHARACTER : "";
}

function parseToml(file: string, text: string, diagnostics: Diagnostics): Located | undefined {
  const { parse, TomlError } = loadToml();
  const describe = (path: Path): string => `${file} ${formatPath(path)}`.trimEnd();
  try {
    const root = parse(text, { integersAsBigInt: "asNeeded", maxDepth: MOST_NESTING });
    return new Located(root, { kind: "file", file, folder: dirname(file), describe });
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const { line, column } = error;
    // The rest of the message quotes the file, where a secret may stand.
    const [problem] = error.message.replace(/^Invalid TOML document: /, "").split("\n");
    const remedy = pastedRemedy(text, line);
    return void diagnostics.error({ file, line, column }, `This is not valid TOML: ${problem}. ${remedy}`.trimEnd());
  }
}

function parseYaml(file: string, text: string, diagnostics: Diagnostics): Located | undefined {
  const { parseDocument, visit, isNode } = loadYaml();
  const document = parseDocument(text, { merge: true, prettyErrors: false, stringKeys: true });
  const [first] = [...document.errors, ...document.warnings];
  if (first) {
    // The message may quote the file, where a secret may stand.
    const place = locator(file, text)(first.pos[0]);
    const problem = first.code.toLowerCase().replaceAll("_", " ");
    const remedy = pastedRemedy(text, place.line) || "Indent with spaces, and put such values in quotes.";
    return void diagnostics.error(place, `This is not valid YAML (${problem}). ${remedy}`);
  }
  // A server must get 1.10 and 007 as they are written.
  visit(document, {
    Scalar(_, node) {
      if (typeof node.value === "number" && String(node.value) !== node.source) node.value = node.source;
    },
  });
  const offsetOf = (path: Path): number | undefined => {
    const node = document.getIn(path, true);
    return isNode(node) ? node.range?.[0] : undefined;
  };
  try {
    return new Located(document.toJS(), originOf(file, text, offsetOf));
  } catch {
    return void diagnostics.error(
      { file },
      "This is not valid YAML: a * names no anchor, or too many. Put it in quotes.",
    );
  }
}

/** Notes where each key and list item starts. Gives the paths of the keys that are written twice. */
function indexKeys(node: Node, path: Path, offsets: Map<string, number>): Path[] {
  return (node.children ?? []).flatMap((child, index) => {
    const [key, value] = child.type === "property" ? [child.children?.[0]?.value, child.children?.[1]] : [index, child];
    const inner = [...path, key];
    const isRepeated = offsets.has(JSON.stringify(inner));
    offsets.set(JSON.stringify(inner), child.offset);
    return isRepeated ? [inner] : value ? indexKeys(value, inner, offsets) : [];
  });
}

/** The offset at which the nesting passes its limit. */
function tooDeepAt(scanner: JSONScanner, text: string): number | undefined {
  const open: string[] = [];
  while (scanner.getPosition() < text.length) {
    scanner.scan();
    const first = text[scanner.getTokenOffset()];
    if (first === open.at(-1)) open.pop();
    else if (first === "{" || first === "[") open.push(first === "{" ? "}" : "]");
    if (open.length > MOST_NESTING) return scanner.getTokenOffset();
  }
  return undefined;
}

/** What to say of a file that was never meant to be JSON. */
function otherFormat(text: string): string | undefined {
  if (/^\s*[{/`]/.test(text)) return undefined;
  if (/^\[\w+[.\]]/m.test(text)) return "This looks like TOML, which is read from a file whose name ends in .toml.";
  if (/^(mcpServers|extensions):/m.test(text))
    return "This looks like YAML, which is read from a file whose name ends in .yaml.";
  return undefined;
}

/** Comments and trailing commas are allowed. */
function parseJson(file: string, text: string, diagnostics: Diagnostics): Located | undefined {
  const jsonc = loadJsonc();
  const locate = locator(file, text);
  const deep = tooDeepAt(jsonc.createScanner(text), text);
  if (deep !== undefined) return void diagnostics.error(locate(deep), TOO_DEEP);
  const errors: ParseError[] = [];
  const root = jsonc.parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });

  // Later syntax errors are mostly echoes of the first.
  const [first] = errors;
  if (first) {
    const code = text.startsWith("```", first.offset) ? "CodeFence" : jsonc.printParseErrorCode(first.error);
    const remedy = SYNTAX_REMEDIES[code] ?? "A key or a value is missing or misspelt here.";
    diagnostics.error(locate(first.offset), otherFormat(text) ?? `This is not valid JSON. ${remedy}`);
    return undefined;
  }

  const offsets = new Map<string, number>();
  const origin = originOf(file, text, (path) => (path.length > 0 ? offsets.get(JSON.stringify(path)) : root?.offset));
  // The parser's objects have no prototype, and so could not even be turned into text.
  const whole = new Located(root && structuredClone(jsonc.getNodeValue(root)), origin);
  // JSON keeps only the last of a repeated key, which could drop a whole policy.
  for (const path of root ? indexKeys(root, [], offsets) : [])
    diagnostics.error(whole.at(...path), "This key is written twice. Merge the two, or remove one.");
  return whole;
}
