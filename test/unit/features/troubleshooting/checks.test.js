import { expect, test } from "vitest";
import { checkNode } from "../../../../src/features/troubleshooting/checks.ts";

test("a Node that is too old is a problem", () => {
  expect(["18.20.4", "20.9.0", "20.18.1", "24.0.0"].map((version) => Boolean(checkNode(version).remedy))).toEqual([
    true,
    true,
    false,
    false,
  ]);
});
