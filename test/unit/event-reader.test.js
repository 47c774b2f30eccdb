import fc from "fast-check";
import { expect, test } from "vitest";
import { EventReader } from "../../src/features/remote/http/event-reader.ts";

const line = fc.stringMatching(/^[a-z{}":\xe9][a-z {}":\xe9]{0,12}$/);
const event = fc.record({ id: fc.nat(), lines: fc.array(line, { maxLength: 3 }) });

test("a stream gives the same events with any line ending, wherever it is cut", () => {
  const property = fc.property(
    fc.array(event, { minLength: 1 }),
    fc.constantFrom("\n", "\r", "\r\n"),
    fc.integer({ min: 1, max: 40 }),
    (events, ending, step) => {
      const fields = events.flatMap(({ id, lines }) => [
        `id:${id}`,
        ": a comment",
        ...lines.map((text) => `data: ${text}`),
        "",
      ]);
      const bytes = Buffer.from(`\xef\xbb\xbf${fields.join(ending)}${ending}`, "latin1");
      const read = [];
      const reader = new EventReader((_type, data) => read.push(data));
      for (let at = 0; at < bytes.length; at += step) reader.feed(bytes.subarray(at, at + step));
      expect(read).toEqual(events.map(({ lines }) => lines.join(" ")).filter(Boolean));
      expect([reader.lastEventId, reader.held]).toEqual([String(events.at(-1).id), 0]);
    },
  );
  fc.assert(property, { seed: 1 });
});
