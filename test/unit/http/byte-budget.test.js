import { expect, test } from "vitest";
import { Account, ByteBudget } from "../../../src/http/byte-budget.ts";

const MiB = 1024 * 1024;

/** Gives a function that opens an account, in a principal's name, which holds some bytes. */
function budgetOf(bufferedBytes, requestBytes, remote = false) {
  const budget = new ByteBudget(
    () => ({ bufferedBytes, requestBytes }),
    () => remote,
  );
  return (principal, bytes = 0) => {
    const account = new Account(budget, { caller: { principal } });
    account.hold(bytes);
    return account;
  };
}

test.each([
  [4, 1, 2],
  [64, 32, 32],
  [256, 32, 40],
  [512, 32, 231],
  [512, 256, 256],
])("of %i MiB, with requests of %i MiB, one principal may hold %i MiB", (buffered, request, share) => {
  const open = budgetOf(buffered * MiB, request * MiB);
  expect(open("ann").hasRoomFor(share * MiB)).toBe(true);
  expect(open("ann").hasRoomFor((share + 1) * MiB)).toBe(false);
});

test("a request of requestBytes is served beside its sender's small ones, and beside a full share", () => {
  const open = budgetOf(64 * MiB, 32 * MiB);
  open("ann", 10_000);
  open("ben", 32 * MiB);
  expect(open("ann").hasRoomFor(32 * MiB)).toBe(true);
});

test.each([
  ["stdio servers", false, 8],
  ["a remote server", true, 3],
])("by default, with %s, one principal's requests of 30 MB leave room for another's", (_servers, remote, count) => {
  const open = budgetOf(512 * MiB, 32 * MiB, remote);
  expect(open("ann").hasRoomFor(count * 30e6)).toBe(true);
  expect(open("ann", count * 30e6).hasRoomFor(30e6)).toBe(false);
  expect(open("ben").hasRoomFor(32 * MiB)).toBe(true);
});

test("parked calls take room from open ones, but leave enough for an answer", () => {
  const open = budgetOf(512 * MiB, 32 * MiB);
  const asking = open("ann", 230 * MiB);
  asking.retain(0);
  asking.clear();
  expect([open("ann").hasRoomFor(32 * MiB), open("ann").hasRoomFor(200 * MiB)]).toEqual([true, false]);
});

test("a full budget keeps out large requests, and no small one of a quiet caller", () => {
  const open = budgetOf(512 * MiB, 32 * MiB);
  const [ann] = [open("ann", 140 * MiB), open("ben", 140 * MiB)];
  expect([open("cat").hasRoomFor(MiB), open("cat").hasRoomFor(10_000), ann.overdrawn]).toEqual([false, true, true]);
  ann.clear();
  expect(open("cat").hasRoomFor(MiB)).toBe(true);
});

test("parked calls keep out more of their principal's, but not their answers or another's", () => {
  const open = budgetOf(16 * MiB, 4 * MiB);
  const releases = [1, 2].map(() => {
    const account = open("ann", 4 * MiB);
    account.requireRoom();
    const release = account.retain(100);
    account.clear();
    return release;
  });
  const third = open("ann", 4 * MiB);
  expect(third.overdrawn).toBe(false);
  expect(() => third.requireRoom()).toThrow("limits.bufferedBytes");
  expect(() => open("ben", 4 * MiB).requireRoom()).not.toThrow();

  releases[0]();
  releases[0]();
  expect(() => third.requireRoom()).not.toThrow();
  expect(() => open("ann", MiB).requireRoom()).toThrow("limits.bufferedBytes");
});
