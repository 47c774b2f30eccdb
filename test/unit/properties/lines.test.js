import { randomBytes } from "node:crypto";
import { Writable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ChunkBuffer } from "../../../src/protocol/chunk-buffer.ts";
import { answerAfterBanner, idOfGarbledAnswer, parseLine } from "../../../src/upstream/dialects/server-lines.ts";
import { LineReader } from "../../../src/upstream/stdio/line-reader.ts";
import { LineWriter } from "../../../src/upstream/stdio/line-writer.ts";
import { Feed } from "../../support/feed.js";
import { anyByte, holds, toBytes } from "./holds.js";
import { doubtfulText, objectText } from "./json-texts.js";

const stream = fc
  .array(fc.oneof(fc.constantFrom("\n", "\r\n", "\r", "a", "words", toBytes("🙂")), anyByte), {
    maxLength: 60,
    size: "max",
  })
  .map((pieces) => pieces.join(""));
const chunkSizes = fc.array(fc.integer({ min: 1, max: 20 }), { minLength: 1 });

function* cut(bytes, sizes) {
  for (let start = 0, turn = 0; start < bytes.length; turn++) {
    const end = start + sizes[turn % sizes.length];
    yield bytes.subarray(start, end);
    start = end;
  }
}

holds(
  "any cut of any input gives the same lines, and a line past the cap costs that line only",
  fc.property(stream, chunkSizes, fc.integer({ min: 1, max: 40 }), (input, sizes, cap) => {
    const seen = [];
    const reader = new LineReader(() => cap, {
      line: (line) => seen.push({ line }),
      overflow: (start) => seen.push({ start }),
    });
    for (const chunk of cut(Buffer.from(input, "latin1"), sizes)) reader.push(chunk);
    reader.end();

    const lines = input.split("\n");
    if (lines.at(-1) === "") lines.pop();
    const bare = lines.map((line) => (line.endsWith("\r") ? line.slice(0, -1) : line));
    expect(seen).toEqual(bare.map((line) => (line.length > cap ? { start: line.slice(0, cap) } : { line })));
  }),
  { numRuns: 2000 },
);

holds(
  "a pile gives back the bytes that went in, in however many pieces",
  fc.property(fc.array(fc.nat(6000), { maxLength: 3 }), chunkSizes, (lengths, sizes) => {
    const pile = new ChunkBuffer();
    for (const length of lengths) {
      const bytes = Buffer.from(Array.from({ length }, (_, index) => index % 251));
      for (const chunk of cut(bytes, sizes)) pile.add(chunk);
      expect(pile.length).toBe(length);
      expect(pile.take()).toBe(bytes.toString("latin1"));
    }
  }),
  { numRuns: 100 },
);

const members = (id, result) => ['"jsonrpc":"2.0"', `"id":${id}`, `"result":${result}`];
const order = fc.shuffledSubarray([0, 1, 2], { minLength: 3 });
const answerOf = (indexes, id, result) => `{${indexes.map((index) => members(id, result)[index]).join(",")}}`;

holds(
  "a garbled answer is laid to the id before its content, and never to one inside",
  fc.property(order, fc.nat(), doubtfulText, fc.nat(), (indexes, id, garbage, cutAt) => {
    const line = answerOf(indexes, id, `{"inner":{"result":{},"id":${id + 1}},"garbage":${garbage}}`);
    expect(idOfGarbledAnswer(line)).toBe(indexes.at(-1) === 2 ? id : undefined);
    expect([id, undefined]).toContain(idOfGarbledAnswer(line.slice(0, cutAt % line.length)));
  }),
);

holds(
  "an answer is found behind any banner that does not look like a message itself",
  fc.property(fc.stringMatching(/^[^"]+$/), order, fc.nat(), objectText, (banner, indexes, id, result) => {
    const line = answerOf(indexes, id, result);
    expect(answerAfterBanner(banner + line).toJson()).toBe(parseLine(line).toJson());
  }),
  { numRuns: 200 },
);

test("a message of many megabytes comes back whole, and its memory is given up at once", () => {
  const bytes = randomBytes(10_000_000);
  const buffer = new ChunkBuffer();
  for (let at = 0; at < bytes.length; at += 70_001) buffer.add(bytes.subarray(at, at + 70_001));
  const memory = buffer.view().buffer;
  expect(buffer.take() === bytes.toString("latin1")).toBe(true);
  expect(memory.byteLength).toBe(0);
});

test("a small call passes the large lines that wait, and a cancellation does not", async () => {
  const lines = new Feed("the pipe");
  const reader = new LineReader(() => 2e6, { line: (text) => lines.push({ start: text.slice(0, 6) }) });
  const pipe = new Writable({
    write(chunk, _encoding, done) {
      reader.push(chunk);
      setImmediate(done);
    },
  });
  const writer = new LineWriter(pipe);
  for (const mark of "ABC") writer.write(mark.repeat(2e6), true);
  writer.write("cancel", false);
  writer.write("call", true);
  expect(writer.backlog).toBeGreaterThan(6e6);

  await lines.waitFor({ start: "cancel" });
  expect(lines.all().map(({ start }) => start)).toEqual(["AAAAAA", "call", "BBBBBB", "CCCCCC", "cancel"]);
});
