import { expect, test } from "vitest";
import { who } from "../../../src/features/approvals/describe.ts";

test("a terminal names the client that asks, but not by a registered client's sealed id", () => {
  expect(who({ subject: "ann", clientId: "notebook" })).toBe('"ann" (client "notebook")');
  expect(who({ subject: "ann", clientId: "A".repeat(3000) })).toBe('"ann"');
});
