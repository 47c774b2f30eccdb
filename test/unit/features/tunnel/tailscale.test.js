import { expect, test } from "vitest";
import { tailscaleDriver } from "../../../../src/features/tunnel/tailscale.ts";

test("on macOS, Tailscale's app is tried too, and told to act as a command", () => {
  const env = { TAILSCALE_BE_CLI: "1" };
  expect(tailscaleDriver({}, "darwin")).toMatchObject({ offPath: expect.stringContaining("Tailscale.app"), env });
  expect(tailscaleDriver({}, "linux").offPath).toBeUndefined();
});
