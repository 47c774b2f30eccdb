import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { Revocations } from "../../../src/auth/tokens/revocations.ts";
import { listAccess } from "../../../src/owner/access-list.ts";
import { SILENT_LOG } from "../../../src/protocol/log.ts";
import { FileLedger, ledgerFile } from "../../../src/storage/ledger/file-ledger.ts";
import { replaceLocked } from "../../../src/storage/ledger/locked-file.ts";
import { onCleanUp, projectPath, RUN_SOURCE, runProcess, tempDir } from "../../support/index.js";
import { ledgerContract } from "./contract.js";

const FIXTURE = projectPath("test/fixtures/formats/ledger-v1.json");

function open(home) {
  const ledger = new FileLedger(home);
  onCleanUp(() => ledger.close());
  return ledger;
}

/** Runs `code` in a process of its own, which has the home's `ledger` and `replaceLocked`. */
function inAnotherProcess(home, code) {
  const source = pathToFileURL(projectPath("src/storage/ledger"));
  const program = `import { FileLedger } from "${source}/file-ledger.ts";
    import { replaceLocked } from "${source}/locked-file.ts";
    const [home, file] = process.argv.slice(1);
    const ledger = new FileLedger(home);
    ${code}`;
  return runProcess(process.execPath, [...RUN_SOURCE, program, home, ledgerFile(home)]);
}

describe("the ledger's contract, on a file", () => {
  ledgerContract(() => {
    const home = join(tempDir(), "home");
    return [open(home), open(home)];
  });
});

test("processes that write at once lose nothing, though each is killed as soon as it is done", async () => {
  const home = tempDir();
  const code = `for (let n = 0; n < 15; n++) await ledger.update("k", "n", (old) => ({ value: (old?.value ?? 0) + 1 }));
    process.kill(process.pid, "SIGKILL");`;
  await Promise.all([1, 2, 3].map(() => inAnotherProcess(home, code)));
  expect(await open(home).get("k", "n")).toEqual({ value: 45 });
});

test("a writer that is killed with the lock holds nobody up for good", async () => {
  const home = tempDir();
  const ledger = open(home);
  await ledger.update("k", "before", () => ({ value: 1 }));
  await inAnotherProcess(home, `await replaceLocked(file, () => process.kill(process.pid, "SIGKILL"));`);
  const lock = `${ledgerFile(home)}.lock`;
  expect(readdirSync(lock)).toHaveLength(1);
  await ledger.update("k", "after", () => ({ value: 2 }));
  expect([[...(await ledger.list("k")).keys()], readdirSync(lock)]).toEqual([["before", "after"], []]);
});

test("a slow writer whose lock was taken starts again from the other's result", async () => {
  const file = join(tempDir(), "file");
  writeFileSync(file, "start");
  await replaceLocked(file, () => {
    const text = readFileSync(file, "utf8");
    if (text === "start") {
      rmSync(join(`${file}.lock`, readdirSync(`${file}.lock`)[0]));
      writeFileSync(file, "start, other");
    }
    return `${text}, slow`;
  });
  expect(readFileSync(file, "utf8")).toBe("start, other, slow");
});

test("reading makes no file, and a write makes a private one without what has lapsed", async () => {
  const home = join(tempDir(), "home");
  const ledger = open(home);
  await ledger.watch("k", () => {});
  await ledger.update("k", "unknown", () => null);
  expect(existsSync(home)).toBe(false);
  await ledger.update("k", "lapsed", () => ({ value: 1, expires: Date.now() }));
  await ledger.update("k", "kept", () => ({ value: 1 }));
  expect(readFileSync(ledgerFile(home), "utf8")).not.toContain("lapsed");
  expect([statSync(home).mode & 0o777, statSync(ledgerFile(home)).mode & 0o777]).toEqual([0o700, 0o600]);
});

test("a full ledger takes no new record, but still lets one go", async () => {
  const ledger = open(tempDir());
  const half = () => ({ value: "x".repeat(9 * 1024 * 1024) });
  await ledger.update("k", "a", half);
  await expect(ledger.update("k", "b", half)).rejects.toThrow(/ledger.json is full/);
  await ledger.update("k", "a", () => null);
  expect((await ledger.list("k")).size).toBe(0);
});

const whole = readFileSync(FIXTURE, "utf8");
test.each([
  ["emptied", "", /damaged/],
  ["cut short", whole.slice(0, -10), /damaged/],
  ["added to", `${whole}x`, /damaged/],
  ["changed by one character", whole.replace("5f0c7a52", "5f0c7a53"), /damaged/],
  ["from a later release", whole.replace('"version": 1', '"version": 2'), /later release/],
])("a file that is %s is named, and never overwritten", async (_how, text, cause) => {
  const home = tempDir();
  writeFileSync(ledgerFile(home), text);
  const ledger = open(home);
  expect(ledger.problem).toMatchObject({ damaged: true, message: expect.stringContaining(ledgerFile(home)) });
  for (const use of [
    () => ledger.identify(),
    () => ledger.list("k"),
    () => ledger.update("k", "a", () => ({ value: 1 })),
  ])
    await expect(use()).rejects.toThrow(cause);
  expect(readFileSync(ledgerFile(home), "utf8")).toBe(text);
});

test("a ledger of format 1 opens whole, even with a BOM and CRLF, and keeps its id and records through a write", async () => {
  const home = tempDir();
  writeFileSync(ledgerFile(home), `\uFEFF${whole.replaceAll("\n", "\r\n")}`);
  const ledger = open(home);
  await ledger.update("later-kind", "a", () => ({ value: 1 }));
  const revocations = new Revocations({ home, ledger, revoked: { tokens: [], subjects: [] }, log: SILENT_LOG });
  onCleanUp(() => revocations.close());
  expect(ledger.id).toBe(JSON.parse(whole).id);
  expect(await listAccess({ home, ledger, revocations })).toMatchObject([
    { subject: "ann", scopes: ["read"], expires: "2100-01-01T00:00:00.000Z" },
  ]);
  const asked = [
    { id: "5f0c7a52" },
    { subject: "eve", issuedAt: 1798287331000 },
    { subject: "eve", issuedAt: 1798287331001 },
  ];
  expect(await Promise.all(asked.map((each) => revocations.isRevoked(each)))).toEqual([true, true, false]);
});
