import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Timeline, WINDOW_MS } from "../../../../src/features/status/timeline.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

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

test("a step with no call is left out, and old steps leave, with no timer", () => {
  const timeline = new Timeline();
  timeline.add(call(0), false);
  vi.advanceTimersByTime(WINDOW_MS / 2);
  timeline.add(call(0, { outcome: "refused" }), true);
  expect(timeline.points.map(({ medianMs }) => medianMs > 0)).toEqual([true, false]);
  vi.advanceTimersByTime(WINDOW_MS * 0.75);
  expect([timeline.points.map(({ problems }) => problems), vi.getTimerCount()]).toEqual([[1], 0]);
});
