// What every ledger promises. `open()` gives two that share their records, as two processes would, and `snapshot`,
// which gives a function that puts the store back as it was.
import { beforeEach, expect, test, vi } from "vitest";
import { lastingKind, perishableKind } from "../../../src/storage/ledger/ledger.ts";
import { Feed } from "../../support/index.js";

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

export const KEPT = lastingKind("kept");
const OTHER = lastingKind("kept-too");
export const CODES = perishableKind("code");

export const put = (ledger, kind, key, value, expires) => ledger.update(kind, key, () => ({ value, expires }));
export const valuesOf = async (ledger, kind) =>
  Object.fromEntries([...(await ledger.list(kind))].map(([key, { value }]) => [key, value]));

export function ledgerContract(prepare) {
  let ledger;
  let peer;
  let open;
  let snapshot;
  beforeEach(async () => {
    ({ open, snapshot } = await prepare());
    [ledger, peer] = await Promise.all([open(), open()]);
  });

  test("keeps records apart by kind and key, whatever the key holds", async () => {
    const keys = ["a", "a/b", "__proto__", "*", "é\n\t", "\ud800", "log:1"];
    for (const key of keys) await put(ledger, KEPT, key, { key });
    await put(ledger, OTHER, "a", 0);
    const listed = await peer.list(KEPT);
    expect(new Map([...listed].map(([key, { value }]) => [key, value.key]))).toEqual(new Map(keys.map((k) => [k, k])));
    expect([await peer.get(OTHER, "a"), await peer.get(OTHER, "b")]).toEqual([{ value: 0 }, undefined]);
  });

  test("loses no update, however many come at once", async () => {
    const add = (current) => ({ value: (current?.value ?? 0) + 1 });
    const seen = await times(20, (index) => [ledger, peer][index % 2].update(KEPT, "n", add));
    expect(new Set(seen.map((entry) => entry?.value)).size).toBe(20);
    expect((await peer.get(KEPT, "n")).value).toBe(20);
  });

  test("gives a record to one of those who spend it, and writes what goes with that in the same step", async () => {
    await put(ledger, CODES, "c", "ann");
    await times(10, (index) =>
      [ledger, peer][index % 2].change(`turn ${index}`, (draft) => {
        const code = draft.get(CODES, "c");
        draft.set(CODES, "c", null);
        if (code) draft.set(KEPT, `sign-in ${index}`, code);
      }),
    );
    expect([await valuesOf(peer, CODES), Object.values(await valuesOf(peer, KEPT))]).toEqual([{}, ["ann"]]);
  });

  test("writes nothing for an edit that declines or throws", async () => {
    await put(ledger, KEPT, "a", 1);
    expect(await ledger.update(KEPT, "a", () => undefined)).toEqual({ value: 1 });
    await expect(ledger.update(KEPT, "a", () => JSON.parse("{"))).rejects.toThrow(SyntaxError);
    expect(await peer.get(KEPT, "a")).toEqual({ value: 1 });
  });

  test("treats a record that has lapsed as absent, unless its expiry was lifted", async () => {
    const expires = Date.now() + 60_000;
    await put(ledger, KEPT, "old", 1, Date.now() - 1);
    await put(ledger, KEPT, "fresh", 2, expires);
    await put(ledger, KEPT, "lifted", 3, expires);
    await ledger.update(KEPT, "lifted", ({ value }) => ({ value }));
    expect(await peer.update(KEPT, "old", () => null)).toBeUndefined();
    expect(Object.fromEntries(await peer.list(KEPT))).toEqual({ fresh: { value: 2, expires }, lifted: { value: 3 } });
  });

  test("tells a watcher what there is, its own writes at once, and a peer's soon, each once", async () => {
    await put(peer, KEPT, "before", 0);
    await ledger.refresh();
    const heard = new Feed("The watcher");
    ledger.follow();
    ledger.watch(KEPT, (key, entry) => heard.push({ change: `${key} ${entry?.value}` }));
    await put(ledger, OTHER, "x", 0);
    await put(ledger, KEPT, "own", 1);
    expect(heard.all()).toHaveLength(2);
    await peer.update(KEPT, "before", () => null);
    await heard.waitFor({ change: "before undefined" });
    expect(heard.all().map(({ change }) => change)).toEqual(["before 0", "own 1", "before undefined"]);
  });

  test("after a return to older data, writes back what was lost, voids every code, and repeats no news", async () => {
    await put(ledger, KEPT, "changed", 1);
    await put(ledger, KEPT, "removed", 1);
    await put(ledger, CODES, "spent", 1);
    const restore = await snapshot();
    await put(ledger, KEPT, "changed", 2);
    await put(ledger, KEPT, "added", 2);
    await ledger.update(KEPT, "removed", () => null);
    await ledger.update(CODES, "spent", () => null);
    const heard = [];
    ledger.watch(KEPT, (key) => heard.push(key));
    await restore();
    await vi.waitFor(() => ledger.refresh(), { timeout: 30_000 });
    const newcomer = await open();
    expect([await valuesOf(newcomer, KEPT), await valuesOf(newcomer, CODES)]).toEqual([{ changed: 2, added: 2 }, {}]);
    expect(heard).toEqual(["changed", "added"]);
    await put(newcomer, CODES, "new", 3);
    expect(await valuesOf(ledger, CODES)).toEqual({ new: 3 });
  });
}
