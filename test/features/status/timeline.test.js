import { expect, test } from "vitest";
import { STEP_MS, Timeline, WINDOW_MS } from "../../../src/features/status/timeline.ts";

const call = (durationMs, more) => ({ outcome: "ok", method: "tools/call", durationMs, ...more });

test("quantiles are within 5%, and refusals, listeners and approvals do not move them", () => {
  const timeline = new Timeline();
  for (let ms = 1; ms <= 1000; ms++) {
    timeline.add(call(ms + 40_000, { approvalMs: 40_000 }), false);
    timeline.add(call(0.01, { outcome: "refused" }), true);
    timeline.add(call(3_600_000, { method: "subscriptions/listen" }), false);
  }
  const [{ calls, problems, medianMs, p99Ms }] = timeline.points;
  expect([calls, problems]).toEqual([3000, 1000]);
  expect(Math.abs(medianMs / 500 - 1)).toBeLessThan(0.05);
  expect(Math.abs(p99Ms / 990 - 1)).toBeLessThan(0.05);
});

test("a step with no call has no latency, and old steps leave", () => {
  const timeline = new Timeline();
  timeline.add(call(0), false);
  timeline.advance();
  expect(timeline.points.map(({ medianMs }) => medianMs > 0)).toEqual([true, false]);
  for (let step = 0; step < WINDOW_MS / STEP_MS; step++) timeline.advance();
  expect(timeline.points.map(({ calls }) => calls)).toEqual(Array(WINDOW_MS / STEP_MS + 1).fill(0));
});
