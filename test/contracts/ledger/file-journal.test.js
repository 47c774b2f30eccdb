import { appendFileSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { open as openFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { FileJournal } from "../../../src/storage/ledger/file-journal.ts";
import { projectPath, RUN_SOURCE, runProcess, tempDir } from "../../support/index.js";
import { ledgerFile, openLedger } from "../../support/ledger.js";
import { CODES, KEPT, ledgerContract, put, valuesOf } from "./contract.js";

const open = async (home) => (await openLedger({ home })).ledger;
const LARGE = "x".repeat(100_000);

describe("the ledger's contract, on a file", () => {
  ledgerContract(() => {
    const home = join(tempDir(), "home");
    const snapshot = () => {
      const bytes = readFileSync(ledgerFile(home));
      return () => writeFileSync(ledgerFile(home), bytes);
    };
    return { open: () => open(home), snapshot };
  });
});

test("processes that write at once lose nothing, while the file is rewritten and each is killed when done", async () => {
  const home = tempDir();
  const program = `import { openStorage } from "${pathToFileURL(projectPath("src/storage/storage.ts"))}";
    const { ledger } = await openStorage({ home: process.argv[1] });
    const add = (old) => ({ value: { n: (old?.value.n ?? 0) + 1, large: "x".repeat(100_000) } });
    for (let n = 0; n < 25; n++) await ledger.update({ name: "kept" }, "n", add);
    process.kill(process.pid, "SIGKILL");`;
  await Promise.all([1, 2, 3].map(() => runProcess(process.execPath, [...RUN_SOURCE, program, home])));
  // Writers that keep getting in each other's way put a rewrite off. One that is alone needs two writes for it.
  const ledger = await open(home);
  for (const n of [1, 2]) await put(ledger, KEPT, "small", n);
  expect((await ledger.get(KEPT, "n")).value.n).toBe(75);
  expect(statSync(ledgerFile(home)).size).toBeLessThan(3_000_000);
});

test("a write adds what it changes to the file, however much that holds", async () => {
  const home = tempDir();
  const ledger = await open(home);
  await put(ledger, KEPT, "large", LARGE);
  const before = readFileSync(ledgerFile(home), "utf8");
  await put(ledger, KEPT, "small", 1);
  const after = readFileSync(ledgerFile(home), "utf8");
  expect([after.startsWith(before), after.length - before.length < 300]).toEqual([true, true]);
});

test("a write that was cut short at any byte is left out, and the next one works", async () => {
  const home = tempDir();
  const ledger = await open(home);
  await put(ledger, KEPT, "whole", 1);
  const { size } = statSync(ledgerFile(home));
  await put(ledger, KEPT, "cut", 2);
  const bytes = readFileSync(ledgerFile(home));
  for (let end = size; end < bytes.length; end += 7) {
    writeFileSync(ledgerFile(home), bytes.subarray(0, end));
    await put(await open(home), KEPT, "next", 3);
    expect(await valuesOf(await open(home), KEPT)).toEqual({ whole: 1, next: 3 });
  }
});

test.each(["is there", "is missing"])(
  "a file whose rewriting was interrupted goes on when its successor %s",
  async (how) => {
    const home = tempDir();
    const [ledger, folder] = [await open(home), dirname(ledgerFile(home))];
    while (!existsSync(folder) || readdirSync(folder).length === 1) await put(ledger, KEPT, "large", LARGE);
    if (how === "is missing")
      rmSync(
        join(
          folder,
          readdirSync(folder).find((name) => name !== "journal"),
        ),
      );
    await put(await open(home), KEPT, "next", 1);
    expect([await valuesOf(ledger, KEPT), readdirSync(folder)]).toEqual([{ large: LARGE, next: 1 }, ["journal"]]);
    expect(statSync(ledgerFile(home)).size).toBeLessThan(2 * LARGE.length);
  },
);

test("a writer that finds the file rewritten behind its own line puts no older one over later writes", async () => {
  const home = tempDir();
  const [other, slow] = [await open(home), new FileJournal(home)];
  const write = (name) => slow.write(new Map([[name, { value: 1, stamp: name, born: 1, edits: 0 }]]), new Set());
  await put(other, KEPT, "first", 1);
  await slow.read();

  // The other process fills the file and replaces it, after the slow one has appended and before that reads back.
  const handle = await openFile(ledgerFile(home));
  await handle.close();
  const append = vi.spyOn(Object.getPrototypeOf(handle), "write");
  onTestFinished(() => append.mockRestore());
  append.mockImplementationOnce(async function (bytes) {
    const written = await this.write(bytes);
    while (readdirSync(dirname(ledgerFile(home))).length === 1) await put(other, KEPT, "large", LARGE);
    await put(other, KEPT, "later", 1);
    return written;
  });
  expect(await write("kept/slow")).toBe(true);
  await write("kept/again");
  expect(await valuesOf(await open(home), KEPT)).toMatchObject({ slow: 1, later: 1 });
});

test("what has lapsed leaves the file when that is next rewritten", async () => {
  vi.useFakeTimers({ toFake: ["performance"] });
  onTestFinished(() => vi.useRealTimers());
  const home = tempDir();
  const ledger = await open(home);
  await put(ledger, KEPT, "lapsed", 1, Date.now());
  vi.advanceTimersByTime(60_000);
  for (let n = 0; n < 14; n++) await put(ledger, KEPT, "large", LARGE);
  expect(readFileSync(ledgerFile(home), "utf8")).not.toContain("lapsed");
});

test("compacting leaves no trace of a removed value, and loses nothing that another process writes meanwhile", async () => {
  const home = tempDir();
  const [ledger, peer] = [await open(home), await open(home)];
  await put(ledger, KEPT, "secret", "a refresh token");
  await put(ledger, CODES, "code", 1);
  await ledger.update(KEPT, "secret", () => null);
  await Promise.all([ledger.compact(), put(peer, KEPT, "other", 2)]);
  expect(readFileSync(ledgerFile(home), "utf8")).not.toContain("a refresh token");
  for (const each of [ledger, peer])
    expect([await valuesOf(each, KEPT), await valuesOf(each, CODES)]).toEqual([{ other: 2 }, { code: 1 }]);
});

test("reading makes no file, and a write makes a private one", async () => {
  const home = join(tempDir(), "home");
  const ledger = await open(home);
  await ledger.update(KEPT, "unknown", () => null);
  expect(existsSync(home)).toBe(false);
  await put(ledger, KEPT, "a", 1);
  expect([statSync(home).mode & 0o777, statSync(ledgerFile(home)).mode & 0o777]).toEqual([0o700, 0o600]);
});

test("a running process puts back a ledger that is deleted, folder and all, and goes on hearing of writes", async () => {
  const home = tempDir();
  const ledger = await open(home);
  ledger.follow();
  await put(ledger, KEPT, "a", 1);
  rmSync(dirname(ledgerFile(home)), { recursive: true, maxRetries: 5 });
  await vi.waitFor(async () => expect(await valuesOf(await open(home), KEPT)).toEqual({ a: 1 }), { timeout: 30_000 });
  await put(await open(home), KEPT, "b", 2);
  await vi.waitFor(() => expect(ledger.peek(KEPT, "b")).toBeDefined(), { timeout: 30_000 });
});

const whole = readFileSync(projectPath("test/fixtures/formats/ledger-v2.txt"), "utf8");
const lines = whole.split("\n");

async function homeWith(text) {
  const home = tempDir();
  await put(await open(home), KEPT, "a", 1);
  writeFileSync(ledgerFile(home), text);
  return home;
}

test.each([
  ["emptied", "", /damaged/],
  ["cut short in its first line", whole.slice(0, 80), /damaged/],
  ["without its first line", lines.slice(1).join("\n"), /damaged/],
  ["without a line in the middle", lines.toSpliced(1, 1).join("\n"), /damaged/],
  ["cut short in the middle", lines.with(1, lines[1].slice(0, -20)).join("\n"), /damaged/],
  ["changed by one character", whole.replace("lost-laptop", "lost-laptoq"), /damaged/],
  ["from a later release", whole.replace('"version":2', '"version":3'), /later release/],
])("a file that is %s is named, and never written to", async (_how, text, cause) => {
  const home = await homeWith(text);
  const ledger = await open(home);
  expect(ledger).toMatchObject({
    ready: false,
    problem: { damaged: true, message: expect.stringContaining(ledgerFile(home)) },
  });
  await expect(ledger.list(KEPT)).rejects.toThrow(cause);
  await expect(ledger.update(KEPT, "a", () => ({ value: 1 }), { insist: true })).rejects.toThrow(cause);
  expect(readFileSync(ledgerFile(home), "utf8")).toBe(text);
});

test("a ledger of format 2 opens whole, even with a BOM, CRLF and zeros after a power cut", async () => {
  const home = await homeWith(`\uFEFF${whole.replaceAll("\n", "\r\n")}`);
  appendFileSync(ledgerFile(home), Buffer.alloc(100));
  await put(await open(home), KEPT, "a", 1);
  const { grants } = await openLedger({ home });
  expect([...grants.peekAll().values()]).toMatchObject([{ value: { subject: "ann", scopes: ["read"] } }]);
  const asked = [{ id: "lost-laptop", subject: "bob" }, { subject: "eve" }, { subject: "eve", issuedAt: 4e12 }];
  expect(asked.map((grant) => grants.hasEnded(grant))).toEqual([true, true, false]);
});
