import fc from "fast-check";
import { expect, test } from "vitest";
import { paletteName, prefixesOf as prefixesOfSettings } from "../../../../src/gateway/palette/names.ts";

const prefixesOf = (servers) => prefixesOfSettings(servers.map((name) => ({ name })));
const SEEDED = { seed: 4, numRuns: 300 };
const pieces = fc.constantFrom("a", "A", "_", "__", "-", " ", ".", "é", "e\u0301", "日", "\ud83d", "x".repeat(30));
const names = fc.uniqueArray(
  fc.array(fc.oneof(pieces, fc.constant("--0123456789")), { minLength: 1, maxLength: 4 }).map((all) => all.join("")),
  { minLength: 1, maxLength: 8 },
);

test("any servers and tools get distinct names of at most 64 safe characters, which lead back to the server", () => {
  const property = fc.property(names, names, (servers, tools) => {
    const shown = [...prefixesOf(servers).values()].flatMap((prefix) =>
      tools.map((tool) => ({ prefix, name: paletteName(prefix, tool) })),
    );
    expect(new Set(shown.map(({ name }) => name)).size).toBe(servers.length * tools.length);
    for (const { prefix, name } of shown) {
      expect(name).toMatch(/^[A-Za-z0-9_-]{1,64}$/);
      expect(name.split("__")[0]).toBe(prefix);
    }
  });
  fc.assert(property, SEEDED);
});

test("the order of the servers in the file does not change their prefixes", () => {
  const property = fc.property(names, (servers) => {
    expect(prefixesOf(servers.toReversed())).toEqual(prefixesOf(servers));
  });
  fc.assert(property, SEEDED);
});

test("a tool cannot take another's alias by being named like it", () => {
  const alias = paletteName("a", "files.read");
  expect(paletteName("a", alias.slice("a__".length))).not.toBe(alias);
});

// Clients store these names, in allow lists and in prompts, so a release must not change them.
test("names keep their spelling", () => {
  expect([...prefixesOf(["files", "Café notes", "a b", "a_b"]).values()]).toEqual([
    "files",
    "Cafe_notes",
    "a_b--8787cc9dfd",
    "a_b",
  ]);
  expect(paletteName("files", "read.text")).toBe("files__read_text--d9d6d825ed");
});
