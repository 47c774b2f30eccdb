// The text of a tool's result, and the three ways to show a part of it: its beginning, a piece, and matching lines.

import { mapInSlices } from "../../gateway/turns.js";
import type { JsonObject } from "../../json/json-object.js";
import { arrayOf, BYTES, encode, type Json } from "../../json/json-text.js";
import { RESTART_NOTICE, tellsOfRestart } from "../../upstream/pool/restart-notices.js";

const NEWLINE = 0x0a;
const BEGINNING_BYTES = 8000;
/** Of a long line, so much is shown on each side of a hit. */
const CONTEXT_CHARACTERS = 150;
/** Text is searched in blocks of whole lines, and other callers are served between them. */
const BLOCK_BYTES = 128 * 1024;

export interface Excerpt {
  readonly text: string;
  /** The offset at which more follows, if it does. */
  readonly next: number | undefined;
}

function isText(item: JsonObject | Json): item is JsonObject {
  return typeof item !== "string" && item.string("type") === "text";
}

/** Its text items and then its structured content, each on lines of its own. */
export function textOf(result: JsonObject): Buffer {
  const parts = (result.openItems("content") ?? [])
    .filter(isText)
    .map((item) => Buffer.from(item.string("text") ?? ""));
  const structured = result.get("structuredContent");
  if (structured !== undefined) parts.push(Buffer.from(structured, BYTES));
  return Buffer.concat(parts.flatMap((part, index) => (index === 0 ? part : [Buffer.of(NEWLINE), part])));
}

/** The result with `notice` and the beginning of `text` in place of its text, within `maxBytes`. */
export function withBeginning(result: JsonObject, text: Buffer, notice: string, maxBytes: number): JsonObject {
  const last = tellsOfRestart(result) ? [RESTART_NOTICE] : [];
  const room = maxBytes - Buffer.byteLength([notice, "", ...last].join("\n"));
  const beginning = pieceOf(text, 0, Math.min(BEGINNING_BYTES, room)).text;
  const others = (result.openItems("content") ?? []).filter((item) => !isText(item)) as (JsonObject | Json)[];
  const content = [
    ...[notice, beginning, ...last].map((part) => encode({ type: "text", text: part })),
    ...others.map((item) => (typeof item === "string" ? item : item.toJson())),
  ];
  return result.without("structuredContent").with("content", arrayOf(content));
}

/** The start of the character that `offset` is in. */
function boundary(text: Buffer, offset: number): number {
  let at = Math.min(offset, text.length);
  while (at > 0 && ((text[at] ?? 0) & 0xc0) === 0x80) at--;
  return at;
}

/** At most `limit` bytes, but at least one character, so that a reader always gets further. */
export function pieceOf(text: Buffer, offset: number, limit: number): Excerpt {
  const start = boundary(text, offset);
  let end = boundary(text, start + limit);
  for (let more = 1; end === start && end < text.length; more++) end = boundary(text, start + limit + more);
  return { text: text.toString("utf8", start, end), next: end < text.length ? end : undefined };
}

/** The lines, from `offset` on, that hold `match` in any letter case, with their numbers, within `limit` bytes. */
export async function linesMatching(text: Buffer, match: string, offset: number, limit: number): Promise<Excerpt> {
  const wanted = fold(match);
  const found: string[] = [];
  let [number, room] = [0, limit];
  let next: number | undefined;
  await mapInSlices(blocksOf(text), ({ start, end }) => {
    if (next !== undefined) return;
    const mayHit = end > offset && fold(text.toString("utf8", start, end)).includes(wanted);
    for (let at = start, stop = start; at < end; at = stop + 1) {
      stop = lineEnd(text, at);
      number++;
      if (!mayHit || stop < offset) continue;
      // Minified JSON is one long line, and its later hits are found from an offset within it.
      const from = Math.max(at, boundary(text, offset));
      const hit = describeHit(text.toString("utf8", from, stop), wanted, number, from);
      if (hit === undefined) continue;
      const bytes = Buffer.from(hit);
      if (bytes.length > room && found.length > 0) {
        next = at;
        return;
      }
      found.push(pieceOf(bytes, 0, room).text);
      room -= bytes.length + 1;
    }
  });
  return { text: found.join("\n"), next };
}

function lineEnd(text: Buffer, from: number): number {
  const at = text.indexOf(NEWLINE, from);
  return at < 0 ? text.length : at;
}

function* blocksOf(text: Buffer): Generator<{ start: number; end: number }> {
  for (let start = 0, end = 0; start < text.length; start = end) {
    end = Math.min(lineEnd(text, start + BLOCK_BYTES) + 1, text.length);
    yield { start, end };
  }
}

/** Lower case alone would tell a final sigma from another, and upper case alone the Kelvin sign from a K. */
function fold(text: string): string {
  return text.toLowerCase().toUpperCase();
}

function describeHit(line: string, wanted: string, number: number, lineOffset: number): string | undefined {
  const foldedAt = fold(line).indexOf(wanted);
  if (foldedAt < 0) return undefined;
  const width = 2 * CONTEXT_CHARACTERS + wanted.length;
  if (line.length <= width) return `${number}: ${line.replace(/\r$/, "")}`;
  const from = Math.max(0, unfolded(line, foldedAt) - CONTEXT_CHARACTERS);
  const shown = line.slice(from, from + width).replace(/^\p{Surrogate}|\p{Surrogate}$/gu, "");
  const offset = lineOffset + Buffer.byteLength(line.slice(0, from));
  return `${number}: ${from > 0 ? "…" : ""}${shown}${from + width < line.length ? "…" : ""} (at offset ${offset})`;
}

/** The place in a line that a place in its folded form stands for. Folding lengthens some letters, such as ß. */
function unfolded(line: string, foldedAt: number): number {
  let [at, left] = [0, foldedAt];
  for (const step of [4096, 1]) {
    for (; at < line.length; at += step) {
      const { length } = fold(line.slice(at, at + step));
      if (length > left) break;
      left -= length;
    }
  }
  return at;
}
