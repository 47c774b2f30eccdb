// What every Ledger promises. `open()` gives two that share their records, as two processes would.
import { beforeEach, expect, test } from "vitest";
import { Feed } from "../../support/index.js";

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

export function ledgerContract(open) {
  let ledger;
  let peer;
  beforeEach(async () => {
    [ledger, peer] = await open();
  });

  test("keeps records apart by kind and key, whatever the key holds", async () => {
    const keys = ["a", "a/b", "__proto__", "*", "é\n"];
    for (const key of keys) await ledger.update("one", key, () => ({ value: { key } }));
    await ledger.update("one-more", "a", () => ({ value: 0 }));
    const listed = await peer.list("one");
    expect(new Map([...listed].map(([key, { value }]) => [key, value.key]))).toEqual(new Map(keys.map((k) => [k, k])));
    expect([await peer.get("one-more", "a"), await peer.get("one-more", "b")]).toEqual([{ value: 0 }, undefined]);
  });

  test("loses no update, however many come at once", async () => {
    const add = (current) => ({ value: (current?.value ?? 0) + 1 });
    const seen = await times(20, (index) => [ledger, peer][index % 2].update("count", "n", add));
    expect(new Set(seen.map((entry) => entry?.value)).size).toBe(20);
    expect((await peer.get("count", "n")).value).toBe(20);
  });

  test("gives a record to one of those who spend it", async () => {
    await ledger.update("code", "c", () => ({ value: "ann" }));
    const taken = await times(10, (index) => [ledger, peer][index % 2].update("code", "c", () => null));
    expect(taken.filter(Boolean)).toEqual([{ value: "ann" }]);
  });

  test("writes nothing for an edit that declines or throws", async () => {
    await ledger.update("k", "a", () => ({ value: 1 }));
    expect(await ledger.update("k", "a", () => undefined)).toEqual({ value: 1 });
    await expect(ledger.update("k", "a", () => JSON.parse("{"))).rejects.toThrow(SyntaxError);
    expect(await peer.get("k", "a")).toEqual({ value: 1 });
  });

  test("treats a record that has lapsed as absent, unless its expiry was lifted", async () => {
    const expires = Date.now() + 60_000;
    await ledger.update("k", "old", () => ({ value: 1, expires: Date.now() - 1 }));
    await ledger.update("k", "fresh", () => ({ value: 2, expires }));
    await ledger.update("k", "lifted", () => ({ value: 3, expires }));
    await ledger.update("k", "lifted", ({ value }) => ({ value }));
    expect(await peer.update("k", "old", () => null)).toBeUndefined();
    expect(Object.fromEntries(await peer.list("k"))).toEqual({ fresh: { value: 2, expires }, lifted: { value: 3 } });
  });

  test("has one id, however many ask for it first", async () => {
    const ids = await times(6, (index) => [ledger, peer][index % 2].identify());
    await ledger.update("k", "a", () => ({ value: 1 }));
    expect(new Set([...ids, ledger.id, await peer.identify()])).toEqual(new Set([expect.stringMatching(/.{32}/)]));
  });

  test("tells a watcher what there is, its own writes at once, and a peer's soon", async () => {
    await peer.update("k", "before", () => ({ value: 0 }));
    const heard = new Feed("The watcher");
    await ledger.watch("k", (entries) => heard.push({ keys: [...entries.keys()].sort().join() }));
    await ledger.update("other", "x", () => ({ value: 0 }));
    await ledger.update("k", "own", () => ({ value: 1 }));
    expect(heard.all().map(({ keys }) => keys)).toEqual(["before", "before,own"]);
    await peer.update("k", "before", () => null);
    await heard.waitFor({ keys: "own" });
  });
}
