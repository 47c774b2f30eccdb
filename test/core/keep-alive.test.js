import { expect, test } from "vitest";
import { fixture, startGateway } from "../support/index.js";

const HURRIED_CLOCK = "const now = performance.now.bind(performance); performance.now = () => now() * 50;";

test("a silent call is kept alive by comments, and its result ends the stream", async () => {
  const server = fixture();
  const gateway = await startGateway({
    server,
    flags: ["--workers", "1", "--timeout", "24h", "--limit", "uploadTimeout=1h"],
    nodeFlags: ["--import", `data:text/javascript,${encodeURIComponent(HURRIED_CLOCK)}`],
  });
  const call = (await gateway.client()).openCall("hold");
  await call.comments.waitForCount(2);
  server.open("hold");

  expect(await call.finished).toMatchObject({ isStream: true, complete: true, value: { gate: "hold" } });
});
