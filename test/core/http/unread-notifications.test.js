import { expect, test } from "vitest";
import { fixture, startGateway } from "../../support/index.js";
import { eventually } from "../faults/setup.js";
import { verdict } from "../security/setup.js";

test("a large notification counts while its reader leaves it unread", async () => {
  const server = fixture();
  const config = { limits: { requestBytes: "8MB", bufferedBytes: "16MB" } };
  const gateway = await startGateway({ server, config, flags: ["--workers", "1"] });
  const client = await gateway.client();
  const args = { steps: 1, padding: 20e6, holdUntil: "end" };
  const call = await client.openCall("progress", args, { meta: { progressToken: 1 } }).started;
  call.pause();
  expect(verdict(await client.call("echo"))).toBe("503 overloaded");
  call.resume();
  await eventually(async () => verdict(await client.call("echo"))).toBe("200");
});
