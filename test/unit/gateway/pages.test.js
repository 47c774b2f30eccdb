import { expect, test } from "vitest";
import { allPages } from "../../../src/gateway/pages.ts";
import { ownResult } from "../../../src/gateway/results.ts";
import { TOOLS } from "../../../src/protocol/methods.ts";

/** `pages` maps a cursor to a tool's name and the next cursor. Any other cursor gets the first page. */
async function namesFrom(first, pages) {
  const send = async ({ params }) => {
    const [name, nextCursor] = pages[params.string("cursor")] ?? first;
    return ownResult({ tools: [{ name }], nextCursor });
  };
  return (await allPages({}, TOOLS, send)).items.map(({ id }) => id);
}

test("an empty cursor is followed like any other", async () => {
  expect(await namesFrom(["a", ""], { "": ["b", "2"], 2: ["c", null] })).toEqual(["a", "b", "c"]);
});

test("a server that ends its pages with an empty cursor gives each entry once", async () => {
  expect(await namesFrom(["a", ""], {})).toEqual(["a"]);
  expect(await namesFrom(["a", "2"], { 2: ["b", ""] })).toEqual(["a", "b"]);
});

test("pages that run in a circle are an error", async () => {
  await expect(namesFrom(["a", "2"], { 2: ["b", "2"] })).rejects.toMatchObject({ reason: "reply_invalid" });
});
