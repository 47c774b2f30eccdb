import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Outbox } from "../../src/features/notify/outbox.ts";
import { MemoryStore } from "../../src/storage/memory-store.ts";

const KINDS = ["sign-in", "pairing", "url", "failing"];

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function outboxes(count, deliver = () => "done") {
  const [sent, memory] = [[], new MemoryStore()];
  const store = { shared: count > 1, count: (...args) => memory.count(...args) };
  const send = async (news) => {
    sent.push({ ...news, at: Date.now() });
    return deliver();
  };
  return { sent, all: Array.from({ length: count }, () => new Outbox(store, send)) };
}

test.for([1, 3])(
  "%i replicas in a flood send at most 20 in any minute, and each other kind's first at once",
  async (count) => {
    const { sent, all } = outboxes(count);
    for (let second = 0; second < 200; second++) {
      for (const outbox of all) await outbox.add({ kind: "approval", text: "Somebody asks." });
      if (second % 50 === 45) {
        const kind = KINDS[Math.floor(second / 50)];
        await all[0].add({ kind, text: "News." });
        expect(sent.at(-1).kind).toBe(kind);
      }
      await vi.advanceTimersByTimeAsync(1000);
    }
    await vi.advanceTimersByTimeAsync(300_000);
    const inMinuteFrom = ({ at }) => sent.filter((each) => each.at >= at && each.at < at + 60_000).length;
    expect(Math.max(...sent.map(inMinuteFrom))).toBeLessThanOrEqual(20);
    const told = sent.reduce((sum, { text }) => sum + 1 + Number(/and (\d+) more/.exec(text)?.[1] ?? 0), 0);
    expect([told, vi.getTimerCount()]).toEqual([200 * count + KINDS.length, 0]);
  },
);

test("replicas tell the same news once", async () => {
  const { sent, all } = outboxes(3);
  for (const outbox of all) await outbox.add({ kind: "failing", text: "It fails.", id: "the same" });
  expect(sent).toHaveLength(1);
});

test("news that cannot have arrived is tried again, but not for ever", async () => {
  const { sent, all } = outboxes(1, () => "unsent");
  await all[0].add({ kind: "url", text: "It has moved." });
  await vi.advanceTimersByTimeAsync(3_600_000);
  expect([sent.length, vi.getTimerCount()]).toEqual([9, 0]);
});
