import { expect, onTestFinished, test, vi } from "vitest";
import { GRANTS } from "../../../src/auth/grant-records.ts";
import { FileJournal } from "../../../src/storage/ledger/file-journal.ts";
import { LedgerError } from "../../../src/storage/ledger/ledger.ts";
import { tempDir } from "../../support/index.js";
import { openLedger } from "../../support/ledger.js";
import { takeClock } from "./setup.js";

test("a revocation outlasts a sign-in that was refreshed elsewhere before the revocation could be stored", async () => {
  const DAY_MS = 24 * 3_600_000;
  const advance = takeClock();
  const home = tempDir();
  const [here, elsewhere] = [await openLedger({ home }), await openLedger({ home })];
  const terms = { kind: "sign-in", subject: "ann", client: null, scopes: [] };
  const grant = await here.grants.record("id", terms, Date.now() + DAY_MS);

  const write = vi.spyOn(FileJournal.prototype, "write").mockRejectedValueOnce(new LedgerError("It is away."));
  onTestFinished(() => write.mockRestore());
  await expect(here.grants.revoke({ id: "id" })).rejects.toThrow("away");
  await elsewhere.ledger.update(GRANTS, "id", (entry) => ({ ...entry, expires: Date.now() + 30 * DAY_MS }));
  await here.grants.refresh();

  advance(10 * DAY_MS);
  expect((await openLedger({ home })).grants.hasEnded(grant)).toBe(true);
});
