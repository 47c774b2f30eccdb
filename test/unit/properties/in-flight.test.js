import fc from "fast-check";
import { expect, test } from "vitest";
import { InFlight } from "../../../src/protocol/in-flight.js";

const step = fc.record({ action: fc.constantFrom("add", "add", "add", "take", "take", "walk"), pick: fc.nat(300) });

test("InFlight holds what a Map would, oldest first, however long an entry stays", () => {
  const agrees = (steps) => {
    const [ours, model] = [new InFlight(), new Map()];
    let last = 0;
    for (const { action, pick } of steps) {
      if (action === "add") {
        // Gaps of 64 make serials meet in one slot.
        last += 1 + 63 * (pick % 2);
        model.set(last, { last });
        ours.add(last, model.get(last));
      } else if (action === "take") {
        const serial = [...model.keys()][pick % (model.size + 1)] ?? last + 128;
        expect(ours.take(serial)).toBe(model.get(serial));
        expect(ours.get(serial)).toBeUndefined();
        model.delete(serial);
      } else expect([...ours]).toEqual([...model.values()]);
      expect(ours.size).toBe(model.size);
    }
    expect(ours.takeAll()).toEqual([...model.values()]);
    expect([...ours]).toEqual([]);
  };
  fc.assert(fc.property(fc.array(step, { maxLength: 200, size: "max" }), agrees), { seed: 1 });
});
