import { createScanner, findNodeAtLocation, type JSONPath, type Node, parseTree } from "jsonc-parser";

// The parser's own `modify` lays the neighbouring lines out anew, and drops the comments beside a removed member.

/** The text of a JSON object with one value set, or with undefined removed. All else stays as it was written. */
export function editJson(text: string, path: JSONPath, value: unknown): string {
  const root = parseTree(text, [], { allowTrailingComma: true }) as Node;
  const node = findNodeAtLocation(root, path);
  if (value === undefined) return node ? remove(text, node.parent?.type === "property" ? node.parent : node) : text;
  if (node) return splice(text, node.offset, endOf(node), layOut(value, text, indentAt(text, node.offset)));
  const [parentPath, key] = [path.slice(0, -1), path.at(-1) as string | number];
  const parent = findNodeAtLocation(root, parentPath);
  if (parent?.type === (typeof key === "number" ? "array" : "object")) return append(text, parent, [[key, value]]);
  return editJson(text, parentPath, typeof key === "number" ? [value] : { [key]: value });
}

/** Adds members that the object at `path` does not have yet, in one pass over the text. */
export function addMembers(text: string, path: JSONPath, members: ReadonlyMap<string, unknown>): string {
  if (members.size === 0) return text;
  const parent = findNodeAtLocation(parseTree(text, [], { allowTrailingComma: true }) as Node, path);
  return parent?.type === "object"
    ? append(text, parent, [...members])
    : editJson(text, path, Object.fromEntries(members));
}

function endOf({ offset, length }: Node): number {
  return offset + length;
}

function splice(text: string, start: number, end: number, insert = ""): string {
  return text.slice(0, start) + insert + text.slice(end);
}

function lineStart(text: string, offset: number): number {
  return Math.max(text.lastIndexOf("\n", offset - 1), text.lastIndexOf("\r", offset - 1)) + 1;
}

function indentAt(text: string, offset: number): string {
  return /^[ \t]*/.exec(text.slice(lineStart(text, offset), offset))?.[0] ?? "";
}

function styleOf(text: string): { eol: string; step: string } {
  return { eol: /\r\n?|\n/.exec(text)?.[0] ?? "\n", step: /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  " };
}

/** An object gets a line for each member, and a list of plain values one line. */
function layOut(value: unknown, text: string, indent: string): string {
  const { eol, step } = styleOf(text);
  const lines = JSON.stringify(value, undefined, "\t").replace(/\[\n(?:\t+[^\t[{\]].*\n)+\t*\]/g, (list) =>
    list.replace(/,\n\t+/g, ", ").replace(/\n\t*/g, ""),
  );
  return lines.replaceAll("\t", step).replaceAll("\n", eol + indent);
}

/** Where the comma after a member stands, if it has one. */
function commaAfter(text: string, member: Node): number | undefined {
  const scanner = createScanner(text, true);
  scanner.setPosition(endOf(member));
  scanner.scan();
  return text[scanner.getTokenOffset()] === "," ? scanner.getTokenOffset() : undefined;
}

function append(text: string, parent: Node, members: readonly [key: string | number, value: unknown][]): string {
  const { eol, step } = styleOf(text);
  const last = parent.children?.at(-1);
  const outer = indentAt(text, parent.offset);
  const close = endOf(parent) - 1;
  const end = text.slice(0, close).trimEnd().length;
  const listed = (before: string, spell: (value: unknown) => string): string =>
    members
      .map(([key, value]) => before + (typeof key === "string" ? `${JSON.stringify(key)}: ` : "") + spell(value))
      .join(",");
  const isOneLine = lineStart(text, close) <= parent.offset;
  const indent = last && lineStart(text, last.offset) > parent.offset ? indentAt(text, last.offset) : outer + step;
  const below = listed(eol + indent, (value) => layOut(value, text, indent));
  if (!last) return isOneLine ? splice(text, end, close, below + eol + outer) : splice(text, end, end, below);
  const added = isOneLine ? listed(" ", JSON.stringify) : below;
  if (commaAfter(text, last) !== undefined) return splice(text, end, end, `${added},`);
  return splice(splice(text, end, end, added), endOf(last), endOf(last), ",");
}

function remove(text: string, member: Node): string {
  const siblings = member.parent?.children ?? [];
  const previous = siblings[siblings.indexOf(member) - 1];
  const own = commaAfter(text, member);
  const rest = own === undefined ? text : splice(text, own, own + 1);
  const [start, end] = [member.offset, endOf(member)];
  const first = lineStart(rest, start);
  const [after = "", lineEnd] = /^[ \t]*(\r\n?|\n)?/.exec(rest.slice(end)) ?? [];
  const before = rest.slice(first, start);
  const isAlone = before.trim() === "" && lineEnd !== undefined;
  const isFirst = before.trim() === "" || (!previous && !lineEnd);
  // Its line goes with it if it had one to itself, and otherwise the spaces on one side.
  const cut = isFirst
    ? splice(rest, isAlone ? first : start, end + after.length)
    : splice(rest, first + before.trimEnd().length, end);
  // A file that had no trailing comma is left with none.
  const trailing = own === undefined && previous ? commaAfter(text, previous) : undefined;
  return trailing === undefined ? cut : splice(cut, trailing, trailing + 1);
}
