import fc from "fast-check";
import { expect, test } from "vitest";
import { linesMatching, pieceOf } from "../../../../src/features/results/result-text.ts";

test("an offset within a long line finds its later hits", async () => {
  const line = Buffer.from(["", "first", "second", ""].join(` ERROR ${"é".repeat(500)}`));
  const { text } = await linesMatching(line, "error", 1500, 2000);
  expect(text).toMatch(/^1: …é+second ERROR é+… \(at offset \d+\)$/);
});

const SEEDED = { seed: 20260728, numRuns: 300 };

test("pieces of any size join to the text", () => {
  const joins = fc.property(fc.string({ unit: "grapheme" }), fc.integer({ min: 1, max: 9 }), (text, limit) => {
    let whole = "";
    for (let piece = { next: 0 }; piece.next !== undefined; whole += piece.text)
      piece = pieceOf(Buffer.from(text), piece.next, limit);
    expect(whole).toBe(text);
  });
  fc.assert(joins, SEEDED);
});

test("a long line is cut around its hit, wherever folding has moved that, and counted across blocks", async () => {
  const before = "a line\n".repeat(50_000);
  const text = Buffer.from(`${before}${"ß🙂İ".repeat(9000)} ΟΔΟΣ here ${"y".repeat(9000)}`);
  const { text: found } = await linesMatching(text, "οδοσ HERE", 0, 2000);
  expect(found).toMatch(/^50001: ….* ΟΔΟΣ here y+… \(at offset \d+\)$/);
  expect(pieceOf(text, Number(/(\d+)\)$/.exec(found)[1]), 1000).text).toContain("ΟΔΟΣ");
});
