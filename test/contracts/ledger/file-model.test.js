import { appendFileSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { test } from "vitest";
import { FileJournal } from "../../../src/storage/ledger/file-journal.ts";
import { LedgerError } from "../../../src/storage/ledger/ledger.ts";
import { tempDir } from "../../support/index.js";
import { ledgerFile } from "../../support/ledger.js";
import { checkModel } from "./model.js";

function fileStore() {
  const home = tempDir();
  const file = ledgerFile(home);
  let full = false;
  const empty = () => rmSync(file, { force: true });
  return {
    isFile: true,
    open: () => ({ journal: new FileJournal(home), close() {} }),
    write(write) {
      if (!full) return write();
      if (existsSync(file)) appendFileSync(file, '\n{"version":2,"id":"cut sho');
      throw new LedgerError("The disk is full.");
    },
    fill: () => (full = true),
    heal: () => (full = false),
    empty,
    snapshot() {
      const bytes = existsSync(file) && readFileSync(file);
      return bytes ? () => writeFileSync(file, bytes) : empty;
    },
  };
}

test(
  "on a file, no ended thing is alive and nothing works twice",
  () => checkModel(fileStore, { runs: 25, steps: 50 }),
  600_000,
);
