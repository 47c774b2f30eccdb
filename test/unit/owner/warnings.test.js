import { expect, test } from "vitest";
import { warningsFor } from "../../../src/owner/warnings.ts";
import { loadSettings } from "../../support/settings.js";

const warningsOf = (flags) => warningsFor(loadSettings({ flags, command: ["files"], env: {} }).settings);

test.each([
  ["plain HTTP on 0.0.0.0", { host: "0.0.0.0", publicUrl: "https://gw.example" }],
  ["plain HTTP to http://gw.example", { publicUrl: "http://gw.example" }],
  ["--no-auth lets every program", { noAuth: true }],
  ["one caller can take all", { limits: { callsPerServer: 100 } }],
])("a risky setting draws the warning %j", (warning, flags) => {
  expect(warningsOf(flags)).toEqual([expect.stringContaining(warning)]);
});

test("a careful set-up draws no warning", () => {
  expect(
    warningsOf({ host: "0.0.0.0", publicUrl: "https://gw.example", tlsCert: "tls.pem", tlsKey: "tls.pem" }),
  ).toEqual([]);
});
