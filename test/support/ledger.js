// The ledger of a home or a Redis, opened as one more process would open it.
import { join } from "node:path";
import { Grants } from "../../src/auth/grants.ts";
import { issueToken } from "../../src/owner/tokens.ts";
import { SILENT_LOG } from "../../src/protocol/log.ts";
import { openStorage } from "../../src/storage/storage.ts";
import { onCleanUp } from "./cleanup.js";

export const ledgerFile = (home) => join(home, "ledger", "journal");

/** Gives `ledger`, `homeLedger`, `store`, `grants` and `close`. */
export async function openLedger(settings, options) {
  const storage = await openStorage(settings, SILENT_LOG, options);
  onCleanUp(storage.close);
  return { ...storage, grants: new Grants(storage, { tokens: [], subjects: [] }) };
}

/** A token that the home's own secret signs works only once it is recorded. */
export async function recordedToken({ home, audience, ...request }) {
  const [, publicUrl, server] = /^(.*?)(?:\/servers\/([^/]+))?\/mcp$/.exec(audience);
  const settings = { home, publicUrl, issuers: [], servers: [] };
  const { token, issued } = await issueToken(settings, "a test", { ...request, server });
  const storage = await openStorage({ home }, SILENT_LOG);
  await new Grants(storage, { tokens: [], subjects: [] }).record(issued.id, issued.terms, issued.expires);
  await storage.close();
  return token;
}
